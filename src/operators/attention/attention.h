// Attention: softmax(scale * query * key^T + mask) * value, for each head.
#pragma once

#include <array>
#include <memory>

#include "src/operators/operator.h"
#include "src/operators/tensor.h"
#include "ukernels/attention/kernels.h"

namespace tw {

inline constexpr size_t kQuery = kInput, kKey = kRight, kValue = 2, kMask = 3;

// Which queries get zeros, where a plain softmax would give them NaN.
enum class Zeroed : uint8_t { none, without_keys, any };

struct AttentionRules {
  size_t heads = 0, key_heads = 0;  // if they are joined in the last dimension
  float scale = 0;
  tw_causality causality = TW_NOT_CAUSAL;
  Zeroed zeroed = Zeroed::without_keys;
  std::optional<MaskUse> mask_use = std::nullopt;  // by default it follows the mask's type
  float masked_score = -kInfinity;
};

// A tensor as a matrix for each head. A dimension of length 1 has a stride of 0.
struct Heads {
  // With `joined` heads, those share its last dimension.
  Heads(const tw_layout& layout, const char* name, size_t joined);

  Type type;
  std::array<Dimension, TW_MAX_RANK> batch;  // innermost first
  Dimension heads, rows, columns;
};

class Attention final : public Operator {
 public:
  explicit Attention(const AttentionRules& given) : rules(given) {}

  size_t arity() const override { return kMask; }
  size_t optional_inputs() const override { return 1; }
  bool reads(const tw_layout& input) const override;
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  // The key and the value may also be dense along their rows.
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;

  const AttentionRules rules;
};

}  // namespace tw
