// The constant weights and bias of a convolution or a product, as the library takes them.
#pragma once

#include "integrations/onnxruntime/translators/quantization.h"

namespace tw::ort {

inline constexpr const char* kVariableWeights = "its weights or bias are not constant";

// Zeros if the node has none.
Floats bias_of(const Value* bias, size_t channels);

// Of all the weights, or 0 if there is none.
int32_t weights_zero_point(const Value* given);

// A trial does not create operators, so this refuses 8-bit weights wherever the library might.
void check_quantized(const Value& weights, const Floats& scales, size_t channels);

// Weights that are dequantized have no floats of their own.
struct FloatWeights {
  explicit FloatWeights(const Value& value)
      : dequantized(value.data ? Floats() : floats(value)),
        data(value.data ? value.data() : dequantized.data()),
        type(value.data ? value.type : TW_F32) {}

  Floats dequantized;
  const void* data;
  tw_type type;
};

class QuantizedWeights {
 public:
  // The node has the values, their scales and their zero points as inputs from `first` on. Their
  // output channels lie along `axis`. The bias is of int32, and may be null.
  QuantizedWeights(const Node& node, size_t first, size_t axis, const Value* bias);
  // Of a node on floats, whose second input is dequantized and whose third is any bias.
  static QuantizedWeights dequantized_for(const Node& node, size_t axis,
                                          const Requantization& ends);

  const int32_t* bias() const { return bias_.empty() ? nullptr : bias_.data(); }
  tw_arithmetic arithmetic(tw_type tensors, const Requantization& ends) const;

  const Value& values;

 private:
  Floats scales_;
  int32_t zero_point_;
  std::vector<int32_t> bias_;
};

}  // namespace tw::ort
