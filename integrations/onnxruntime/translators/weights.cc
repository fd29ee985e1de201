#include "integrations/onnxruntime/translators/weights.h"

#include <cmath>

namespace tw::ort {
namespace {

constexpr const char* kShortBias = "its bias does not have a value for each channel";

}  // namespace

Floats bias_of(const Value* bias, size_t channels) {
  if (bias == nullptr) return Floats(channels);
  require(element_count(constant(bias, kVariableWeights)) == channels, kShortBias);
  return floats(*bias);
}

int32_t weights_zero_point(const Value* given) {
  const Integers zeros = given != nullptr
                             ? integers(constant(given, "its weights' zero point is not constant"))
                             : Integers{0};
  require(!zeros.empty() && std::ranges::count(zeros, zeros[0]) == std::ssize(zeros),
          "its weights have more than one zero point");
  return static_cast<int32_t>(zeros[0]);
}

void check_quantized(const Value& weights, const Floats& scales, size_t channels) {
  require(is_8_bit(weights.type), "its weights are not s8 or u8");
  require(channels != 0 && element_count(weights) != 0, "its weights are empty");
  require(scales.size() == 1 || scales.size() == channels,
          "its weights are not scaled by output channel");
  require(
      std::ranges::all_of(scales, [](float scale) { return scale > 0 && std::isfinite(scale); }),
      "a scale is not positive");
  require(element_count(weights) / channels <= INT32_MAX / (255 * 255), "its sums could overflow");
}

QuantizedWeights::QuantizedWeights(const Node& node, size_t first, size_t axis, const Value* bias)
    : values(constant(node.input(first), kVariableWeights)),
      scales_(floats(constant(node.input(first + 1), kVariableWeights))),
      zero_point_(weights_zero_point(node.input(first + 2))) {
  const tw_layout layout = layout_of(values);
  require(layout.rank >= 2, "its weights are a vector");
  check_quantized(values, scales_, layout.dims[axis]);
  if (bias == nullptr) return;
  const Integers given = integers(constant(bias, kVariableWeights));
  require(given.size() == layout.dims[axis], kShortBias);
  bias_.assign(given.begin(), given.end());
}

QuantizedWeights QuantizedWeights::dequantized_for(const Node& node, size_t axis,
                                                   const Requantization& ends) {
  const Value& given = constant(node.input(1), kVariableWeights);
  require(is_dequantized(&given), "its weights are floats");
  const tw_layout layout = layout_of(given);
  QuantizedWeights weights(*given.producer, 0, axis, nullptr);
  const Floats& scales = weights.scales_;
  require(scales.size() == 1 || static_cast<size_t>(axis_index(given.producer->integer("axis", 1),
                                                               layout.rank)) == axis,
          "its weights are not scaled by output channel");
  // Integer sums count whole steps, which may be too coarse for a bias that is not on them.
  constexpr double kLargestShift = 1.0 / 16;  // of the output's step
  for (const float bias : bias_of(node.input(2), layout.dims[axis])) {
    const double step = double{ends.input.scale} * scales[weights.bias_.size() % scales.size()];
    const double steps = std::clamp<double>(std::round(bias / step), INT32_MIN, INT32_MAX);
    require(std::abs(steps * step - bias) <= kLargestShift * ends.output.scale,
            "its bias is not a whole number of steps");
    weights.bias_.push_back(static_cast<int32_t>(steps));
  }
  return weights;
}

tw_arithmetic QuantizedWeights::arithmetic(tw_type tensors, const Requantization& ends) const {
  return {.type = tensors,
          .weight_type = values.type,
          .input = ends.input,
          .output = ends.output,
          .weight_scales = scales_.data(),
          .weight_scale_count = scales_.size(),
          .weight_zero_point = zero_point_};
}

}  // namespace tw::ort
