// Functions of each element.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/quantization.h"

namespace tw::ort {
namespace {

// The parameters are the defaults of the node's attributes of the same names.
Translator unary(tw_function which, float alpha = 0, float beta = 0) {
  return [=](Builder& builder, const Node& node) {
    return builder.function(which, {builder.f32(node.input(0))}, node.attribute("alpha", alpha),
                            node.attribute("beta", beta));
  };
}

// Combines any number of inputs, from the left.
Translator binary(tw_function which) {
  return [=](Builder& builder, const Node& node) {
    require(!node.has("axis"), "it broadcasts as before opset 7");
    // The graph would find this too, but not where an input is broadcast.
    const auto quantized = [&](const Tensor& x, const Requantization& ends) {
      require(!ends.clamps(), "it is clamped");
      return function_of_bytes(builder, which, {x, builder.stored(node.input(1))}, ends.output);
    };
    if (node.op != "Mean" && node.inputs.size() == 2 &&
        std::ranges::all_of(node.inputs, is_dequantized)) {
      if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;
    }
    Tensor y = builder.f32(node.input(0));
    for (size_t i = 1; i < node.inputs.size(); ++i)
      y = builder.function(which, {y, builder.f32(node.input(i))});
    return y;
  };
}

Tensor mean(Builder& builder, const Node& node) {
  const Tensor sum = binary(TW_ADD)(builder, node);
  return builder.function(TW_DIVIDE, {sum, builder.number(static_cast<float>(node.inputs.size()))});
}

// A product with ones broadcasts as Expand does. A line of them for each axis takes little memory.
Tensor expand(Builder& builder, const Node& node) {
  constexpr int64_t kMaxLength = 1 << 16;
  const Integers shape = list(node, 1, "shape");
  Tensor x = builder.f32(node.input(0));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(shape[axis] >= 0 && shape[axis] <= kMaxLength, "a length is out of range");
    std::vector<size_t> line(shape.size(), 1);
    line[axis] = shape[axis];
    // The first line also gives the result its rank.
    if (axis == 0 || shape[axis] != 1) x = builder.function(TW_MULTIPLY, {x, builder.ones(line)});
  }
  return x;
}

// The exponent alone may be an integer.
Tensor power(Builder& builder, const Node& node) {
  const Value* exponent = node.input(1);
  const bool is_number = is_constant(exponent) && layout_of(*exponent).rank == 0;
  return builder.function(
      TW_POWER, {builder.f32(node.input(0)),
                 is_number ? builder.number(floats(*exponent)[0]) : builder.f32(exponent)});
}

Tensor reciprocal(Builder& builder, const Node& node) {
  return builder.function(TW_DIVIDE, {builder.number(1), builder.f32(node.input(0))});
}

Tensor clip(Builder& builder, const Node& node) {
  const Tensor x = builder.f32(node.input(0));
  const std::optional<tw_clamp> clamp = clamp_of(node);
  require(clamp.has_value(), "its bounds are not constant, or not in order");
  return builder.function(TW_CLAMP, {x}, clamp->min, clamp->max);
}

// x * sigmoid(alpha * x).
Translator swish(float usual_alpha) {
  return [=](Builder& builder, const Node& node) {
    const Tensor x = builder.f32(node.input(0));
    const float alpha = node.attribute("alpha", usual_alpha);
    if (alpha == 1) return builder.function(TW_SILU, {x});
    const Tensor scaled = builder.function(TW_MULTIPLY, {x, builder.number(alpha)});
    return builder.function(TW_MULTIPLY, {x, builder.function(TW_SIGMOID, {scaled})});
  };
}

// Some of the host's own forms add a bias first.
Translator gelu(const char* usual_approximation) {
  return [=](Builder& builder, const Node& node) {
    const Tensor x = builder.plus(builder.f32(node.input(0)), node.input(1));
    return builder.function(
        node.text("approximate", usual_approximation) == "tanh" ? TW_GELU_TANH : TW_GELU, {x});
  };
}

Tensor cast(Builder& builder, const Node& node) {
  const tw_type from = node.input(0)->type, to = node.outputs[0]->type;
  // ONNX wraps from one integer type to another, where the library saturates.
  require(is_float(from) ? is_float(to) || (is_8_bit(to) && !node.outputs[0]->is_bool)
                         : is_8_bit(from) && is_float(to),
          "it is not between floats, or between floats and 8-bit integers");
  const Tensor x = is_float(from) ? builder.f32(node.input(0)) : builder.stored(node.input(0));
  return x.type == to ? x : builder.convert(TW_CAST, x, to);
}

// A Where takes the result in floats, so that the two can fuse.
Tensor is_nan(Builder& builder, const Node& node) {
  const Tensor y = builder.function(TW_IS_NAN, {builder.f32(node.input(0))});
  const Node* reader = node.outputs[0]->sole_reader();
  return reader != nullptr && reader->op == "Where" ? y : builder.convert(TW_CAST, y, TW_U8);
}

Tensor where(Builder& builder, const Node& node) {
  return builder.select(builder.stored(node.input(0)), builder.f32(node.input(1)),
                        builder.f32(node.input(2)));
}

Tensor batch_norm(Builder& builder, const Node& node) {
  require(node.outputs.size() == 1 && node.integer("training_mode", 0) == 0 &&
              node.integer("spatial", 1) == 1,
          "it trains, or is not by channel");
  const auto read = [&](size_t index) {
    return floats(constant(node.input(index), "its statistics are not constant"));
  };
  const Floats scale = read(1), bias = read(2), mean = read(3), variance = read(4);
  require(
      bias.size() == scale.size() && mean.size() == scale.size() && variance.size() == scale.size(),
      "its constants differ in length");
  return builder.batch_norm(builder.f32(node.input(0)),
                            {.size = sizeof(tw_batch_norm_desc),
                             .channels = scale.size(),
                             .mean = mean.data(),
                             .variance = variance.data(),
                             .scale = scale.data(),
                             .bias = bias.data(),
                             .epsilon = node.attribute("epsilon", 1e-5F),
                             .axis = static_cast<int32_t>(1 - rank_of(node.input(0)))});
}

}  // namespace

Translators elementwise_translators() {
  return {{"Abs", unary(TW_ABS)},
          {"Add", binary(TW_ADD)},
          {"BatchNormalization", batch_norm},
          {"Cast", cast},
          {"Clip", clip},
          {"Cos", unary(TW_COS)},
          {"Div", binary(TW_DIVIDE)},
          {"Erf", unary(TW_ERF)},
          {"Exp", unary(TW_EXP)},
          {"Expand", expand},
          {"Gelu", gelu("none")},
          {"HardSigmoid", unary(TW_HARD_SIGMOID, 0.2F, 0.5F)},
          {"HardSwish", unary(TW_HARD_SWISH)},
          {"IsNaN", is_nan},
          {"LeakyRelu", unary(TW_LEAKY_RELU, 0.01F)},
          {"Log", unary(TW_LOG)},
          {"Max", binary(TW_MAX)},
          {"Mean", mean},
          {"Min", binary(TW_MIN)},
          {"Mul", binary(TW_MULTIPLY)},
          {"Neg", unary(TW_NEGATE)},
          {"PRelu", binary(TW_PRELU)},
          {"Pow", power},
          {"Reciprocal", reciprocal},
          {"Relu", unary(TW_RELU)},
          {"Sigmoid", unary(TW_SIGMOID)},
          {"Sin", unary(TW_SIN)},
          {"Sqrt", unary(TW_SQRT)},
          {"Sub", binary(TW_SUBTRACT)},
          {"Sum", binary(TW_ADD)},
          {"Swish", swish(1)},
          {"Tanh", unary(TW_TANH)},
          {"Where", where},
          {"com.microsoft.BiasGelu", gelu("none")},
          {"com.microsoft.FastGelu", gelu("tanh")},
          {"com.microsoft.Gelu", gelu("none")},
          {"com.microsoft.QuickGelu", swish(1.702F)}};
}

}  // namespace tw::ort
