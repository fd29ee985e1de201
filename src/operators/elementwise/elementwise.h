// The elementwise operator, and the plan that it shares with a graph's fused formulas.
#pragma once

#include <memory>

#include "src/operators/elementwise/expression.h"
#include "src/operators/operator.h"

namespace tw {

class Elementwise final : public Operator {
 public:
  explicit Elementwise(const tw_elementwise_desc& desc);

  size_t arity() const override { return arity_; }
  bool works_in_place() const override { return true; }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  const Expression& expression() const { return expression_; }
  // Whether it was asked for its output's type, so that a graph must not skip the rounding.
  bool rounds() const { return output_type_ != TW_TYPE_NONE; }

 private:
  tw_function function_;
  tw_type output_type_;
  size_t arity_;
  Expression expression_;
  std::vector<int32_t> zero_points_;  // of the inputs, if it is quantized
};

// An input has the output's length or 1 in each dimension, counted from the last. Its last
// dimension must be dense, and the others may have any strides.
std::unique_ptr<Plan> plan_expression(const Tensors& tensors, const Expression& expression);

// The same tensors in the fewest dimensions, for a plan that will not be part of a chain.
Tensors coalesce(const Tensors& tensors);

}  // namespace tw
