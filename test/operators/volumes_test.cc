// The operators on volumes, against their definitions.
#include "client/graph.h"
#include "test/support/array.h"
#include "test/support/exact.h"
#include "test/support/graph_case.h"

namespace tw::test {
namespace {

std::string describe(const Shape& shape, const tw_window3d& w) {
  using testing::PrintToString;
  return PrintToString(shape) + ", kernel " + PrintToString(w.kernel) + ", stride " +
         PrintToString(w.stride) + ", dilation " + PrintToString(w.dilation) + ", padding " +
         PrintToString(w.padding);
}

size_t taps_of(const tw_window3d& w) { return w.kernel[0] * w.kernel[1] * w.kernel[2]; }
size_t extent(const tw_window3d& w, size_t axis) {
  return w.dilation[axis] * (w.kernel[axis] - 1) + 1;
}

tw_window3d cube(size_t side) {
  const size_t p = side / 2;
  return {{side, side, side}, {1, 1, 1}, {1, 1, 1}, {p, p, p, p, p, p}, false};
}

// Some axes are left plain, as in the factored layers of video networks.
tw_window3d random_window() {
  tw_window3d w = TW_WINDOW3D_INIT;
  const size_t plain = pick_from<size_t>({0, 0, 0, 0b001, 0b110});
  for (size_t axis = 0; axis < 3; ++axis) {
    if ((plain >> axis & 1) != 0) continue;
    w.kernel[axis] = pick_from<size_t>({1, 2, 3, 3, 3, 5});
    w.stride[axis] = pick_from<size_t>({1, 1, 1, 2});
    w.dilation[axis] = pick_from<size_t>({1, 1, 1, 1, 2});
    for (const size_t end : {axis, axis + 3}) w.padding[end] = pick(0, w.kernel[axis]);
  }
  return w;
}

Shape fitting_shape(const tw_window3d& w, size_t channels) {
  Shape shape = {pick(1, 2), 0, 0, 0, channels};
  for (size_t axis = 0; axis < 3; ++axis)
    shape[axis + 1] = extent(w, axis) + pick(0, chance(0.15) ? 11 : 4);
  return shape;
}

Shape slid(Shape shape, const tw_window3d& w, size_t channels) {
  for (size_t axis = 0; axis < 3; ++axis)
    shape[axis + 1] = (shape[axis + 1] + w.padding[axis] + w.padding[axis + 3] - extent(w, axis)) /
                          w.stride[axis] +
                      1;
  shape[4] = channels;
  return shape;
}

// Calls visit(tap, voxel) for each tap of a window that lies inside a volume of this shape.
void for_each_tap(const Shape& shape, const tw_window3d& w, const Index& window,
                  const std::function<void(size_t, size_t)>& visit) {
  for (size_t tap = 0; tap < taps_of(w); ++tap) {
    const size_t k[] = {tap / w.kernel[2] / w.kernel[1], tap / w.kernel[2] % w.kernel[1],
                        tap % w.kernel[2]};
    size_t voxel = window[0];
    bool inside = true;
    for (size_t axis = 0; axis < 3; ++axis) {
      const size_t at =
          window[axis + 1] * w.stride[axis] + k[axis] * w.dilation[axis] - w.padding[axis];
      inside = inside && at < shape[axis + 1];
      voxel = voxel * shape[axis + 1] + at;
    }
    if (inside) visit(tap, voxel);
  }
}

struct Conv3d {
  Conv3d(const Shape& shape, size_t outputs, const tw_window3d& window, size_t groups = 1)
      : x{shape, chance(0.5) ? gaussian(product(shape)) : after_relu(product(shape))},
        weights(gaussian(outputs * taps_of(window) * shape[4] / groups)),
        bias(gaussian(outputs)) {
    desc.window = window, desc.groups = groups;
    desc.input_channels = shape[4], desc.output_channels = outputs;
    desc.arithmetic.type = TW_TYPE_NONE;
  }

  size_t inputs() const { return desc.input_channels / desc.groups; }

  // Also gives each output the error that it may have on any data.
  Array exact(Values* local_bounds = nullptr) const {
    const size_t depth = taps_of(desc.window) * inputs(),
                 outputs = desc.output_channels / desc.groups;
    return Array::generate(slid(x.shape, desc.window, desc.output_channels), [&](const Index& at) {
      const double* own = &weights[at[4] * depth];
      double sum = bias[at[4]], largest = 0, norm = 0;
      for_each_tap(x.shape, desc.window, at, [&](size_t tap, size_t voxel) {
        for (size_t c = 0; c < inputs(); ++c) {
          const double value = x.values[voxel * x.shape[4] + at[4] / outputs * inputs() + c];
          sum += value * own[tap * inputs() + c], largest = std::max(largest, std::abs(value));
        }
      });
      for (size_t i = 0; i < depth; ++i) norm += std::abs(own[i]);
      if (local_bounds != nullptr)
        local_bounds->push_back(1e-4 * norm * largest + 1.2e-7 * std::abs(bias[at[4]]));
      return sum;
    });
  }

  client::Operator create() const {
    tw_conv3d_desc whole = desc;
    whole.weight_order = chance(0.5) ? TW_OHWI : TW_OIHW;
    const Array ordered = {{desc.output_channels, taps_of(desc.window), inputs()}, weights};
    const tw_type type = desc.arithmetic.weight_type;
    const Tensor data(
        type, {weights.size()}, {},
        whole.weight_order == TW_OHWI ? weights : transposed(ordered, {0, 2, 1}).values),
        offsets(is_quantized(type) ? TW_S32 : TW_F32, {bias.size()}, {}, bias);
    whole.weights = data.data(), whole.bias = offsets.data();
    return client::create(tw_conv3d_create, &whole);
  }

  // Returns the algorithm that ran, or nothing if the one that was asked for cannot serve.
  std::string check(const std::string& algorithm, tw_type type = TW_F32) {
    SCOPED_TRACE(describe(x.shape, desc.window) + ", " + algorithm);
    const client::Operator op = create();
    tw_plan_desc layouts = plan_desc(type, x.shape);
    layouts.algorithm = algorithm.c_str();
    if (algorithm != "auto" &&
        fails(TW_UNSUPPORTED, "algorithm", [&] { client::Plan(op, layouts); }))
      return "";
    const Tensor input(type, x.shape, random_gaps(4), x.values);
    x.values = input.values();
    const Array y = exact();
    const bool adds = chance(0.3);
    const Tensor residual(type, y.shape, random_gaps(4),
                          adds ? gaussian(y.values.size()) : Values(y.values.size()));
    const Values added = residual.values();
    Expected expected = {.type = type, .clamp = desc.clamp};
    const double error = 2e-5 * largest_magnitude(y.values) + 1e-6;
    for (size_t i = 0; i < added.size(); ++i) expected.add(y.values[i] + added[i], error);
    const Result result = run(
        op, input, {algorithm, random_gaps(4), adds ? &residual : nullptr, adds && chance(0.5)});
    EXPECT_EQ(result.shape, y.shape);
    EXPECT_TRUE(expected.matches(result.values)) << result.algorithm;
    return result.algorithm;
  }

  Array x;
  Values weights, bias;  // the weights are ODHWI
  tw_conv3d_desc desc = TW_CONV3D_DESC_INIT;
};

Conv3d random_conv() {
  const size_t groups = pick_from<size_t>({1, 1, 1, 2, 19}), most = groups == 19 ? pick(1, 2) : 20;
  const tw_window3d window = random_window();
  return {fitting_shape(window, groups * pick(1, most)), groups * pick(1, most), window, groups};
}

TEST(Volumes, RandomConvolution) {
  for (int i = 0; i < cases(150); ++i) {
    Conv3d conv = random_conv();
    if (chance(0.3)) conv.desc.clamp = {-0.5F, 4};
    conv.check(pick_from({"auto", "direct", "paired", "winograd", "winograd"}),
               chance(0.8) ? TW_F32 : TW_F16);
  }
}

TEST(Volumes, WinogradTakesWeightsFromEverySource) {
  for (const size_t cache : {machine().weight_cache_bytes, size_t{0}}) {
    Machine made_up = machine();
    made_up.weight_cache_bytes = cache;
    const ScopedMachine scope(made_up);
    for (const Shape& shape : {Shape{1, 21, 9, 14, 16}, {2, 2, 4, 7, 70}, {1, 5, 7, 7, 24}})
      EXPECT_EQ(Conv3d(shape, 40, cube(3)).check("winograd-4x7"), "winograd-4x7");
  }
}

TEST(Volumes, AKernelAlongTheDepthUsesWinograd) {
  tw_window3d window = TW_WINDOW3D_INIT;
  window.kernel[0] = 3, window.padding[0] = window.padding[3] = 1;
  EXPECT_EQ(Conv3d({3, 14, 3, 9, 20}, 24, window).check("winograd-4x1"), "winograd-4x1");
}

TEST(Volumes, OutliersStayInTheirOwnWindows) {
  for (int i = 0; i < cases(20); ++i) {
    Conv3d conv({1, pick(1, 9), pick(3, 9), pick(3, 14), pick(8, 20)}, 16, cube(3));
    Values& x = conv.x.values;
    // Whole slices of zeros, as around a scanned body.
    if (chance(0.5))
      std::fill_n(x.begin(), x.size() / conv.x.shape[1] * pick(1, conv.x.shape[1]), 0);
    for (size_t j = pick(1, 3); j-- > 0;)
      x[pick(0, x.size() - 1)] = pick_from<double>({1e8, -0x1p100, INFINITY, NAN});
    Values bounds;
    const Array y = conv.exact(&bounds);
    const Result result = run(conv.create(), Tensor(TW_F32, conv.x.shape, {}, x), {"winograd"});
    EXPECT_TRUE(near(result.values, y.values, bounds)) << describe(conv.x.shape, conv.desc.window);
  }
}

TEST(Volumes, QuantizedConvolution) {
  for (int i = 0; i < cases(40); ++i) {
    Conv3d conv = random_conv();
    const tw_type type = chance(0.5) ? TW_S8 : TW_U8;
    const float scale = 0x1p-9F;
    const tw_quantization from = {1, random_quantization(type).zero_point},
                          to = {1, type == TW_U8 ? 128 : 0};
    conv.desc.arithmetic = {type, TW_S8, from, to, &scale, 1, 0};
    conv.weights = random_values(TW_S8, conv.weights.size()),
    conv.bias = integers(conv.bias.size(), -999, 999);
    conv.x.values = random_values(type, conv.x.values.size());
    const Result result =
        run(conv.create(), Tensor(type, conv.x.shape, random_gaps(4), conv.x.values));
    for (double& value : conv.x.values) value -= from.zero_point;
    Expected expected = {type, from, to};
    for (const double sum : conv.exact().values) expected.add(sum * scale);
    EXPECT_TRUE(expected.matches(result.values)) << describe(conv.x.shape, conv.desc.window);
  }
}

TEST(Volumes, RandomTransposedConvolution) {
  for (int i = 0; i < cases(100); ++i) {
    tw_conv_transpose3d_desc desc = TW_CONV_TRANSPOSE3D_DESC_INIT;
    const size_t groups = desc.groups = pick_from<size_t>({1, 1, 2, 17}),
                 most = groups == 17 ? 1 : 18;
    const size_t inputs = pick(1, most), outputs = pick(1, most);
    const tw_window3d& w = desc.window = random_window();
    Shape shape = {pick(1, 2), 0, 0, 0, groups * inputs},
          grown = {shape[0], 0, 0, 0, groups * outputs};
    for (size_t axis = 0; axis < 3; ++axis) {
      desc.output_padding[axis] = pick(0, w.stride[axis] - 1);
      shape[axis + 1] = w.padding[axis] + w.padding[axis + 3] + pick(1, 3);
      grown[axis + 1] = (shape[axis + 1] - 1) * w.stride[axis] + extent(w, axis) +
                        desc.output_padding[axis] - w.padding[axis] - w.padding[axis + 3];
    }
    const Values x = gaussian(product(shape)), weights = gaussian(shape[4] * outputs * taps_of(w)),
                 bias = gaussian(grown[4]);
    const std::vector<float> weight_data = floats(weights), bias_data = floats(bias);
    desc.input_channels = shape[4], desc.output_channels = grown[4];
    desc.weights = weight_data.data(), desc.weight_order = TW_IOHW, desc.bias = bias_data.data();

    // Each input adds its product with the kernel to the window that a convolution would read.
    Array y = Array::generate(grown, [&](const Index& at) { return bias[at[4]]; });
    size_t next = 0;
    Array::generate(shape, [&](const Index& at) {
      for_each_tap(grown, w, at, [&](size_t tap, size_t voxel) {
        for (size_t o = 0; o < outputs; ++o)
          y.values[voxel * grown[4] + at[4] / inputs * outputs + o] +=
              x[next] * weights[(at[4] * outputs + o) * taps_of(w) + tap];
      });
      return x[next++];
    });
    const Result result =
        run(client::create(tw_conv_transpose3d_create, &desc),
            Tensor(TW_F32, shape, random_gaps(4), x), {.output_gaps = random_gaps(4)});
    ASSERT_EQ(result.shape, grown) << describe(shape, w);
    EXPECT_TRUE(near(result.values, y.values, 2e-5 * largest_magnitude(y.values)))
        << describe(shape, w);
  }
}

TEST(Volumes, RandomPooling) {
  for (int i = 0; i < cases(250); ++i) {
    const tw_type type = random_type();
    const bool average = chance(0.5);
    tw_pool3d_desc desc = TW_POOL3D_DESC_INIT;
    tw_window3d& w = desc.window = random_window();
    if (chance(0.1)) w.kernel[pick(0, 2)] = pick(10, 13);
    for (size_t end = 0; end < 6; ++end)
      w.padding[end] = std::min(w.padding[end], w.kernel[end % 3] - 1);
    const Shape shape = fitting_shape(w, pick(1, chance(0.5) ? 4 : 40));
    desc.count_padding = chance(0.5), desc.global = chance(0.1);
    if (desc.global) w = {{shape[1], shape[2], shape[3]}, {1, 1, 1}, {1, 1, 1}, {}, false};
    if (is_quantized(type))
      desc.input_quantization = random_quantization(type),
      desc.output_quantization = chance(0.5) ? desc.input_quantization : random_quantization(type);
    Values x = random_values(type, product(shape));
    add_specials(type, x);

    Expected expected = {type, desc.input_quantization, desc.output_quantization};
    const Array y = Array::generate(slid(shape, w, shape[4]), [&](const Index& at) {
      Accumulator all;
      double count = 0;
      for_each_tap(shape, w, at, [&](size_t, size_t voxel) {
        all.add(expected.real(x[voxel * shape[4] + at[4]])), ++count;
      });
      if (desc.count_padding) count = static_cast<double>(taps_of(w));
      average ? expected.add(all.sum / count, 2e-6 * all.magnitudes / count)
              : expected.add(all.max);
      return 0;
    });
    const Result result =
        run(client::create(average ? tw_average_pool3d_create : tw_max_pool3d_create, &desc),
            Tensor(type, shape, random_gaps(4), x), {.output_gaps = random_gaps(4)});
    ASSERT_EQ(result.shape, y.shape) << describe(shape, w);
    EXPECT_TRUE(expected.matches(result.values))
        << describe(shape, w) << ", type " << type << ", average " << average;
  }
}

// With aligned corners, along one axis.
Array resized(const Array& x, size_t axis, size_t length, bool linear) {
  Shape shape = x.shape;
  shape[axis] = length;
  return Array::generate(shape, [&](Index at) {
    const size_t steps = std::max<size_t>(length - 1, 1), position = at[axis] * (x.shape[axis] - 1);
    const double weight = linear ? 1.0 * (position % steps) / steps : 0;
    at[axis] = position / steps;
    const double first = x.at(at);
    if (weight == 0) return first;
    ++at[axis];
    return first + weight * (x.at(at) - first);
  });
}

TEST(Volumes, RandomResizing) {
  for (int i = 0; i < cases(80); ++i) {
    const tw_type type = chance(0.7) ? TW_F32 : TW_F16;
    const Shape shape = {pick(1, 2), pick(1, 6), pick(1, 6), pick(1, 19),
                         pick(1, chance(0.5) ? 3 : 20)};
    const Array x = {shape, random_values(type, product(shape))};
    tw_resize3d_desc desc = TW_RESIZE3D_DESC_INIT;
    const bool linear = chance(0.6);
    desc.interpolation = linear ? TW_BILINEAR : TW_NEAREST, desc.coordinates = TW_ALIGN_CORNERS,
    desc.rounding = TW_FLOOR;
    Array y = x;
    for (size_t axis = 0; axis < 3; ++axis)
      y = resized(y, axis + 1, desc.sizes[axis] = pick(1, 11), linear);
    const Result result =
        run(client::create(tw_resize3d_create, &desc),
            Tensor(type, shape, random_gaps(4), x.values), {.output_gaps = random_gaps(4)});
    ASSERT_EQ(result.shape, y.shape);
    EXPECT_TRUE(near(result.values, y.values,
                     (!linear          ? 0
                      : type == TW_F32 ? 5e-6
                                       : 1e-3) *
                         largest_magnitude(x.values)))
        << testing::PrintToString(shape);
  }
}

TEST(Volumes, LayersFuseAndChainInAGraph) {
  for (int i = 0; i < cases(12); ++i) {
    Machine small = machine();
    small.l2_bytes = 16 << 10;
    const ScopedMachine scope(small);
    GraphCase g;
    const auto convolved = [&](const Known& x, const tw_window3d& window, size_t outputs) {
      Conv3d conv(x.shape, outputs, window);
      for (double& weight : conv.weights) weight /= 16;
      conv.x = x;
      return g.apply("conv", conv.create(), {x}, conv.exact());
    };
    tw_window3d along_depth = TW_WINDOW3D_INIT;
    along_depth.kernel[0] = 3, along_depth.padding[0] = along_depth.padding[3] = 1;
    const Known x = g.transpose(g.input({pick(1, 2), 16, pick(2, 11), pick(3, 9), pick(3, 12)}),
                                {0, 2, 3, 4, 1});
    const Known first = g.function(TW_SILU, {convolved(x, cube(3), 24)});
    const Known second = g.function(
        TW_LEAKY_RELU, {convolved(first, chance(0.5) ? along_depth : cube(3), 16)}, 0.1F);
    const Known third =
        g.function(TW_RELU, {g.function(TW_ADD, {convolved(second, cube(1), 16), x})});
    g.output(convolved(g.concat({third, x}, 4), cube(pick_from<size_t>({1, 3})), 8));
    g.check();
  }
}

TEST(Volumes, Refusals) {
  const client::Operator conv =
      Conv3d({1, 3, 3, 3, 2}, 2, {{3, 1, 2}, {1, 1, 1}, {1, 1, 1}, {}, false}).create();
  EXPECT_INVALID("[N, D, H, W, C]", run(conv, Tensor(TW_F32, {3, 3, 3, 2})));
  EXPECT_INVALID("output depth", run(conv, Tensor(TW_F32, {1, 2, 3, 3, 2})));
  EXPECT_EQ(run(conv, Tensor(TW_F32, {0, 3, 3, 3, 2})).shape, Shape({0, 1, 3, 2, 2}));
  tw_pool3d_desc pool = TW_POOL3D_DESC_INIT;
  pool.window.padding[3] = 1;
  EXPECT_INVALID("along the depth",
                 run(client::create(tw_max_pool3d_create, &pool), Tensor(TW_F32, {1, 2, 3, 3, 2})));
  pool.window.stride[2] = 0;
  EXPECT_INVALID("stride[2] is 0", client::create(tw_max_pool3d_create, &pool));
  tw_resize3d_desc resize = TW_RESIZE3D_DESC_INIT;
  resize.scales[0] = -1;
  EXPECT_INVALID("scales[0]", client::create(tw_resize3d_create, &resize));
}

}  // namespace
}  // namespace tw::test
