// The mean of each row of an image, for a chain to take while the row is in cache.
#pragma once

#include "src/operators/operator.h"

namespace tw {

// f32 [N, H, W, C] -> [N, H, 1, C]. Its plan's regions are boxes of the input, in whole rows.
class RowMeans final : public Operator {
 public:
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;
};

}  // namespace tw
