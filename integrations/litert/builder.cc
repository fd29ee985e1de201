#include "integrations/litert/builder.h"

#include <cmath>

namespace tw::litert {

tw_clamp clamp_of(Activation activation) {
  switch (activation) {
    case Activation::none:
      return TW_CLAMP_INIT;
    case Activation::relu:
      return {0, INFINITY};
    case Activation::within_one:
      return {-1, 1};
    case Activation::relu6:
      return {0, 6};
  }
  throw Refusal("its activation is not a clamp");
}

void Builder::begin(const Node& node) {
  require(!node.outputs.empty() && std::ranges::min(node.outputs) >= 0, "an output is missing");
  const char* given = model.tensor(node.outputs[0]).name;
  node_ = &node, name_ = given != nullptr && *given != 0 ? given : "#" + std::to_string(node.index);
}

tw_value Builder::stored(int32_t tensor) {
  if (const auto found = values_.find(tensor); found != values_.end()) return found->second;
  const HostTensor& given = model.tensor(tensor);
  const tw_layout layout = layout_of(given);
  require(layout.type == TW_F32 || is_8_bit(layout.type), "its type is not f32, s8 or u8");
  require(layout.rank <= TW_MAX_RANK && !given.is_variable && given.sparsity == nullptr,
          "a tensor is a variable, is sparse, or has a rank over 8");
  if (model.is_constant(tensor)) {
    const Constant constant = model.constant(tensor);
    return values_[tensor] = graph.constant(constant.layout, constant.data);
  }
  inputs_.push_back(tensor);
  return values_[tensor] = graph.input(given.name != nullptr ? given.name : "", layout.type);
}

tw_value Builder::real(int32_t tensor) {
  if (model.type(tensor) == TW_F32) return stored(tensor);
  const auto [scale, zero_point] = model.quantization(tensor);
  return graph.function(name_, TW_DEQUANTIZE, {stored(tensor)}, scale,
                        static_cast<float>(zero_point), TW_F32);
}

bool Builder::are_alike(int32_t first, int32_t second) const {
  if (model.type(first) != model.type(second)) return false;
  if (model.type(first) == TW_F32) return true;
  const tw_quantization a = model.quantization(first), b = model.quantization(second);
  return a.scale == b.scale && a.zero_point == b.zero_point;
}

tw_value Builder::like_output(int32_t tensor) {
  return are_alike(tensor, node_->outputs[0]) ? stored(tensor) : quantized_for_output(real(tensor));
}

tw_value Builder::apply_packed(const std::function<client::Operator()>& create, tw_value x) {
  client::Operator& op = packed_[node_->index];
  if (!op) op = create();
  return apply(op, {x});
}

tw_value Builder::quantized_for_output(tw_value y) {
  const int32_t output = node_->outputs[0];
  if (model.type(output) == TW_F32) return y;
  const auto [scale, zero_point] = model.quantization(output);
  return graph.function(name_, TW_QUANTIZE, {y}, scale, static_cast<float>(zero_point),
                        model.type(output));
}

void Builder::give_real(tw_value y, Activation activation) {
  const tw_clamp clamp = clamp_of(activation);
  give(quantized_for_output(
      activation == Activation::none ? y : function(TW_CLAMP, {y}, clamp.min, clamp.max)));
}

}  // namespace tw::litert
