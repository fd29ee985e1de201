// Powers of two that give the columns of a matrix of weights, and the steps of its depth, like
// sizes.
#pragma once

#include <optional>
#include <vector>

#include "src/operators/gemm/panels.h"

namespace tw {

float nearest_power_of_two(float value);

struct Balance {
  // Null if a weight is not finite, or so large that a row's scale times a column's might overflow.
  // Rows that are a multiple of `steps` apart share their scale.
  static std::optional<Balance> of(const Panels& plain, size_t steps);

  std::vector<float> largest;  // near each column's largest weight, or 0; padded
  std::vector<float> sizes;    // each column's root mean square, over that
  std::vector<float> by_step;  // the size of each step's weights, once the columns' are equal
};

// The root mean square of each column, with each weight divided by both of its scales.
std::vector<float> column_sizes(const Panels& plain, const std::vector<float>& by_column,
                                const std::vector<float>& by_step);

}  // namespace tw
