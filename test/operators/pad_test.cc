#include "test/support/graph_case.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

using Pairs = std::vector<std::pair<int64_t, int64_t>>;

tw_pad_desc describe(const Pairs& pairs, tw_pad_mode mode = TW_PAD_CONSTANT, double value = 0) {
  tw_pad_desc desc = {sizeof desc, pairs.size(), {}, {}, mode, value};
  for (size_t i = 0; i < pairs.size(); ++i) std::tie(desc.before[i], desc.after[i]) = pairs[i];
  return desc;
}

client::Operator create(const tw_pad_desc& desc) { return client::create(tw_pad_create, &desc); }

Array padded(const Array& x, const tw_pad_desc& desc) {
  Shape shape = x.shape;
  for (size_t i = 0; i < x.rank(); ++i) shape[i] += desc.before[i] + desc.after[i];
  return Array::generate(shape, [&](Index index) {
    for (size_t i = 0; i < x.rank(); ++i) {
      const int64_t first = std::max<int64_t>(-desc.before[i], 0),
                    last =
                        static_cast<int64_t>(x.shape[i]) - 1 + std::min<int64_t>(desc.after[i], 0);
      int64_t at = static_cast<int64_t>(index[i]) - desc.before[i];
      while (at < first || at > last) {
        if (desc.mode == TW_PAD_CONSTANT) return desc.value;
        const int64_t edge = at < first ? first : last;
        at = desc.mode == TW_PAD_EDGE || first == last ? edge : 2 * edge - at;
      }
      index[i] = at;
    }
    return x.at(index);
  });
}

TEST(Pad, Random) {
  for (int i = 0; i < cases(600); ++i) {
    const auto type = pick_from<tw_type>({TW_F32, TW_F16, TW_S8, TW_S32, TW_S64});
    const auto mode = static_cast<tw_pad_mode>(pick(0, 2));
    const size_t least = mode == TW_PAD_CONSTANT && chance(0.2) ? 0 : 1;
    Shape shape(chance(0.4) ? 4 : pick(0, 5));
    const size_t long_axis = pick(0, 8);
    const bool spatial = shape.size() == 4 && chance(0.5);
    Pairs pairs;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = pick(least, axis != long_axis ? 4 : shape.size() < 4 ? 1500 : 70);
      size_t spare = shape[axis] - least;
      const auto amount = [&] {
        if (chance(0.8)) return static_cast<int64_t>(pick(0, shape.size() < 4 ? 9 : 3));
        const size_t cropped = pick(0, spare);
        spare -= cropped;
        return -static_cast<int64_t>(cropped);
      };
      const bool pads = spatial ? axis == 1 || axis == 2 : chance(0.5);
      pairs.push_back({pads ? amount() : 0, pads ? amount() : 0});
    }
    SCOPED_TRACE(testing::Message()
                 << "type " << type << ", mode " << mode << ", " << testing::PrintToString(shape)
                 << " by " << testing::PrintToString(pairs));
    const tw_pad_desc desc = describe(pairs, mode, pick_from<double>({0, -7, 101}));
    const Array x = {shape, integers(product(shape), 0, 100)}, expected = padded(x, desc);
    const Result y = run(create(desc), Tensor(type, shape, random_outer_gaps(shape), x.values),
                         {.output_gaps = random_outer_gaps(shape)});
    ASSERT_EQ(y.shape, expected.shape);
    ASSERT_EQ(y.values, expected.values);
  }
}

TEST(Pad, WorkedValues) {
  const auto row = [](const tw_pad_desc& desc) {
    return run(create(desc), Tensor(TW_F32, {3}, {}, {1, 2, 3})).values;
  };
  EXPECT_EQ(row(describe({{1, 2}}, TW_PAD_CONSTANT, 0.5)), Values({0.5, 1, 2, 3, 0.5, 0.5}));
  EXPECT_EQ(row(describe({{2, 1}}, TW_PAD_EDGE)), Values({1, 1, 1, 2, 3, 3}));
  EXPECT_EQ(row(describe({{5, 1}}, TW_PAD_REFLECT)), Values({2, 1, 2, 3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(row(describe({{-1, 3}}, TW_PAD_REFLECT)), Values({2, 3, 2, 3, 2}));
}

TEST(Pad, Refusals) {
  const auto plan = [](const tw_pad_desc& desc, tw_type type = TW_F32) {
    client::Plan(create(desc), plan_desc(type, {3}));
  };
  EXPECT_INVALID("mode is 3", plan(describe({{1, 1}}, 3)));
  EXPECT_INVALID("must have rank 2", plan(describe({{1, 1}, {1, 1}})));
  EXPECT_INVALID("cannot be cropped by 4", plan(describe({{-2, -2}})));
  EXPECT_INVALID("no elements to repeat", plan(describe({{-3, 1}}, TW_PAD_EDGE)));
  EXPECT_INVALID("before[0]", plan(describe({{INT64_MIN, 0}})));
  for (const double value : Values{-1, 0.5, 256, NAN})
    EXPECT_INVALID("u8 cannot hold", plan(describe({{1, 1}}, TW_PAD_CONSTANT, value), TW_U8));
  EXPECT_INVALID("s64 cannot hold", plan(describe({{1, 1}}, TW_PAD_CONSTANT, 0x1p63), TW_S64));
}

TEST(Pad, AGraphPadsAValueAsItLies) {
  GraphCase net;
  const Known x = net.transpose(net.conv(net.input({1, 6, 7, 8}), 1, 8), {0, 3, 1, 2});
  const tw_pad_desc desc = describe({{0, 0}, {0, 0}, {1, 2}, {3, 1}}, TW_PAD_REFLECT);
  const Known y = net.apply("pad", create(desc), {x}, padded(x, desc));
  net.output(net.conv(net.transpose(y, {0, 2, 3, 1}), 1, 4));
  EXPECT_EQ(net.steps(), std::vector<std::string>({"conv", "pad", "conv"}));
  net.check();
}

}  // namespace
}  // namespace tw::test
