// Winograd's transforms, one dimension at a time so that any two make a tile, and its products.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

enum class Transform : uint8_t { input, weights, output };

// What a pass does beside multiplying by its matrix.
enum class Role : uint8_t {
  // Scratch to scratch. Reads and writes whole vectors, so up to lanes - 1 floats past `channels`.
  plain,
  // A tensor to scratch. Points outside `live_points` are taken as zero, and not read. Writes whole
  // vectors. Returns the energy: the largest sum of squares over the points of any one channel of
  // any line, or NaN.
  load,
  // Scratch to a tensor, through the epilogue. Points outside `live_points` are
  // not written. Reads whole vectors of scratch.
  store,
};

// In bytes. The matrix applies across points, for each channel of each line of each block.
struct PassStrides {
  size_t point, line, block = 0;
  size_t vector = 0;  // of channels, in a plain pass; the others take them as adjacent
};

struct PassArgs {
  const void* src;
  PassStrides src_strides;
  void* dst;
  PassStrides dst_strides;
  size_t blocks, lines, channels;
  uint32_t live_points = ~0U;  // a bit for each
  Epilogue epilogue = {};
  const void* residual = nullptr;
  PassStrides residual_strides = {};
  size_t ahead = 0;  // how far past the tensors' elements to prefetch
};

inline constexpr size_t kMaxPoints = 10;

struct PassKernel : KernelInfo {
  Transform transform;
  Role role;
  Type type;      // of the tensor
  bool textbook;  // all Lagrange's denominators are in the input matrix
  size_t inputs, outputs;
  const float* matrix;  // [outputs][inputs]
  const float* points;  // zero if their count is even, then pairs p and -p, then infinity
  float amplification;  // of rounding errors, by the whole 1-D algorithm; 0 for the input transform
  float operations;     // arithmetic instructions for each vector of channels
  float (*run)(const PassArgs&);
};

// The weights' transform along one axis, at one pair of points: the taps are the coefficients of a
// polynomial, whose values at p and -p it writes. Each tap is a matrix of `rows` by whole vectors,
// and the results' rows are adjacent. Strides are in floats.
struct Evaluation {
  const float* taps;
  size_t tap_count, tap_stride, row_stride;

  float point;
  float *plus, *minus;
  size_t rows;
};

// Evaluations that are still to be done, in order.
struct Evaluations {
  Evaluation *next, *end;
};

inline constexpr size_t kMaxTaps = 7;

// Pieces of memory that products prefetch as they go, from one call to the next.
struct Stream {
  const void* const* next;  // a share of a piece for each plane
  size_t share_bytes;
};

// A product's sum runs over segments, and in each over the same depth. A block is some steps of one
// segment, from the start of a vector, or several whole segments.
struct SumBlock {
  size_t first_segment, segments, first_step, steps;
};

// One product of a batch, which leaves out the segments and the steps past its own.
struct Plane {
  size_t index;  // of its A and C
  size_t b_row;  // its rows then run over blocks, segments and steps, with none left out
  size_t segments, steps;
};

// A matrix for each plane. For the products here, each vector of its columns has all the rows, one
// after another, so that a register tile reads and writes memory in order. Strides are in floats.
struct PlaneStrides {
  size_t plane, vector, segment = 0;
  size_t row = 0;  // which those products take to be a vector
};

// C = A * B, or C += A * B, for each plane. Each block is summed apart, which keeps rounding errors
// down.
struct BatchGemmArgs {
  const Plane* planes;
  const SumBlock* blocks;
  size_t plane_count, block_count;
  size_t rows, columns;  // the columns are whole vectors, and at most a panel
  bool accumulate;
  const float* a;
  PlaneStrides a_strides;
  const float* b;
  size_t b_row_stride;
  float* c;
  PlaneStrides c_strides;

  // It prefetches the stream if there is one, and otherwise B, this many bytes ahead.
  Stream* stream = nullptr;
  size_t b_ahead = 0;
  // Optional: for each index of a plane, where to prefetch `hint_bytes` from, in place of the next
  // plane's A.
  const void* const* hints = nullptr;
  size_t hint_bytes = 0;
  // Optional, and as wide as the product. The tiles do what they can of these between their own
  // multiply-adds, where the loads and stores cost nothing.
  Evaluations* evaluations = nullptr;
};

struct BatchGemmKernel : KernelInfo {
  size_t max_sums, max_rows, panel_columns;
  size_t staged_columns;  // the width of the products that do evaluations as they go
  void (*run)(const BatchGemmArgs&);
  // Does all that are left, with the same results.
  void (*evaluate)(Evaluations&, size_t columns);
};

// The same product for all planes of a tile, straight from a vector of columns of 3x3 taps. The
// weights are transformed in registers for each register tile, so this is for very few rows.
struct TapGemmArgs {
  size_t rows, steps;
  bool accumulate;
  size_t height;        // the points of the other axis, at least 4
  const float* points;  // as a PassKernel lists them
  const float* a;
  PlaneStrides a_strides;
  const float* taps;
  size_t tap_stride, row_stride;  // in floats
  float* c;
  size_t c_plane_stride;
  float* spare;        // six vectors for each step
  const float* ahead;  // a vector for each step is prefetched from here, at each tap's offset
};

struct TapGemmKernel : KernelInfo {
  size_t points, max_rows;  // of the width
  void (*run)(const TapGemmArgs&);
};

// Pixels `stride` bytes apart, whose magnitudes the outlier guard looks at.
struct ScanArgs {
  const float* x;
  size_t stride, pixels, channels;
  const float* scales = nullptr;  // a finite factor for each channel, read in whole vectors
};

struct ScanKernel : KernelInfo {
  // A bit for each of at most 64 pixels: whether it has a magnitude above the bound, or a NaN.
  uint64_t (*exceeding)(const ScanArgs&, float bound);
  // The largest magnitude. It needs the scales.
  float (*largest)(const ScanArgs&);
};

}  // namespace tw
