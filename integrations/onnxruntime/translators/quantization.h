// Computing a node in 8 bits, where a model has it between DequantizeLinear and QuantizeLinear.
#pragma once

#include <functional>
#include <optional>

#include "integrations/onnxruntime/builder.h"

namespace tw::ort {

// Of a whole tensor.
tw_quantization quantization_of(const Value* scale, const Value* zero_point);

// The bounds of a Relu, or of a Clip if they are constant and in order.
std::optional<tw_clamp> clamp_of(const Node& node);

struct Requantization {
  bool clamps() const { return clamp.min != -INFINITY || clamp.max != INFINITY; }

  tw_quantization input, output;
  tw_clamp clamp;
};

// Of a QLinear node, whose input's scale follows that input, and whose output's is at this index.
Requantization qlinear_ends(const Node& node, size_t output_scale);

// A function of tensors in 8 bits, which each have their quantization.
Tensor function_of_bytes(Builder& builder, tw_function which, const std::vector<Tensor>& inputs,
                         tw_quantization output, float alpha = 0);

// The QuantizeLinear that alone takes the node's output, after at most a clamp, or null.
const Node* quantizer_after(const Node& node);

// If the node's input is still in 8 bits, and its output is quantized to the same type after at
// most a clamp, returns what `compute` makes of that input. Otherwise, or if that refuses, the
// result is empty, and the node is to be computed in floats. A QLinear node of one input has no
// such choice.
std::optional<Tensor> in_8_bits(
    Builder& builder, const Node& node,
    const std::function<Tensor(const Tensor&, const Requantization&)>& compute);

}  // namespace tw::ort
