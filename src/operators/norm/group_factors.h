// The second piece of a group norm: what to do to each channel, given the moments of the rows.
#pragma once

#include <memory>

#include "src/operators/elementwise/expression.h"
#include "src/operators/norm/normalization.h"
#include "src/operators/norm/row_moments.h"

namespace tw {

struct GroupParameters {
  size_t group_size() const { return channels / groups; }

  size_t channels, groups;
  Affine affine;
  float epsilon;
};

// The norm is (x - mean) * scale + bias. With the mean folded into the bias, a large one would
// cancel only after both terms had been rounded.
inline constexpr size_t kMeanFactor = 0, kScaleFactor = 1, kBiasFactor = 2, kFactorCount = 3;

// The third piece. Its inputs are x, and then the factors.
Expression apply_factors();

// Takes the output of RowMoments, and gives dense f32 [kFactorCount, N, channels]. Its plan's
// regions count images and channels.
class GroupFactors final : public Operator {
 public:
  GroupFactors(std::shared_ptr<const GroupParameters> parameters, const RowSegments& segments)
      : parameters_(std::move(parameters)), segments_(segments) {}

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

 private:
  std::shared_ptr<const GroupParameters> parameters_;
  RowSegments segments_;
};

}  // namespace tw
