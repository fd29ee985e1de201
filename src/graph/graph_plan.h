// A graph, planned for the layouts of its inputs.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "src/graph/graph.h"
#include "src/schedule/schedule.h"

namespace tw {

class GraphPlan {
 public:
  // The inputs have been resolved. The plan needs nothing of the graph afterwards.
  GraphPlan(const Graph& graph, std::span<const tw_layout> inputs, size_t max_threads);

  const std::vector<tw_layout>& outputs() const { return outputs_; }
  const Schedule& schedule() const { return schedule_; }

 private:
  std::vector<tw_layout> outputs_;
  std::vector<std::shared_ptr<const void>> used_;  // the operators and constants
  Schedule schedule_;
};

}  // namespace tw
