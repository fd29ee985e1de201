// The type and shape of every value of a graph, from those of its inputs.
#pragma once

#include <span>
#include <vector>

#include "src/graph/graph.h"

namespace tw {

// Gives a dense layout for each value. A failure names its node or input.
std::vector<tw_layout> infer_shapes(const Graph& graph, std::span<const tw_layout> inputs);

// The first index that a slice takes of an axis this long.
size_t slice_start(const Slice& slice, size_t length);

}  // namespace tw
