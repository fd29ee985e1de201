#include "src/operators/resize/resize.h"

#include <numeric>

#include "src/operators/tensor.h"
#include "test/support/graph_case.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

tw_resize_desc by_scales(tw_interpolation interpolation, float height, float width,
                         tw_coordinates coordinates = TW_HALF_PIXEL,
                         tw_rounding rounding = TW_ROUND_PREFER_FLOOR) {
  return {sizeof(tw_resize_desc), interpolation, coordinates, rounding, {height, width}, {0, 0}};
}

client::Operator create(const tw_resize_desc& desc) {
  return client::create(tw_resize_create, &desc);
}

// Where each output lies along one axis. Floats decide the ties.
Values positions(const tw_resize_desc& desc, size_t axis, size_t length) {
  const auto in = static_cast<float>(length);
  const bool sized = desc.sizes[axis] != 0;
  const float out =
      sized ? static_cast<float>(desc.sizes[axis]) : std::floor(in * desc.scales[axis]);
  const float scale = sized ? out / in : desc.scales[axis];
  Values result;
  for (size_t i = 0; i < static_cast<size_t>(out); ++i) {
    const auto x = static_cast<float>(i);
    const float half = (x + 0.5F) / scale - 0.5F, shift = in / 2 * (1 - out / (scale * in));
    const float by_mode[] = {half, static_cast<float>(shift + (x + 0.5) / scale - 0.5),
                             out > 1 ? half : 0, out > 1 ? x * (in - 1) / (out - 1) : 0, x / scale};
    result.push_back(std::clamp(by_mode[desc.coordinates], 0.0F, in - 1));
  }
  return result;
}

Array resized(const Array& x, const tw_resize_desc& desc) {
  const Values rows = positions(desc, 0, x.shape[1]), columns = positions(desc, 1, x.shape[2]);
  if (rows.size() == x.shape[1] && columns.size() == x.shape[2]) return x;
  const auto along = [&](double at, const auto& value) {
    const double rounded[] = {std::ceil(at - 0.5 - 1e-6), std::floor(at + 0.5 + 1e-6),
                              std::floor(at), std::ceil(at)};
    if (desc.interpolation == TW_NEAREST) return value(static_cast<size_t>(rounded[desc.rounding]));
    const auto first = static_cast<size_t>(at);
    const double weight = at - std::floor(at);
    return weight == 0 ? value(first) : value(first) * (1 - weight) + value(first + 1) * weight;
  };
  return Array::generate({x.shape[0], rows.size(), columns.size(), x.shape[3]},
                         [&](const Index& i) {
                           return along(rows[i[1]], [&](size_t row) {
                             return along(columns[i[2]], [&](size_t column) {
                               return x.at({i[0], row, column, i[3]});
                             });
                           });
                         });
}

void test_random(tw_interpolation interpolation, tw_type type, const Shape& shape) {
  tw_resize_desc desc = by_scales(interpolation, 1, 1, static_cast<tw_coordinates>(pick(0, 4)),
                                  static_cast<tw_rounding>(pick(0, 3)));
  for (size_t axis = 0; axis < 2; ++axis) {
    desc.scales[axis] = pick_from<float>({0.1F, 0.5F, 0.6F, 1, 1.1F, 1.5F, 2, 2, 3, 4.3F});
    if (chance(0.3)) desc.sizes[axis] = pick(1, 3 * shape[axis + 1]);
  }
  SCOPED_TRACE(testing::Message() << "type " << type << ", " << testing::PrintToString(shape)
                                  << " by " << testing::PrintToString(desc.scales) << " or to "
                                  << testing::PrintToString(desc.sizes) << ", coordinates "
                                  << desc.coordinates << ", rounding " << desc.rounding);
  const bool floating = type == TW_F32 || type == TW_F16;
  Array x = {shape,
             floating ? random_values(type, product(shape)) : integers(product(shape), 0, 100)};
  if (floating && !x.values.empty() && chance(0.3))
    x.values[pick(0, x.values.size() - 1)] = pick_from<double>({INFINITY, NAN});
  const Array expected = resized(x, desc);
  const Result y = run(create(desc), Tensor(type, shape, random_gaps(3), x.values),
                       {.output_gaps = random_gaps(3)});
  ASSERT_EQ(y.shape, expected.shape);
  ASSERT_TRUE(near(y.values, expected.values,
                   interpolation == TW_NEAREST ? 0
                   : type == TW_F32            ? 2e-6
                                               : 4e-3));
}

Shape random_shape() {
  if (chance(0.03)) return {pick(0, 1), 3, 3, pick(0, 1)};
  if (chance(0.03))
    return chance(0.5) ? Shape{1, 2, pick(1000, 3000), pick(1, 3)}
                       : Shape{1, 2, 12, pick(300, 700)};
  return {pick(1, 2), pick(1, 6), pick(1, 30), chance(0.6) ? pick(1, 4) : pick(5, 40)};
}

TEST(Resize, RandomNearest) {
  for (int i = 0; i < cases(300); ++i)
    test_random(TW_NEAREST, pick_from<tw_type>({TW_F32, TW_F16, TW_U8, TW_S64}), random_shape());
}

TEST(Resize, RandomBilinear) {
  for (int i = 0; i < cases(300); ++i)
    test_random(TW_BILINEAR, pick_from<tw_type>({TW_F32, TW_F16}), random_shape());
}

TEST(Resize, WorkedValues) {
  const auto row = [](const tw_resize_desc& desc, const Values& x) {
    return run(create(desc), Tensor(TW_F32, {1, 1, x.size(), 1}, {}, x)).values;
  };
  EXPECT_EQ(row(by_scales(TW_NEAREST, 1, 2), {1, 2}), Values({1, 1, 2, 2}));
  EXPECT_EQ(row(by_scales(TW_NEAREST, 1, 0.5F), {1, 2, 3, 4}), Values({1, 3}));
  EXPECT_EQ(row(by_scales(TW_NEAREST, 1, 0.5F, TW_HALF_PIXEL, TW_ROUND_PREFER_CEIL), {1, 2, 3, 4}),
            Values({2, 4}));
  EXPECT_EQ(row(by_scales(TW_BILINEAR, 1, 1.2F), {1, 2, 3}), Values({1, 2, 3}));
  // In f32, output 4 lies just under 14.5.
  Values ramp(20);
  std::iota(ramp.begin(), ramp.end(), 0);
  EXPECT_EQ(row(by_scales(TW_NEAREST, 1, 0.3F, TW_HALF_PIXEL, TW_ROUND_PREFER_CEIL), ramp)[4], 15);
  EXPECT_EQ(row(by_scales(TW_BILINEAR, 1, 2), {0, 4}), Values({0, 1, 3, 4}));
  EXPECT_EQ(row(by_scales(TW_BILINEAR, 1, 2.5F, TW_ALIGN_CORNERS), {0, 4}),
            Values({0, 1, 2, 3, 4}));
  EXPECT_EQ(row(by_scales(TW_BILINEAR, 1, 2, TW_ASYMMETRIC), {1, INFINITY, 3}),
            Values({1, INFINITY, INFINITY, INFINITY, 3, 3}));
}

TEST(Resize, WholeFactors) {
  const auto factors = [](const tw_resize_desc& desc) {
    return Resize(ResizeDesc(desc)).upsampling(dense_layout(TW_F32, Shape{1, 5, 7, 2}));
  };
  EXPECT_EQ(factors(by_scales(TW_NEAREST, 2, 3)), (std::array<size_t, 2>{2, 3}));
  EXPECT_EQ(factors(by_scales(TW_NEAREST, 1, 2, TW_ASYMMETRIC, TW_FLOOR)),
            (std::array<size_t, 2>{1, 2}));
  EXPECT_FALSE(factors(by_scales(TW_NEAREST, 2, 2, TW_HALF_PIXEL, TW_FLOOR)));
  EXPECT_FALSE(factors(by_scales(TW_NEAREST, 2, 1.5F)));
  EXPECT_FALSE(factors(by_scales(TW_BILINEAR, 2, 2)));
}

TEST(Resize, Refusals) {
  const auto plan = [](const tw_resize_desc& desc, const Shape& shape = {1, 4, 4, 1},
                       tw_type type = TW_F32) {
    client::Plan(create(desc), plan_desc(type, shape));
  };
  EXPECT_INVALID("interpolation is 2", plan(by_scales(2, 1, 1)));
  EXPECT_INVALID("coordinates is 5", plan(by_scales(TW_NEAREST, 1, 1, 5)));
  EXPECT_INVALID("rounding is -1", plan(by_scales(TW_NEAREST, 1, 1, TW_HALF_PIXEL, -1)));
  EXPECT_INVALID("scales[1] is 0", plan(by_scales(TW_NEAREST, 1, 0)));
  EXPECT_INVALID("rank 4", plan(by_scales(TW_NEAREST, 2, 2), {4, 4}));
  EXPECT_UNSUPPORTED("limit for resizing", plan(by_scales(TW_NEAREST, 3e38F, 1)));
  EXPECT_UNSUPPORTED("takes f32 or f16", plan(by_scales(TW_BILINEAR, 2, 2), {1, 4, 4, 1}, TW_U8));
  tw_resize_desc sized = by_scales(TW_NEAREST, 1, 1);
  sized.sizes[0] = 3;
  EXPECT_INVALID("height is 0", plan(sized, {1, 0, 4, 1}));
}

Known resize(GraphCase& net, const Known& x, const tw_resize_desc& desc) {
  return net.apply("resize", create(desc), {x}, resized(x, desc));
}

TEST(Resize, AGraphTransposesTheSmallSide) {
  GraphCase net;
  const Known y =
      resize(net, net.conv(net.input({1, 8, 8, 16}), 1, 21), by_scales(TW_BILINEAR, 16, 16));
  net.output(net.transpose(y, {0, 3, 1, 2}));
  EXPECT_EQ(net.steps(), std::vector<std::string>({"conv", "resize", "resize"}));
  EXPECT_LT(net.plan().info().workspace_bytes, y.values.size());
  net.check();

  GraphCase planar;
  const Known x = planar.transpose(planar.input({2, 20, 5, 6}), {0, 2, 3, 1});
  planar.output(planar.conv(resize(planar, x, by_scales(TW_NEAREST, 2, 2)), 1, 4));
  EXPECT_EQ(planar.steps(), std::vector<std::string>({"resize", "resize", "conv"}));
  planar.check();
}

TEST(Resize, PlanesStayPlanes) {
  for (const float scale : {0.5F, 2.0F}) {
    GraphCase net;
    const Known x = net.transpose(net.input({2, 3, 10, 40}), {0, 2, 3, 1});
    net.output(net.transpose(resize(net, x, by_scales(TW_BILINEAR, scale, scale)), {0, 3, 1, 2}));
    EXPECT_EQ(net.steps(), std::vector<std::string>{"resize"});
    net.check();
  }
}

TEST(Resize, WritesIntoAConcatenation) {
  GraphCase net;
  const Known up = resize(net, net.input({1, 4, 5, 24}), by_scales(TW_NEAREST, 2, 2));
  net.output(net.concat({up, net.conv(net.input({1, 8, 10, 8}), 1, 8)}, 3));
  EXPECT_EQ(net.steps(), std::vector<std::string>({"resize", "conv"}));
  net.check();
}

}  // namespace
}  // namespace tw::test
