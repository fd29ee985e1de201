// A reduction over any axes, as passes of a few kernels over cache-sized tiles.
#pragma once

#include <memory>

#include "src/operators/operator.h"
#include "src/operators/reduce/combiner.h"

namespace tw {

// `kept` is the output as a tensor of the input's rank: each reduced axis has length 1.
std::unique_ptr<Plan> plan_reduction(const Tensors& tensors, const tw_layout& kept,
                                     tw_reduction kind, const OutputRule& rule);

// Null unless the problem is a sum or mean of a few floats.
std::unique_ptr<Plan> plan_tiny_sum(const Tensors& tensors, const tw_layout& kept,
                                    tw_reduction kind);

}  // namespace tw
