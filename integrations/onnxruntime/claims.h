// Which nodes of a graph run here, and in which partitions.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "integrations/onnxruntime/model.h"

namespace tw::ort {

struct Claims {
  // No path between two nodes of a partition leaves it.
  std::vector<std::vector<const Node*>> partitions;
  // For each node, why it is left to the host. It is empty for those in a partition.
  std::vector<std::string> reasons;
};

// `excluded` are operator types. A subgraph is a branch, or the body of a loop.
Claims claim(const Model& model, const std::set<std::string>& excluded, bool is_subgraph);

}  // namespace tw::ort
