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

// What a paired product needs beside a plain one's arguments; src/operators/gemm/paired.h explains
// them. The first three start at the product's first column.
struct Pairing {
  const float* column_terms;
  const float* column_scales;
  const float* output_scales;  // those times the epilogue's; null before the depth's last block
  const float* depth_scales;   // in the order of a prepared row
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
  Pairing pairing;
};

struct IgemmKernel : KernelInfo {
  Type weights;
  size_t max_rows, panel_columns, column_step;
  void (*run)(const IgemmArgs&);
};

// Takes one tap, and one B for all tiles: a row-major matrix, with rows `panel_rows` apart.
struct AxpyKernel : IgemmKernel {};

// A prepared row is this header and then chunks of the depth. A chunk has three runs of
// kChunkTriples values, and triple t takes value t of each. The last chunk may have fewer, though
// an even number.
inline constexpr size_t kChunkTriples = 16, kChunkFloats = 3 * kChunkTriples;
struct alignas(kMaxVectorBytes) RowHeader {
  float scale;  // which takes its sums back to their true size
  float term;   // minus its own products in the pairs
  bool plain;   // whether the row could not be scaled, and is as it was given
};

struct PrepareArgs {
  const float* const* rows;
  size_t count, depth;
  size_t last_triples;  // in the last chunk
  const float* depth_scales;
  RowHeader* prepared;
  size_t prepared_stride;  // in bytes
};

// Takes one tap of prepared rows, from the start of a chunk, and one B for all tiles. B has three
// rows for each triple, and the epilogue has a bias.
struct PairedKernel : IgemmKernel {
  float triple_slots;  // for each vector of sums
  void (*prepare)(const PrepareArgs&);
};

}  // namespace tw
