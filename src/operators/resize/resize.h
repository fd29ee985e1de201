// The operator that resizes NHWC images.
#pragma once

#include <array>
#include <optional>

#include "src/operators/operator.h"

namespace tw {

class Resize final : public Operator {
 public:
  explicit Resize(const tw_resize_desc& desc);

  // The factors of the height and the width, if for this input it is a nearest upsampling in which
  // output x reads input x / factor. A factor may be 1. The input is one that `infer` accepts.
  std::optional<std::array<size_t, 2>> whole_factors(const tw_layout& input) const;

  bool runs_on_planes(size_t /*channels*/) const override { return true; }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

 private:
  tw_resize_desc desc_;
};

}  // namespace tw
