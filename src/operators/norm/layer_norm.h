// Layer norm and RMS norm. Over just the last axis, its plan computes boxes and can be chained.
#pragma once

#include <memory>

#include "src/operators/norm/normalization.h"

namespace tw {

class LayerNorm final : public Normalization, public std::enable_shared_from_this<LayerNorm> {
 public:
  LayerNorm(size_t axis_count, Affine affine, float epsilon, bool rms);

  std::shared_ptr<const Operator> reordered(std::span<const size_t> order) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  size_t axis_count() const { return axis_count_; }

 private:
  void check_shape(const tw_layout& input) const override;

  size_t axis_count_;
  Affine affine_;
  float epsilon_;
  bool rms_;
};

}  // namespace tw
