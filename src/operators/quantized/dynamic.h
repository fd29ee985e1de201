// Filters with 8-bit weights on tensors of f32, which quantize each input as it comes.
//
// That takes three steps: the ranges of some parts of the input, its quantization by the range of
// them all, and the product. A graph runs each on all threads, and shares the first two between
// filters. An operator on its own takes those two on one thread.
#pragma once

#include <memory>

#include "src/operators/quantized/weights.h"

namespace tw {

inline constexpr size_t kRanges = kRight;  // among the inputs of the last two steps

class DynamicFilter final : public Operator {
 public:
  // The filter takes the input as u8 and its ranges, or else as floats that were rounded to those
  // steps.
  DynamicFilter(std::shared_ptr<const Operator> filter, tw_type quantized)
      : product(std::move(filter)), quantized_type(quantized) {}

  static std::shared_ptr<const Operator> measuring();
  std::shared_ptr<const Operator> quantizing() const;

  bool takes_residual() const override { return true; }
  bool reads(const tw_layout& input) const override { return product->reads(input); }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    return product->infer(inputs);
  }
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  const std::shared_ptr<const Operator> product;
  const tw_type quantized_type;
};

std::unique_ptr<Plan> plan_dynamic_product(const ConvRequest& request,
                                           const IntegerWeights& weights);

}  // namespace tw
