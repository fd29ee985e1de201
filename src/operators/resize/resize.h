// The operator that resizes images and volumes.
#pragma once

#include <array>
#include <optional>

#include "src/operators/operator.h"
#include "src/operators/resize/positions.h"

namespace tw {

class Resize final : public Operator {
 public:
  explicit Resize(const ResizeDesc& desc);

  std::optional<std::array<size_t, 2>> upsampling(const tw_layout& input) const override;

  bool runs_on_planes(const tw_layout& /*image*/) const override { return desc_.axes == 2; }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

 private:
  ResizeDesc desc_;
};

}  // namespace tw
