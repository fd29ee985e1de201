// What the pooling algorithms work from.
#pragma once

#include <memory>

#include "src/operators/operator.h"
#include "src/operators/reduce/combiner.h"
#include "src/operators/window.h"

namespace tw {

struct PoolProblem {
  size_t batch() const { return tensors.input().dims[0]; }
  size_t channels() const { return tensors.input().dims[3]; }

  Tensors tensors;
  Axis h, w;
  Axis z;  // across the images, if they are the slices of one volume
  ImageStrides input, output;
  Type type;
  Reduction reduction;  // max, or sum for an average
  bool count_padding;
  OutputRule rule;
};

// Calls visit(outputs, taps) for each stretch of `columns` whose windows are clipped alike.
template <class Visit>
void for_each_stretch(const Axis& w, Range interior, Range columns, const Visit& visit) {
  for (size_t x = columns.begin, end = 0; x < columns.end; x = end) {
    const bool inner = interior.contains(x);
    end = inner ? std::min(interior.end, columns.end) : x + 1;
    visit(Range{x, end}, inner ? Range{0, w.kernel} : w.taps(x));
  }
}

// Null unless the pixels are dense and smaller than a vector, and a kernel takes their type.
std::unique_ptr<Plan> plan_flat(const PoolProblem& problem);
// Null if the two passes of plan_separable would be faster.
std::unique_ptr<Plan> plan_one_pass(const PoolProblem& problem);
std::unique_ptr<Plan> plan_separable(const PoolProblem& problem);

std::unique_ptr<Plan> plan_argmax(const PoolProblem& problem, tw_indices indices);

}  // namespace tw
