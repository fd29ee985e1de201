// Conv, QLinearConv and ConvTranspose.
#include <cmath>

#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/images.h"
#include "integrations/onnxruntime/translators/quantization.h"

namespace tw::ort {
namespace {

constexpr const char* kVariableWeights = "its weights or bias are not constant";

// Zeros if the node has none.
std::vector<float> bias_of(const Value* bias, size_t channels) {
  if (bias == nullptr) return std::vector<float>(channels);
  require(element_count(constant(bias, kVariableWeights)) == channels,
          "its bias does not have a value for each channel");
  return floats(*bias);
}

// All but the weights, the bias and the arithmetic.
tw_conv2d_desc describe(const Node& node, const tw_layout& weights) {
  const Integers kernel(weights.dims + std::min<size_t>(weights.rank, 2),
                        weights.dims + weights.rank);
  const int64_t groups = node.integer("group", 1);
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.window = window_of(node, kernel);
  desc.window_flags = padding_flags(node);
  require(client::element_count(weights) != 0 && groups > 0 && weights.dims[0] % groups == 0,
          "its weights are empty, or do not fit its groups");
  require(node.attribute("kernel_shape", kernel) == kernel,
          "kernel_shape is not that of its weights");
  desc.groups = groups;
  desc.input_channels = weights.dims[1] * groups;
  desc.output_channels = weights.dims[0];
  desc.weight_order = TW_OIHW;
  return desc;
}

struct QuantizedWeights {
  // The node has the values, their scales and their zero points as inputs from `first` on.
  QuantizedWeights(const Node& node, size_t first)
      : values(constant(node.input(first), kVariableWeights)),
        scales(floats(constant(node.input(first + 1), kVariableWeights))) {
    const Value* given = node.input(first + 2);
    const Integers zeros =
        given != nullptr ? integers(constant(given, kVariableWeights)) : Integers{0};
    require(!zeros.empty() && std::ranges::count(zeros, zeros[0]) == std::ssize(zeros),
            "its weights have more than one zero point");
    zero_point = static_cast<int32_t>(zeros[0]);
  }

  const Value& values;
  std::vector<float> scales;
  int32_t zero_point;
};

// Even a trial creates this operator, since only that tells whether its sums could overflow.
Tensor convolve_8_bits(Builder& builder, const Node& node, const Tensor& x,
                       const QuantizedWeights& weights, const std::vector<int32_t>& bias,
                       const Requantization& ends) {
  const tw_layout layout = layout_of(weights.values);
  tw_conv2d_desc desc = describe(node, layout);
  require(bias.empty() || bias.size() == desc.output_channels,
          "its bias does not have a value for each channel");
  desc.weights = weights.values.data();
  desc.bias = bias.empty() ? nullptr : bias.data();
  desc.clamp = ends.clamp;
  desc.arithmetic = {.type = x.type,
                     .weight_type = layout.type,
                     .input = ends.input,
                     .output = ends.output,
                     .weight_scales = weights.scales.data(),
                     .weight_scale_count = weights.scales.size(),
                     .weight_zero_point = weights.zero_point};
  const client::Operator op = client::create(tw_conv2d_create, &desc);
  return from_nhwc(builder, builder.apply(op, {to_nhwc(builder, x, layout.rank)}), layout.rank);
}

// Integer sums count whole steps, which may be too coarse for a bias that is not on them.
std::vector<int32_t> bias_in_steps(const std::vector<float>& bias, const std::vector<float>& scales,
                                   const Requantization& ends) {
  constexpr double kLargestShift = 1.0 / 16;  // of the output's step
  std::vector<int32_t> result(bias.size());
  for (size_t i = 0; i < bias.size(); ++i) {
    const double step = double{ends.input.scale} * scales[i % scales.size()];
    require(step > 0, "a scale is not positive");
    const double steps = std::round(bias[i] / step);
    require(std::abs(steps) <= INT32_MAX &&
                std::abs(steps * step - bias[i]) <= kLargestShift * ends.output.scale,
            "its bias is not a whole number of steps");
    result[i] = static_cast<int32_t>(steps);
  }
  return result;
}

Tensor conv(Builder& builder, const Node& node) {
  const Value& weights = constant(node.input(1), kVariableWeights);
  const tw_layout layout = layout_of(weights);
  tw_conv2d_desc desc = describe(node, layout);
  const std::vector<float> bias = bias_of(node.input(2), desc.output_channels);

  const auto quantized = [&](const Tensor& x, const Requantization& ends) {
    require(is_dequantized(&weights), "its weights are floats");
    const QuantizedWeights source(*weights.producer, 0);
    require(source.scales.size() == 1 ||
                axis_index(weights.producer->integer("axis", 1), layout.rank) == 0,
            "its weights are not scaled by output channel");
    return convolve_8_bits(builder, node, x, source, bias_in_steps(bias, source.scales, ends),
                           ends);
  };
  if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;

  const Tensor x = to_nhwc(builder, builder.floating(node.input(0)), layout.rank);
  const auto create = [&] {
    const std::vector<float> dequantized = weights.data ? std::vector<float>() : floats(weights);
    desc.weights = weights.data ? weights.data() : dequantized.data();
    desc.bias = node.input(2) != nullptr ? bias.data() : nullptr;
    desc.arithmetic.type = x.type;
    desc.arithmetic.weight_type = weights.data ? weights.type : TW_F32;
    return client::create(tw_conv2d_create, &desc);
  };
  return from_nhwc(builder, builder.apply_packed(create, x), layout.rank);
}

Tensor qlinear_conv(Builder& builder, const Node& node) {
  require(node.outputs[0]->type == node.input(0)->type, "its input and output differ in type");
  const Integers bias =
      node.input(8) != nullptr ? integers(constant(node.input(8), kVariableWeights)) : Integers{};
  return convolve_8_bits(builder, node, builder.stored(node.input(0)), {node, 3},
                         {bias.begin(), bias.end()},
                         {.input = quantization_of(node.input(1), node.input(2)),
                          .output = quantization_of(node.input(6), node.input(7)),
                          .clamp = TW_CLAMP_INIT});
}

// Where windows do not overlap, each pixel makes a block of its own: a 1x1 convolution computes the
// block as channels, and depth-to-space spreads them out.
Tensor conv_transpose(Builder& builder, const Node& node) {
  const Value& weights = constant(node.input(1), kVariableWeights);
  const tw_layout layout = layout_of(weights);
  const size_t inputs = layout.dims[0], outputs = layout.dims[1], block = layout.dims[2],
               taps = block * block;
  const auto all_are = [&](const char* key, int64_t usual, size_t wanted) {
    const Integers given = node.attribute(key, Integers{usual});
    return std::ranges::count(given, wanted) == std::ssize(given);
  };
  require(layout.rank == 4 && inputs * outputs != 0 && block >= 2 && layout.dims[3] == block &&
              all_are("strides", 1, block) && all_are("dilations", 1, 1) && all_are("pads", 0, 0) &&
              all_are("output_padding", 0, 0) && node.integer("group", 1) == 1 &&
              !node.has("output_shape"),
          "it is not square, with a stride that equals its kernel, and without groups or padding");
  const std::vector<float> channel_bias = bias_of(node.input(2), outputs);
  const auto create = [&] {
    const std::vector<float> given = floats(weights);
    std::vector<float> matrix(given.size()), bias(taps * outputs);
    for (size_t row = 0; row < bias.size(); ++row) {
      bias[row] = channel_bias[row % outputs];
      for (size_t i = 0; i < inputs; ++i)
        matrix[row * inputs + i] = given[(i * outputs + row % outputs) * taps + row / outputs];
    }
    tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
    desc.window.same_padding = true;  // which pads nothing, but allows an empty image
    desc.input_channels = inputs;
    desc.output_channels = bias.size();
    desc.weights = matrix.data();
    desc.bias = bias.data();
    desc.arithmetic.type = TW_TYPE_NONE;
    return client::create(tw_conv2d_create, &desc);
  };
  const Tensor deep =
      builder.apply_packed(create, to_nhwc(builder, builder.floating(node.input(0))));
  tw_depth_to_space_desc blocks = TW_DEPTH_TO_SPACE_DESC_INIT;
  blocks.block = block;
  return from_nhwc(builder,
                   builder.apply(client::create(tw_depth_to_space_create, &blocks), {deep}));
}

}  // namespace

Translators convolution_translators() {
  return {{"Conv", {conv, Gain::always}},
          {"ConvTranspose", {conv_transpose, Gain::always}},
          {"QLinearConv", {qlinear_conv, Gain::always}}};
}

}  // namespace tw::ort
