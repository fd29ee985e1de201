// Matrix products against packed weights.
//
// Packed weights are panels of `panel_columns` columns, one after another. A panel is a row-major
// matrix; the last one is narrowed to the fewest multiples of `column_step` that hold its columns.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

struct PackedView {
  const float* panels;  // the first panel to use
  size_t panel_rows;    // the height of a whole panel
  size_t first_row;     // where this product starts in each
};

inline constexpr size_t kMaxTileRows = 8;

// One tile of rows, across any number of columns. Each row of A is gathered from `taps` runs of
// `depth` floats, which is what makes a convolution a matrix product without copying its input.
// out = clamp(start + A * B + bias + residual), summed in that order.
struct IgemmArgs {
  size_t rows, columns, taps, depth;
  const float* const* a;  // [taps][kMaxTileRows]
  PackedView b;
  const float* start;            // optional; rows padded to whole vectors
  size_t start_stride;           // in floats
  const float* bias;             // optional; readable to a whole vector
  const float* const* residual;  // optional; [rows]
  float* const* out;             // [rows]
  Clamp clamp;
  // For each row of B that it uses, the kernel prefetches from `prefetch_offset` bytes past that
  // panel's first, advancing by `prefetch_step`. So the tiles that share B can share the fetching
  // of the next B.
  size_t prefetch_offset, prefetch_step;
};

struct IgemmKernel : KernelInfo {
  size_t max_rows, panel_columns, column_step;
  void (*run)(const IgemmArgs&);
};

// C = A * B, or C += A * B, for each of a batch of planes. Strides are in floats.
struct BatchGemmArgs {
  size_t planes, rows, columns, depth;  // columns are whole vectors
  // Products are summed in blocks of this many, which keeps rounding errors down.
  size_t sum_block;
  bool accumulate;
  const float* a;
  size_t a_row_stride, a_plane_stride;
  PackedView b;
  size_t b_plane_rows;  // from one plane's first row to the next one's, which is prefetched
  float* c;
  size_t c_row_stride, c_plane_stride;
};

struct BatchGemmKernel : KernelInfo {
  size_t max_rows, panel_columns;
  void (*run)(const BatchGemmArgs&);
};

}  // namespace tw
