// Conv and QLinearConv, and the operators that are convolutions in disguise.
#include <algorithm>
#include <cmath>

#include "integrations/onnxruntime/layers/match.h"

namespace tw::ort {
namespace {

constexpr const char* kVariableWeights = "its weights or bias are not constant";

// Constant codes, with one scale or one for each index of the first axis.
struct QuantizedConstant {
  QuantizedConstant(const Value* given, const Value* scale, const Value* zero_point)
      : codes(constant(given, kVariableWeights)),
        scales(floats(constant(scale, kVariableWeights))) {
    const Integers zeros =
        zero_point != nullptr ? integers(constant(zero_point, kVariableWeights)) : Integers{0};
    need(!zeros.empty() && std::ranges::count(zeros, zeros[0]) == std::ssize(zeros),
         "its weights have more than one zero point");
    need(
        !codes.shape->empty() && (scales.size() == 1 || std::ssize(scales) == codes.shape->front()),
        "its weights are not scaled by output channel");
    zero = static_cast<int32_t>(zeros[0]);
  }

  static QuantizedConstant under(const Value& value, Match& match) {
    const Node* source = value.producer;
    need(source != nullptr && source->op == "DequantizeLinear", kVariableWeights);
    QuantizedConstant result(source->input(0), source->input(1), source->input(2));
    const int64_t axis = source->integer("axis", 1), rank = std::ssize(*result.codes.shape);
    need(source->integer("block_size", 0) == 0 &&
             (result.scales.size() == 1 || axis == 0 || axis == -rank),
         "its weights are not scaled by output channel");
    match.absorb(*source);
    return result;
  }

  std::vector<float> reals() const {
    const Integers values = integers(codes);
    std::vector<float> result(values.size());
    for (size_t i = 0; i < values.size(); ++i)
      result[i] =
          static_cast<float>(values[i] - zero) * scales[i / (values.size() / scales.size())];
    return result;
  }

  const Value& codes;
  std::vector<float> scales;
  int32_t zero;
};

tw_conv2d_desc describe(const Images& images, const Value& weights) {
  const Integers& shape = *weights.shape;
  const int64_t groups = images.node.integer("group", 1);
  need(weights.count() != 0 && groups > 0 && shape[0] % groups == 0,
       "its weights are empty, or do not fit its groups");
  const Integers kernel(shape.begin() + 2, shape.end());
  need(images.node.attribute("kernel_shape", kernel) == kernel,
       "kernel_shape is not that of its weights");
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.window = images.window(kernel);
  desc.groups = groups;
  desc.input_channels = shape[1] * groups;
  desc.output_channels = shape[0];
  desc.weight_order = TW_OIHW;
  desc.arithmetic.type = TW_TYPE_NONE;
  desc.arithmetic.weight_type = weights.type;
  return desc;
}

void check_bias(size_t count, const tw_conv2d_desc& desc) {
  need(count == desc.output_channels, "its bias does not have a value for each channel");
}

// The operator is created at once, since only that can tell whether the sums could overflow.
void match_quantized(Match& match, const Match::Codes& codes, const QuantizedConstant& weights,
                     const Integers& bias) {
  const Images images(match.node, rank_of(weights.codes));
  tw_conv2d_desc desc = describe(images, weights.codes);
  if (!bias.empty()) check_bias(bias.size(), desc);
  need(
      std::ranges::all_of(bias, [](int64_t value) { return value == static_cast<int32_t>(value); }),
      "its bias passes int32");
  const std::vector<int32_t> narrow(bias.begin(), bias.end());
  desc.weights = weights.codes.data();
  desc.bias = bias.empty() ? nullptr : narrow.data();
  desc.clamp = codes.clamp;
  desc.arithmetic = {match.layer.inputs[0]->type, weights.codes.type,    codes.input, codes.output,
                     weights.scales.data(),       weights.scales.size(), weights.zero};
  match.layer.compile = [emit = images.wrap(applying(share(tw_conv2d_create, desc)))] {
    return emit;
  };
}

void match_floats(Match& match, const Value& weights, const std::vector<float>& dequantized,
                  const std::vector<float>& bias) {
  const Images images(match.node, rank_of(weights));
  tw_conv2d_desc desc = describe(images, weights);
  if (!bias.empty()) check_bias(bias.size(), desc);
  match.fuse_residual();
  desc.clamp = match.fuse_clamp();
  match.layer.compile = [=, &weights]() mutable {
    if (!dequantized.empty()) desc.arithmetic.weight_type = TW_F32;
    desc.weights = dequantized.empty() ? weights.data() : dequantized.data();
    desc.bias = bias.empty() ? nullptr : bias.data();
    return images.wrap(applying(share(tw_conv2d_create, desc)));
  };
}

// A 1x1 convolution of OI weights.
SharedOperator pointwise(const std::vector<float>& weights, const std::vector<float>& bias,
                         size_t inputs, size_t groups, tw_clamp clamp) {
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.window.same_padding = true;  // which pads nothing, but allows an empty image
  desc.input_channels = inputs;
  desc.output_channels = bias.size();
  desc.groups = groups;
  desc.weights = weights.data();
  desc.bias = bias.data();
  desc.clamp = clamp;
  desc.arithmetic.type = TW_TYPE_NONE;
  return share(tw_conv2d_create, desc);
}

}  // namespace

void match_conv(Match& match) {
  const Node& node = match.node;
  if (node.op == "QLinearConv") {
    need(match.layer.output->type == node.input(0)->type, "its input and output differ in type");
    return match_quantized(match,
                           {quantization(node.input(1), node.input(2)),
                            quantization(node.input(6), node.input(7)), TW_CLAMP_INIT},
                           {node.input(3), node.input(4), node.input(5)},
                           node.input(8) != nullptr
                               ? integers(constant(node.input(8), kVariableWeights))
                               : Integers{});
  }
  need(is_float(node.input(0)->type), "its type is not f32 or f16");
  const Value *weights = node.input(1), *given_bias = node.input(2);
  std::vector<float> bias;
  if (given_bias != nullptr)
    bias = given_bias->data ? floats(*given_bias)
                            : QuantizedConstant::under(*given_bias, match).reals();
  if (weights->data) return match_floats(match, *weights, {}, bias);

  const QuantizedConstant quantized = QuantizedConstant::under(*weights, match);
  const Layer unfused = match.layer;
  if (const std::optional<Match::Codes> codes =
          is_quantized(quantized.codes.type) ? match.fuse_codes() : std::nullopt) {
    Integers steps;
    // Sums of codes count whole steps, which may be too coarse for a bias that is not on them.
    bool close = true;
    for (size_t i = 0; i < bias.size(); ++i) {
      const double step =
          double{codes->input.scale} * quantized.scales[i % quantized.scales.size()];
      steps.push_back(std::llround(bias[i] / step));
      close = close && std::abs(static_cast<double>(steps.back()) * step - bias[i]) <=
                           codes->output.scale / 16;
    }
    if (close) return match_quantized(match, *codes, quantized, steps);
    match.layer = unfused;
  }
  match_floats(match, quantized.codes, quantized.reals(), bias);
}

// Where windows do not overlap, each pixel makes a block of its own.
void match_conv_transpose(Match& match) {
  const Node& node = match.node;
  const Value& weights = constant(node.input(1), kVariableWeights);
  need(is_float(weights.type), "its type is not f32 or f16");
  const Images images(node, rank_of(weights));
  const Integers& shape = *weights.shape;
  const int64_t block = shape.back();
  const auto all = [&](const char* key, int64_t usual, int64_t wanted) {
    return std::ranges::all_of(node.attribute(key, Integers{usual}),
                               [&](int64_t value) { return value == wanted; });
  };
  need(images.rank == 4 && weights.count() != 0 && block >= 2 && shape[2] == block &&
           all("strides", 1, block) && all("dilations", 1, 1) && all("pads", 0, 0) &&
           all("output_padding", 0, 0) && node.integer("group", 1) == 1 &&
           !node.attributes.contains("output_shape"),
       "it is not square, with a stride that equals its kernel, and without groups or padding");
  const size_t inputs = shape[0], outputs = shape[1], taps = block * block;
  const std::vector<float> given_bias = node.input(2) != nullptr
                                            ? floats(constant(node.input(2), kVariableWeights))
                                            : std::vector<float>(outputs);
  need(given_bias.size() == outputs, "its bias does not have a value for each channel");
  match.layer.compile = [=, &weights, clamp = match.fuse_clamp()] {
    const std::vector<float> given = floats(weights);
    std::vector<float> matrix(given.size()), bias(taps * outputs);
    for (size_t row = 0; row < bias.size(); ++row) {
      bias[row] = given_bias[row % outputs];
      for (size_t i = 0; i < inputs; ++i)
        matrix[row * inputs + i] = given[(i * outputs + row % outputs) * taps + row / outputs];
    }
    tw_depth_to_space_desc blocks = TW_DEPTH_TO_SPACE_DESC_INIT;
    blocks.block = block;
    return images.wrap([conv = pointwise(matrix, bias, inputs, 1, clamp),
                        shuffle = share(tw_depth_to_space_create, blocks)](
                           Program& program, std::span<const View> x) {
      return program.apply(shuffle, program.apply(conv, x[0]));
    });
  };
}

// A depthwise 1x1 convolution, which takes in any further scaling and shifting of the channels.
void match_batch_norm(Match& match) {
  const Node& node = match.node;
  need(is_float(node.input(0)->type), "its type is not f32 or f16");
  need(node.outputs.size() == 1 && node.integer("training_mode", 0) == 0 &&
           node.integer("spatial", 1) == 1,
       "it trains, or is not by channel");
  const Images images(node);
  const auto read = [&](size_t index) {
    return floats(constant(node.input(index), kVariableWeights));
  };
  std::vector<float> scale = read(1), shift = read(2);
  const std::vector<float> mean = read(3), variance = read(4);
  const size_t channels = scale.size();
  need(channels != 0 && shift.size() == channels && mean.size() == channels &&
           variance.size() == channels,
       "its constants differ in length");
  for (size_t c = 0; c < channels; ++c) {
    scale[c] /= std::sqrt(variance[c] + node.attribute("epsilon", 1e-5F));
    shift[c] -= mean[c] * scale[c];
  }
  if (const auto factors = images.nhwc ? match.fuse_channels("Mul", channels) : std::nullopt) {
    for (size_t c = 0; c < channels; ++c) scale[c] *= (*factors)[c], shift[c] *= (*factors)[c];
  }
  if (const auto terms = images.nhwc ? match.fuse_channels("Add", channels) : std::nullopt) {
    for (size_t c = 0; c < channels; ++c) shift[c] += (*terms)[c];
  }
  match.fuse_residual();
  match.layer.compile = [=, clamp = match.fuse_clamp()] {
    return images.wrap(applying(pointwise(scale, shift, channels, channels, clamp)));
  };
}

}  // namespace tw::ort
