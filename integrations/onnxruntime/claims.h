// Which nodes of a graph run here, and in which groups.
#pragma once

#include <string>
#include <vector>

#include "integrations/onnxruntime/layers/match.h"

namespace tw::ort {

struct Claims {
  // Every layer that the library can compute.
  explicit Claims(const Graph& graph);

  // Layers that can run together, with no node of the host's between them. Leaves out the groups
  // that would not pay.
  std::vector<std::vector<const Node*>> groups();

  std::vector<Layer> layers;  // producers first
  std::vector<std::string>
      reasons;  // for each node, why it is left to the host; empty if it is not

 private:
  const Graph& graph_;
};

}  // namespace tw::ort
