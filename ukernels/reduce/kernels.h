// Reductions with a lane for each column.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

enum class Reduction : uint8_t { sum, max };

// For each line, dst[column] = clamp(scale * the reduction of src[row][column] over rows).
// Strides are in bytes.
struct ColumnArgs {
  size_t lines, rows, columns;
  const float* src;
  size_t row_stride, src_line_stride;
  float* dst;
  size_t dst_line_stride;
  float scale = 1;  // sums only
  Clamp clamp = kNoClamp;
};

struct ColumnKernel : KernelInfo {
  Reduction reduction;
  void (*run)(const ColumnArgs&);
};

}  // namespace tw
