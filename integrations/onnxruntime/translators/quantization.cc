#include "integrations/onnxruntime/translators/quantization.h"

#include <cfloat>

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

}  // namespace

tw_quantization quantization_of(const Value* scale, const Value* zero_point) {
  constexpr const char* kReason =
      "a tensor's quantization is not one constant scale and zero point";
  require(element_count(constant(scale, kReason)) == 1, kReason);
  if (zero_point == nullptr) return {floats(*scale)[0], 0};
  require(element_count(constant(zero_point, kReason)) == 1, kReason);
  return {floats(*scale)[0], static_cast<int32_t>(integers(*zero_point)[0])};
}

int32_t weights_zero_point(const Value* given) {
  const Integers zeros = given != nullptr
                             ? integers(constant(given, "its weights' zero point is not constant"))
                             : Integers{0};
  require(!zeros.empty() && std::ranges::count(zeros, zeros[0]) == std::ssize(zeros),
          "its weights have more than one zero point");
  return static_cast<int32_t>(zeros[0]);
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

std::optional<Tensor> in_8_bits(
    Builder& builder, const Node& node,
    const std::function<Tensor(const Tensor&, const Requantization&)>& compute) {
  const Tensor x = builder.stored(node.input(0));
  const Node* next = node.outputs[0]->sole_reader();
  if (!x.quantization || next == nullptr) return std::nullopt;
  const std::optional<tw_clamp> clamp = clamp_of(*next);
  const Node* sink = clamp ? next->outputs[0]->sole_reader() : next;
  if (sink == nullptr || sink->op != "QuantizeLinear" || sink->outputs[0]->type != x.type)
    return std::nullopt;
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
          {"com.microsoft.QuantizeLinear", quantize}};
}

}  // namespace tw::ort
