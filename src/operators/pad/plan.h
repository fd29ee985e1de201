// Padding, once its amounts have been checked.
#pragma once

#include <memory>
#include <span>

#include "src/operators/plan.h"

namespace tw {

// What becomes of one axis: `kept` elements from `first` on, with others added on each side.
struct PadAmounts {
  size_t length() const { return before + kept + after; }

  size_t first = 0, kept = 1;
  size_t before = 0, after = 0;
};

// The low bytes of `value_bits` are the constant, in the tensors' type.
std::unique_ptr<Plan> plan_pad(const Tensors& tensors, std::span<const PadAmounts> amounts,
                               tw_pad_mode mode, uint64_t value_bits);

}  // namespace tw
