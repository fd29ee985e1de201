// Matrix products against packed weights.
//
// Packed weights are panels of `panel_columns` columns, one after another. A panel is a row-major
// matrix; the last one is narrowed to the fewest multiples of `column_step` that hold its columns.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

struct PackedView {
  const void* panels;  // the first panel to use
  size_t panel_rows;   // the height of a whole panel
  size_t first_row;    // where this product starts in each
};

// Two streams that a kernel prefetches, each advancing by its step for every row of a panel that
// the kernel uses. Sizes are bytes. They should stay inside their buffers: a prefetch from an
// absent page walks the page tables every time.
struct Prefetch {
  size_t b_offset, b_step;  // starts afresh for each panel, this far past its first row
  const float* a;           // runs on across the panels
  size_t a_step;            // in sixteenths of a byte
};

// Further tiles, in which the pointers of each kind lie this many elements past the last tile's.
// `start` does not move. The output that would follow the last tile is prefetched.
struct Repeat {
  size_t tiles = 1;
  size_t a = 0, b = 0, channel = 0, residual = 0, out = 0;
};

inline constexpr size_t kMaxTileRows = 8;

// What a prepared product needs beside a plain one's arguments; src/operators/gemm/prepared.h
// explains them. The first three start at the product's first column.
struct PreparedColumns {
  const uint32_t* terms;  // of the sums' type
  const float* scales;
  const float* output_scales;  // those times the epilogue's; null before the depth's last block
  const float* depth_scales;
};

// One tile of rows, across any number of columns. Each row of A is gathered from `taps` runs of
// `depth` floats, which is what makes a convolution a matrix product without copying its input.
// out = epilogue(A * B + start).
struct IgemmArgs {
  size_t rows, columns, taps, depth;
  const float* const* a;  // [taps][kMaxTileRows]
  PackedView b;
  const float* start;            // optional; rows padded to whole vectors
  size_t start_stride;           // in floats
  const float* const* residual;  // optional; [rows]
  float* const* out;             // [rows]
  Epilogue epilogue;
  Prefetch prefetch;
  Repeat repeat;
  PreparedColumns prepared;
};

struct IgemmKernel : KernelInfo {
  Type weights;
  size_t max_rows, panel_columns, column_step;
  void (*run)(const IgemmArgs&);
};

// Takes one tap, and one B for all tiles: a row-major matrix, with rows `panel_rows` apart.
struct AxpyKernel : IgemmKernel {};

// A prepared row is this header and then its values, in words of one f32 or two int16, with zeros
// up to a whole group. A group has two triples: words 0 and 1 are a pair and 4 its plain step, and
// so are 2, 3 and 5.
inline constexpr size_t kGroupWords = 6;
struct alignas(kMaxVectorBytes) RowHeader {
  float scale;    // which takes its sums back to their true size
  uint32_t term;  // minus its own products in the pairs, in the sums' type
  bool plain;     // whether the row could not be scaled, and is f32 as it was given
};

// Rows and columns of int16 have at most this 2-norm before rounding, so that no sum can overflow,
// and at most this value, so that two can be added.
inline constexpr float kInt16Norm = 46'000, kInt16Largest = 16'380;

struct PrepareArgs {
  const float* const* rows;
  size_t count, depth;        // at most kMaxTileRows, of this many values
  size_t words;               // in whole groups
  const float* depth_scales;  // padded to whole vectors of words
  RowHeader* prepared;
  size_t prepared_stride;  // in bytes
  size_t ahead = 0;        // the bytes from each row to one that will be prepared next
};

// Takes one tap of prepared rows, from the start of a group, and one B for all tiles. Its depth
// counts words, as B's rows do, and the epilogue has a bias.
struct PreparedKernel : IgemmKernel {
  size_t word_values;
  bool paired;
  float triple_slots;  // for each vector of sums
  void (*prepare)(const PrepareArgs&);
};

}  // namespace tw
