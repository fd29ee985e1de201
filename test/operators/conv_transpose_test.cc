// Transposed convolution, against its definition: each input adds its product with the kernel.
#include "test/support/array.h"
#include "test/support/exact.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

struct Layer {
  Layer(const Shape& input, size_t outputs, const Shape& kernel, size_t stride, size_t groups = 1)
      : x{input, gaussian(product(input))},
        weights{{input[3], outputs / groups, kernel[0], kernel[1]}, {}},
        bias(gaussian(outputs)) {
    weights.values = gaussian(product(weights.shape), 1 / std::sqrt(input[3] / groups));
    desc.input_channels = input[3], desc.output_channels = outputs, desc.groups = groups;
    desc.weight_order = TW_IOHW, desc.arithmetic.type = TW_TYPE_NONE;
    std::ranges::copy(kernel, desc.window.kernel);
    std::ranges::fill(desc.window.stride, stride);
  }

  size_t uncropped(size_t axis) const {
    const tw_window& w = desc.window;
    return (x.shape[axis + 1] - 1) * w.stride[axis] + w.dilation[axis] * (w.kernel[axis] - 1) + 1 +
           desc.output_padding[axis];
  }

  Array exact() const {
    const tw_window& w = desc.window;
    const size_t outputs = weights.shape[1], inputs = desc.input_channels / desc.groups;
    Array y = Array::generate({x.shape[0], uncropped(0), uncropped(1), desc.output_channels},
                              [&](const Index& at) { return bias[at[3]]; });
    for (size_t i = 0; i < x.values.size(); ++i) {
      const size_t channel = i % x.shape[3], column = i / x.shape[3] % x.shape[2],
                   row = i / x.shape[3] / x.shape[2];
      const double* weight = &weights.values[channel * outputs * w.kernel[0] * w.kernel[1]];
      for (size_t o = 0; o < outputs; ++o) {
        for (size_t tap = 0; tap < w.kernel[0] * w.kernel[1]; ++tap) {
          const size_t to_row = row / x.shape[1] * y.shape[1] + row % x.shape[1] * w.stride[0] +
                                tap / w.kernel[1] * w.dilation[0];
          const size_t to_column = column * w.stride[1] + tap % w.kernel[1] * w.dilation[1];
          y.values[(to_row * y.shape[2] + to_column) * y.shape[3] + channel / inputs * outputs +
                   o] += x.values[i] * *weight++;
        }
      }
    }
    for (size_t axis = 0; axis < 2; ++axis) {
      size_t start = w.padding[axis],
             length = uncropped(axis) - w.padding[axis] - w.padding[axis + 2];
      if (w.same_padding) {
        length = std::min(length, x.shape[axis + 1] * w.stride[axis]);
        start = (uncropped(axis) - length + desc.window_flags) / 2;
      }
      y = sliced(y, axis + 1, start, length);
    }
    return y;
  }

  client::Operator create() const {
    const size_t groups = desc.groups;
    const Array grouped = {
        {groups, weights.shape[0] / groups, weights.shape[1], weights.shape[2] * weights.shape[3]},
        weights.values};
    const Tensor data(
        desc.arithmetic.weight_type, {weights.values.size()}, {},
        desc.weight_order == TW_IOHW ? weights.values : transposed(grouped, {0, 2, 3, 1}).values);
    const std::vector<float> offsets = floats(bias);
    const std::vector<int32_t> steps(bias.begin(), bias.end());
    tw_conv_transpose2d_desc whole = desc;
    whole.weights = data.data();
    whole.bias = is_quantized(desc.arithmetic.weight_type) ? static_cast<const void*>(steps.data())
                                                           : offsets.data();
    return client::create(tw_conv_transpose2d_create, &whole);
  }

  Result operator()(tw_type type = TW_F32, const std::string& algorithm = "auto") const {
    return run(create(), Tensor(type, x.shape, random_gaps(3), x.values),
               {algorithm, random_gaps(3)});
  }

  void check(tw_type type = TW_F32, const std::string& algorithm = "auto") const {
    using testing::PrintToString;
    const tw_window& w = desc.window;
    const Array y = exact();
    const Result result = (*this)(type, algorithm);
    ASSERT_EQ(result.shape, y.shape);
    const double bound = type == TW_F32 && desc.arithmetic.weight_type == TW_F32 ? 2e-5 : 4e-3;
    EXPECT_TRUE(near(result.values, mapped(TW_CLAMP, {y}, desc.clamp.min, desc.clamp.max).values,
                     bound * std::max(largest_magnitude(y.values), 1.0)))
        << PrintToString(x.shape) << " by " << PrintToString(weights.shape) << ", stride "
        << PrintToString(w.stride) << ", dilation " << PrintToString(w.dilation) << ", padding "
        << PrintToString(w.padding);
  }

  Array x, weights;  // NHWC and IOHW
  Values bias;
  tw_conv_transpose2d_desc desc = TW_CONV_TRANSPOSE2D_DESC_INIT;
};

TEST(ConvTranspose, Random) {
  for (int i = 0; i < cases(400); ++i) {
    const size_t groups = pick_from<size_t>({1, 1, 1, 2, 17}),
                 most = groups == 17 ? pick(1, 2) : 24;
    Layer layer({pick(1, 2), pick(1, 7), pick(1, 14), groups * pick(1, most)},
                groups * pick(1, most), {pick(1, 5), pick(1, 7)}, 1, groups);
    tw_conv_transpose2d_desc& desc = layer.desc;
    desc.window.same_padding = chance(0.2);
    desc.window_flags = pick(0, TW_LARGER_HALF_FIRST);
    for (size_t axis = 0; axis < 2; ++axis) {
      desc.window.stride[axis] = pick(1, 4);
      desc.window.dilation[axis] = chance(0.7) ? 1 : pick(2, 4);
      desc.output_padding[axis] = chance(0.7) ? 0 : pick(1, 3);
      if (desc.window.same_padding) continue;
      const size_t room = std::min<size_t>(layer.uncropped(axis) - 1, 8);
      desc.window.padding[axis] = pick(0, room);
      desc.window.padding[axis + 2] = pick(0, room - desc.window.padding[axis]);
    }
    desc.weight_order = chance(0.5) ? TW_OHWI : TW_IOHW;
    desc.arithmetic.weight_type = chance(0.8) ? TW_F32 : TW_F16;
    if (chance(0.3)) desc.clamp = {-0.5, 1};
    layer.check(chance(0.7) ? TW_F32 : TW_F16);
  }
}

TEST(LargeConvTranspose, PhasesTakeWinograd) {
  for (Layer layer : {Layer({1, 20, 26, 32}, 48, {4, 4}, 2), Layer({2, 15, 17, 40}, 32, {3, 3}, 2),
                      Layer({1, 1, 300, 32}, 32, {1, 16}, 8)}) {
    layer.desc.window.padding[1] = layer.desc.window.padding[3] = 1;
    layer.check(TW_F32, "winograd");
    EXPECT_TRUE(layer(TW_F32, "winograd").algorithm.starts_with("winograd"));
  }
}

TEST(ConvTranspose, PhasesOfOneTapTakePairedProducts) {
  const Layer layer({1, 5, 6, 50}, 40, {2, 2}, 2);
  layer.check(TW_F32, "paired");
  EXPECT_EQ(layer(TW_F32, "paired").algorithm, "paired");
}

TEST(ConvTranspose, WorkedValues) {
  Layer layer({1, 1, 3, 1}, 1, {1, 2}, 3);
  layer.x.values = {1, INFINITY, 3}, layer.weights.values = {10, 100}, layer.bias = {0.5};
  EXPECT_EQ(layer().values, Values({10.5, 100.5, 0.5, INFINITY, INFINITY, 0.5, 30.5, 300.5}));
}

TEST(ConvTranspose, Refusals) {
  Layer layer({1, 2, 2, 3}, 4, {2, 2}, 2);
  EXPECT_INVALID("3 input channels", client::Plan(layer.create(), plan_desc(TW_F32, {1, 2, 2, 5})));
  EXPECT_INVALID("s8", layer(TW_S8));
  EXPECT_UNSUPPORTED("direct", layer(TW_F32, "winograd"));
  layer.desc.window.padding[0] = 4;
  EXPECT_INVALID("output height would be under 1", layer());
  layer.desc.weight_order = TW_OIHW;
  EXPECT_INVALID("TW_IOHW", layer());
  EXPECT_UNSUPPORTED("4225 phases", Layer({1, 1, 1, 1}, 1, {65, 65}, 65).create());
}

TEST(ConvTranspose, Quantized) {
  for (int i = 0; i < cases(100); ++i) {
    const size_t groups = pick_from<size_t>({1, 1, 2, 8}), outputs = groups * pick(1, 40 / groups);
    Layer layer({pick(1, 2), pick(2, 6), pick(2, 15), groups * pick(1, 9)}, outputs,
                {pick(1, 4), pick(1, 4)}, pick(1, 3), groups);
    const tw_type type = pick_from<tw_type>({TW_S8, TW_U8});
    tw_arithmetic& arithmetic = layer.desc.arithmetic;
    arithmetic.weight_type = TW_S8, arithmetic.input = random_quantization(type),
    arithmetic.output = random_quantization(type);
    std::vector<float> scales;
    for (const double value : gaussian(outputs))
      scales.push_back(static_cast<float>(std::exp(value) / 400 * arithmetic.output.scale /
                                          arithmetic.input.scale));
    arithmetic.weight_scales = scales.data(), arithmetic.weight_scale_count = outputs;
    layer.desc.weight_order = chance(0.5) ? TW_IOHW : TW_OHWI;
    layer.desc.window.padding[0] = pick(0, 1), layer.desc.output_padding[1] = pick(0, 2);
    if (chance(0.4)) layer.desc.clamp = {0, 40 * arithmetic.output.scale};
    layer.x.values = random_values(type, layer.x.values.size());
    layer.weights.values = random_values(TW_S8, layer.weights.values.size());
    layer.bias = integers(outputs, -9999, 9999);

    const Result result = layer(type);
    for (double& value : layer.x.values) value -= arithmetic.input.zero_point;
    Expected expected = {type, arithmetic.input, arithmetic.output, layer.desc.clamp};
    size_t index = 0;
    for (const double sum : layer.exact().values)
      expected.add(sum * arithmetic.input.scale * scales[index++ % outputs]);
    ASSERT_TRUE(expected.matches(result.values));
  }
}

}  // namespace
}  // namespace tw::test
