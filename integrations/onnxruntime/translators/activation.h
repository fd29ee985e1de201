// The activations that the host folds into its FusedConv and FusedGemm.
#pragma once

#include "integrations/onnxruntime/builder.h"

namespace tw::ort {

// Returns x if the node names no activation.
Tensor activate(Builder& builder, const Node& node, const Tensor& x);

}  // namespace tw::ort
