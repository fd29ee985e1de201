// The transpose operator. A graph turns it into a view, and uses it to copy one.
#pragma once

#include <vector>

#include "src/operators/operator.h"

namespace tw {

class Transpose final : public Operator {
 public:
  // Axis i of the output is axis permutation[i] of the input.
  explicit Transpose(std::vector<size_t> axes) : permutation(std::move(axes)) {}

  bool reads(const tw_layout&) const override { return true; }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  const std::vector<size_t> permutation;
};

}  // namespace tw
