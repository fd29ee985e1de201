#include "integrations/onnxruntime/translators/quantization.h"

#include <cfloat>
#include <cmath>

#include "integrations/onnxruntime/translator.h"

namespace tw::ort {
namespace {

// The conversion waits until a node asks for floats.
Tensor dequantize(Builder& builder, const Node& node) {
  require(is_8_bit(node.input(0)->type), "its type is not s8 or u8");
  Tensor x = builder.stored(node.input(0));
  x.quantization = quantization_of(node.input(1), node.input(2));
  return x;
}

Tensor quantize(Builder& builder, const Node& node) {
  const tw_type type = node.outputs[0]->type;
  require(is_8_bit(type), "its type is not s8 or u8");
  require(node.integer("precision", 0) == 0, "it sets the precision of its division");
  const tw_quantization quantization = quantization_of(node.input(1), node.input(2));
  const Tensor x = builder.stored(node.input(0));
  if (x.is_stored_like({.type = type, .quantization = quantization})) return {x.value, type};
  return builder.convert(TW_QUANTIZE, builder.f32(node.input(0)), type, quantization);
}

// The host's QLinear nodes are those on floats, with each tensor's scale and zero point after it.
Tensor qlinear_input(Builder& builder, const Node& node, size_t index) {
  require(node.input(index) != nullptr && is_8_bit(node.input(index)->type),
          "its type is not s8 or u8");
  Tensor x = builder.stored(node.input(index));
  x.quantization = quantization_of(node.input(index + 1), node.input(index + 2));
  return x;
}

Tensor real_input(Builder& builder, const Node& node, size_t index) {
  const Tensor x = qlinear_input(builder, node, index);
  return builder.convert(TW_DEQUANTIZE, x, TW_F32, x.quantization.value_or(tw_quantization{}));
}

Tensor quantized_output(Builder& builder, const Node& node, const Tensor& y, size_t scale) {
  return builder.convert(TW_QUANTIZE, y, node.outputs[0]->type,
                         quantization_of(node.input(scale), node.input(scale + 1)));
}

Translator qlinear_function(tw_function which, size_t arity) {
  return [=](Builder& builder, const Node& node) {
    std::vector<Tensor> inputs(arity);
    for (size_t i = 0; i < arity; ++i) inputs[i] = qlinear_input(builder, node, 3 * i);
    return function_of_bytes(builder, which, inputs, qlinear_ends(node, 3 * arity).output,
                             node.attribute("alpha", 0.01F));
  };
}

Tensor qlinear_concat(Builder& builder, const Node& node) {
  std::vector<Tensor> parts;
  for (size_t i = 2; i < node.inputs.size(); i += 3)
    parts.push_back(quantized_output(builder, node, real_input(builder, node, i), 0));
  return builder.concat(parts, any_axis(node.integer("axis", 0)));
}

Tensor qlinear_softmax(Builder& builder, const Node& node) {
  tw_softmax_desc desc = TW_SOFTMAX_DESC_INIT;
  desc.axis = any_axis(node.integer("axis", -1));
  require(
      node.integer("opset", 0) >= 13 || desc.axis == -1 || desc.axis + 1 == rank_of(node.input(0)),
      "it is over several axes");
  return quantized_output(
      builder, node,
      builder.apply(client::create(tw_softmax_create, &desc), {real_input(builder, node, 0)}), 3);
}

}  // namespace

tw_quantization quantization_of(const Value* scale, const Value* zero_point) {
  constexpr const char* kReason =
      "a tensor's quantization is not one constant scale and zero point";
  require(element_count(constant(scale, kReason)) == 1, kReason);
  const float step = floats(*scale)[0];
  require(step > 0 && std::isfinite(step), "a scale is not positive");
  if (zero_point == nullptr) return {step, 0};
  require(element_count(constant(zero_point, kReason)) == 1, kReason);
  return {step, static_cast<int32_t>(integers(*zero_point)[0])};
}

Requantization qlinear_ends(const Node& node, size_t output_scale) {
  require(node.outputs[0]->type == node.input(0)->type, "its input and output differ in type");
  return {.input = quantization_of(node.input(1), node.input(2)),
          .output = quantization_of(node.input(output_scale), node.input(output_scale + 1)),
          .clamp = TW_CLAMP_INIT};
}

std::optional<tw_clamp> clamp_of(const Node& node) {
  if (node.op == "Relu") return tw_clamp{0, INFINITY};
  if (node.op != "Clip") return std::nullopt;
  const auto bound = [&](size_t index, const char* attribute, float otherwise) {
    const Value* value = node.input(index);
    if (value == nullptr) return node.attribute(attribute, otherwise);
    return is_constant(value) && element_count(*value) == 1 ? floats(*value)[0] : NAN;
  };
  // Bounds that are left out are the largest finite values, which between nodes are those of f32.
  const Value& output = *node.outputs[0];
  const float largest = output.type == TW_F16 && output.readers.empty() ? 65504 : FLT_MAX;
  const tw_clamp clamp = {bound(1, "min", -largest), bound(2, "max", largest)};
  return clamp.min <= clamp.max ? std::optional(clamp) : std::nullopt;
}

Tensor function_of_bytes(Builder& builder, tw_function which, const std::vector<Tensor>& inputs,
                         tw_quantization output, float alpha) {
  const auto &first = inputs.front().quantization, &last = inputs.back().quantization;
  if (!first || !last) throw Refusal("an input is not quantized");
  const tw_elementwise_desc desc = {sizeof desc,    which,  alpha, 0,
                                    inputs[0].type, *first, *last, output};
  return {builder.apply(client::create(tw_elementwise_create, &desc), inputs).value,
          inputs[0].type};
}

const Node* quantizer_after(const Node& node) {
  const Node* next = node.outputs[0]->sole_reader();
  if (next != nullptr && clamp_of(*next)) next = next->outputs[0]->sole_reader();
  return next != nullptr && next->op == "QuantizeLinear" ? next : nullptr;
}

std::optional<Tensor> in_8_bits(
    Builder& builder, const Node& node,
    const std::function<Tensor(const Tensor&, const Requantization&)>& compute) {
  const Tensor x = builder.stored(node.input(0));
  if (node.op.starts_with("QLinear")) return compute(x, qlinear_ends(node, 3));
  const Node *sink = quantizer_after(node), *next = node.outputs[0]->sole_reader();
  if (!x.quantization || sink == nullptr || sink->outputs[0]->type != x.type) return std::nullopt;
  const std::optional<tw_clamp> clamp = clamp_of(*next);
  try {
    const tw_quantization output = quantization_of(sink->input(1), sink->input(2));
    Tensor y = compute(x, {*x.quantization, output, clamp.value_or(tw_clamp TW_CLAMP_INIT)});
    y.quantization = output;  // which leaves the QuantizeLinear nothing to do
    if (clamp) builder.bind(next->outputs[0], y);
    return y;
  } catch (const Refusal&) {
    return std::nullopt;
  } catch (const client::Error& error) {
    if (error.status == TW_OUT_OF_MEMORY) throw;
    return std::nullopt;
  }
}

Translators quantization_translators() {
  return {{"DequantizeLinear", dequantize},
          {"QuantizeLinear", quantize},
          {"com.microsoft.DequantizeLinear", dequantize},
          {"com.microsoft.QLinearAdd", qlinear_function(TW_ADD, 2)},
          {"com.microsoft.QLinearConcat", qlinear_concat},
          {"com.microsoft.QLinearLeakyRelu", qlinear_function(TW_LEAKY_RELU, 1)},
          {"com.microsoft.QLinearMul", qlinear_function(TW_MULTIPLY, 2)},
          {"com.microsoft.QLinearSigmoid", qlinear_function(TW_SIGMOID, 1)},
          {"com.microsoft.QLinearSoftmax", qlinear_softmax},
          {"com.microsoft.QuantizeLinear", quantize}};
}

}  // namespace tw::ort
