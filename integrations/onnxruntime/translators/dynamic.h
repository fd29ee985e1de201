// Layers that quantize their input at run time.
#pragma once

#include "integrations/onnxruntime/builder.h"
#include "integrations/onnxruntime/roles.h"

namespace tw::ort {

// The constants of one, for weights that have these many output channels.
class DynamicArithmetic {
 public:
  DynamicArithmetic(const DynamicLayer& layer, size_t channels);

  // These last as long as this does.
  tw_arithmetic get() const;
  const float* bias() const { return bias_.empty() ? nullptr : bias_.data(); }

 private:
  tw_type weight_type_;
  Floats scales_, bias_;
  int32_t zero_point_;
};

Tensor dynamic_product(Builder& builder, const DynamicLayer& layer);
Tensor dynamic_convolution(Builder& builder, const DynamicLayer& layer);

}  // namespace tw::ort
