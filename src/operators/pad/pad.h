// The operator that pads and crops a tensor.
#pragma once

#include "src/operators/operator.h"

namespace tw {

class Pad final : public Operator {
 public:
  explicit Pad(const tw_pad_desc& desc);

  size_t rank() const { return desc_.rank; }
  // A negative amount crops.
  std::span<const int64_t> before() const { return {desc_.before, desc_.rank}; }
  std::span<const int64_t> after() const { return {desc_.after, desc_.rank}; }
  tw_pad_mode mode() const { return desc_.mode; }
  double value() const { return desc_.value; }

  std::shared_ptr<const Operator> reordered(std::span<const size_t> order) const override;
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

 private:
  tw_pad_desc desc_;
};

}  // namespace tw
