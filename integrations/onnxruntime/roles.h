// Nodes that leave no tensor behind, and so can be taken only together with all that reads them.
//
// Some compute the lengths that a Reshape is given, which the graph works out when it plans. Others
// are the parts of a dynamically quantized layer, which is one operator of the library's:
//
//   x -> DynamicQuantizeLinear -> MatMulInteger or ConvInteger -> Cast -> Mul
//              its scale -> Mul by the weights' scales ------------------^
#pragma once

#include <optional>
#include <vector>

#include "integrations/onnxruntime/model.h"

namespace tw::ort {

struct DynamicLayer {
  // Nothing unless the node ends one. The host's fused forms are their own product and end.
  static std::optional<DynamicLayer> ending_at(const Node& node);

  const Value* input;
  const Node* product;                                    // its second input is the weights
  const Value *weight_scales, *weight_zero_point, *bias;  // the last two may be null
  std::vector<const Node*> parts;                         // all its nodes but the last
};

// Whether the node takes this input as lengths, and not as a tensor.
bool reads_lengths(const Node& node, size_t input);

// Sets each node's role, once the model's outputs are known.
void assign_roles(Model& model);

}  // namespace tw::ort
