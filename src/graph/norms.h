// Norms in a graph: finding those that are spelled out, and turning them into parts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/graph/program.h"

namespace tw {

// A norm of a value, whose operator takes that value with its axes in this order.
struct Norm {
  std::string name;
  tw_value input = 0;
  AxisOrder order;
  std::shared_ptr<const Operator> op;  // null if a later norm does this one's work
};

// Looks at a graph while it is lowered, so the views and the program grow between calls.
class NormFinder {
 public:
  NormFinder(const Graph& graph, const std::vector<tw_layout>& shapes,
             const std::vector<View>& views, const Program& program);

  // The group norm or the spelled-out norm whose result this node gives. Earlier nodes have their
  // views. Those that the norm replaces have no other readers, so their operations are left dead.
  std::optional<Norm> ending_at(const Node& node) const;

 private:
  class Match;

  const Graph& graph_;
  const std::vector<tw_layout>& shapes_;
  const std::vector<View>& views_;
  const Program& program_;
  std::vector<const Node*> writers_;  // of each value, or null
  std::vector<bool> is_output_;
};

// The views are in the norm's order. Any buffers between the parts are added to the program.
std::vector<Part> parts_of(const Norm& norm, const View& input, const View& output,
                           Program& program);

}  // namespace tw
