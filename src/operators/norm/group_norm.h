// Group norm and instance norm, which are made of three pieces:
//   1. RowMoments reads x once, and gives the moments of each channel in each row.
//   2. GroupFactors merges those, and gives three factors for each channel of each image.
//   3. An elementwise expression applies the factors to x.
// A graph has a step for each, so the third fuses with whatever follows it.
#pragma once

#include <memory>

#include "src/operators/norm/group_factors.h"

namespace tw {

class GroupNorm final : public Normalization {
 public:
  GroupNorm(std::shared_ptr<const GroupParameters> parameters, bool channels_first);

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  const std::shared_ptr<const GroupParameters>& parameters() const { return parameters_; }
  size_t channel_axis(size_t rank) const { return channels_first_ ? 1 : rank - 1; }

 private:
  void check_shape(const tw_layout& input) const override;

  std::shared_ptr<const GroupParameters> parameters_;
  bool channels_first_;
};

// The pieces for one input, which is row-major and not empty.
struct GroupNormPieces {
  GroupNormPieces(const GroupNorm& norm, const tw_layout& input);

  tw_layout pixels;  // the input, as RowMoments takes it
  std::shared_ptr<const Operator> row_moments, group_factors;
  tw_layout moments, factors;  // their outputs
  tw_layout factor;            // one of the factors, which broadcasts to the input
};

}  // namespace tw
