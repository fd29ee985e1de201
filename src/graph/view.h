// A tensor's place in a buffer, with any strides. Reshapes, slices and transposes only change
// views.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "tilewright.h"

namespace tw {

// Axes from the outermost in memory to the innermost.
using AxisOrder = std::vector<size_t>;

AxisOrder row_major_order(size_t rank);
AxisOrder inverse(const AxisOrder& permutation);

// A stride of 0 repeats an element. A dimension of length 1 always has the stride that continues
// the next one, so that equal views compare equal.
struct View {
  View() = default;
  View(size_t buffer_index, const tw_layout& strided, size_t first_byte = 0);
  // Fills a buffer, with its axes in this order.
  static View dense(size_t buffer_index, const tw_layout& shape, const AxisOrder& order);

  bool operator==(const View& other) const;
  // Whether it stands for an operand at all.
  bool exists() const { return layout.type != TW_TYPE_NONE; }

  // Axis i of the result is axis permutation[i].
  View permuted(const AxisOrder& permutation) const;
  View sliced(size_t axis, size_t start, size_t length, size_t step = 1) const;
  View broadcast_to(std::span<const size_t> dims) const;
  // Null if no strides can give those dimensions.
  std::optional<View> reshaped(std::span<const size_t> dims) const;

  // Axes of length 1 come first.
  AxisOrder memory_order() const;
  // Whether its axes lie in this order, and the innermost is dense.
  bool is_in(const AxisOrder& order) const;

  size_t buffer = 0, offset = 0;
  tw_layout layout = {};
};

// An order in which to copy a view so that it can then take these dimensions. It moves the axes as
// little as that allows.
AxisOrder order_for_reshape(const View& view, std::span<const size_t> dims);

}  // namespace tw
