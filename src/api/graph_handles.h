// What the graph API's handles hold. Profilers look inside them too.
#pragma once

#include <memory>
#include <vector>

#include "src/api/buffer_check.h"
#include "src/graph/graph_plan.h"
#include "src/runtime/plan_cache.h"

namespace tw {

struct CheckedGraphPlan {
  GraphPlan plan;
  std::vector<BufferCheck> inputs, outputs;
};

}  // namespace tw

struct tw_graph {
  tw::Graph graph;
  tw::PlanCache<tw::CheckedGraphPlan> plans;
};

struct tw_graph_plan {
  std::shared_ptr<const tw::CheckedGraphPlan> checked;
};
