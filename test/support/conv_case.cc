#include "test/support/conv_case.h"

#include <cmath>

namespace tw::test {

ConvCase& ConvCase::fill(double value, double weight) {
  x.assign(product(input_shape()), value);
  weights.assign(weight_count(), weight);
  return *this;
}

ConvCase& ConvCase::randomize() {
  x = chance(0.5) ? gaussian(product(input_shape())) : after_relu(product(input_shape()));
  weights = gaussian(weight_count(), std::sqrt(1.0 * outputs / weight_count()));
  return *this;
}

ConvCase& ConvCase::random_window() {
  for (size_t axis = 0; axis < 2; ++axis) {
    window.kernel[axis] = pick_from<size_t>({1, 2, 3, 3, 3, 4, 5, 7, 9});
    window.stride[axis] = pick_from<size_t>({1, 1, 1, 2, 2, 3});
    window.dilation[axis] = pick_from<size_t>({1, 1, 1, 1, 2, 3, 4});
    const size_t extent = window.dilation[axis] * (window.kernel[axis] - 1) + 1;
    const size_t before = window.padding[axis] = pick(0, extent),
                 after = window.padding[axis + 2] = pick(0, extent);
    (axis == 0 ? height : width) =
        std::max(extent, before + after + 1) - before - after + pick(0, chance(0.2) ? 40 : 12);
  }
  batch = pick(1, 2);
  return *this;
}

Shape ConvCase::output_shape() const {
  const auto length = [&](size_t axis, size_t given) {
    const size_t padded = given + window.padding[axis] + window.padding[axis + 2];
    return (padded - window.dilation[axis] * (window.kernel[axis] - 1) - 1) / window.stride[axis] +
           1;
  };
  return {batch, length(0, height), length(1, width), outputs};
}

ConvCase::Exact ConvCase::exact() const {
  const Shape shape = output_shape();
  const size_t taps = window.kernel[0] * window.kernel[1], depth = inputs / groups;
  Values norms(outputs);
  for (size_t i = 0; i < weights.size(); ++i) norms[i / (taps * depth)] += std::abs(weights[i]);

  Exact result = {{}, 0, {}};
  for (size_t index = 0; index < product(shape); ++index) {
    const size_t o = index % outputs, pixel = index / outputs;
    const size_t n = pixel / shape[2] / shape[1], y = pixel / shape[2] % shape[1],
                 x0 = pixel % shape[2];
    double sum = 0, largest_input = 0;
    for (size_t tap = 0; tap < taps; ++tap) {
      const size_t row =
          y * window.stride[0] + tap / window.kernel[1] * window.dilation[0] - window.padding[0];
      const size_t column =
          x0 * window.stride[1] + tap % window.kernel[1] * window.dilation[1] - window.padding[1];
      if (row >= height || column >= width) continue;
      const double* values =
          &x[((n * height + row) * width + column) * inputs + o / (outputs / groups) * depth];
      const double* factors = &weights[(o * taps + tap) * depth];
      for (size_t c = 0; c < depth; ++c) {
        sum += values[c] * factors[c];
        largest_input = std::max(largest_input, std::abs(values[c]));
      }
    }
    const double offset = bias.empty() ? 0 : bias[o],
                 added = residual.empty() ? 0 : residual[index];
    sum += offset + added;
    result.largest = std::max(result.largest, std::abs(sum));
    result.values.push_back(std::isnan(sum) ? sum : std::clamp<double>(sum, clamp.min, clamp.max));
    // A window of zeros gives exactly the bias.
    const double rounding =
        largest_input != 0 || added != 0 ? 1.2e-7 * (std::abs(offset) + std::abs(added)) : 0;
    result.local_bounds.push_back(1e-4 * norms[o] * largest_input + rounding);
  }
  return result;
}

client::Operator ConvCase::create(tw_weight_order order) const {
  std::vector<float> ordered = floats(weights);
  const size_t taps = window.kernel[0] * window.kernel[1], depth = inputs / groups;
  for (size_t i = 0; order == TW_OIHW && i < weights.size(); ++i) {
    ordered[(i / depth / taps * depth + i % depth) * taps + i / depth % taps] =
        static_cast<float>(weights[i]);
  }
  const Tensor weight_data(weight_type, {weights.size()}, {}, {ordered.begin(), ordered.end()});
  const Tensor bias_data(
      type != TW_F32 && (weight_type == TW_S8 || weight_type == TW_U8) ? TW_S32 : TW_F32,
      {bias.size()}, {}, bias);
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.window = window;
  desc.input_channels = inputs;
  desc.output_channels = outputs;
  desc.groups = groups;
  desc.weights = weight_data.data();
  desc.weight_order = order;
  desc.bias = bias.empty() ? nullptr : bias_data.data();
  desc.clamp = clamp;
  desc.arithmetic = {type,
                     weight_type,
                     input,
                     output,
                     weight_scales.data(),
                     weight_scales.size(),
                     weight_zero_point};
  return client::create(tw_conv2d_create, &desc);
}

std::vector<std::string> ConvCase::algorithms(const client::Operator& op) const {
  std::vector<std::string> names = {"direct"};
  tw_plan_desc desc = plan_desc(type, input_shape());
  for (int i = 0; i <= 64; ++i) {
    const std::string name =
        i == 64 ? "paired-winograd-4x4"
                : "winograd-" + std::to_string(i / 8 + 1) + "x" + std::to_string(i % 8 + 1);
    desc.algorithm = name.c_str();
    tw_plan* plan = nullptr;
    const tw_status status = tw_plan_create(op.get(), &desc, &plan);
    if (status == TW_OK) names.push_back(name);
    EXPECT_TRUE(status == TW_OK || status == TW_UNSUPPORTED) << tw_last_error();
    tw_plan_destroy(plan);
  }
  return names;
}

Result ConvCase::run(const client::Operator& op, const std::string& algorithm) const {
  const Tensor tensor(type, input_shape(), random_gaps(3), x);
  RunOptions options = {
      .algorithm = algorithm, .output_gaps = random_gaps(3), .precision = precision};
  if (residual.empty()) return test::run(op, tensor, options);
  const Tensor addend(type, output_shape(), random_gaps(3), residual);
  options.residual = &addend, options.in_place = chance(0.5);
  return test::run(op, tensor, options);
}

std::ostream& operator<<(std::ostream& out, const ConvCase& conv) {
  using testing::PrintToString;
  return out << PrintToString(conv.input_shape()) << " to " << conv.outputs << " in " << conv.groups
             << " groups, kernel " << PrintToString(conv.window.kernel) << ", stride "
             << PrintToString(conv.window.stride) << ", dilation "
             << PrintToString(conv.window.dilation) << ", padding "
             << PrintToString(conv.window.padding);
}

}  // namespace tw::test
