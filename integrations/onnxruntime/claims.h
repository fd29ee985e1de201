// Which nodes of a graph run here, and in which partitions.
#pragma once

#include <string>
#include <vector>

#include "integrations/onnxruntime/model.h"
#include "integrations/onnxruntime/options.h"

namespace tw::ort {

struct Claims {
  // No path between two nodes of a partition leaves it.
  std::vector<std::vector<const Node*>> partitions;
  // For each node, why it is left to the host. It is empty for those in a partition.
  std::vector<std::string> reasons;
};

// A subgraph is a branch, or the body of a loop.
Claims claim(const Model& model, const Options& options, bool is_subgraph);

}  // namespace tw::ort
