// Estimates whether some nodes would run faster here than on the host. Declared shapes steer it, so
// it may decide where a node runs, but nothing else.
#pragma once

#include <vector>

#include "integrations/onnxruntime/model.h"

namespace tw::ort {

// True of a convolution, a pool, and a product with constant weights.
bool is_layer(const Node& node);

// Whether the nodes, which must be supported, are worth a partition.
bool gains(const std::vector<const Node*>& nodes, bool is_whole_model, tw_precision precision);

}  // namespace tw::ort
