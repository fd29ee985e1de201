// The reduce operator: its axes, and the shape of its output.
#pragma once

#include <vector>

#include "src/operators/operator.h"
#include "src/operators/reduce/combiner.h"

namespace tw {

class Reduce final : public Operator {
 public:
  explicit Reduce(const tw_reduce_desc& desc);
  // The same reduction over other axes, which it keeps.
  Reduce(const Reduce& like, std::vector<int32_t> axes);

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  bool averages_images() const override {
    return kind_ == TW_REDUCE_MEAN && keep_dims_ && axes_ == std::vector{1, 2};
  }

  // For each axis of an input of this rank.
  std::vector<bool> reduced_axes(size_t rank) const;
  tw_reduction kind() const { return kind_; }
  bool keeps_dims() const { return keep_dims_; }

 private:
  tw_reduction kind_;
  std::vector<int32_t> axes_;
  bool all_axes_, keep_dims_, mean_of_nothing_is_zero_;
  OutputRule rule_;
};

}  // namespace tw
