// Sums, minima and maxima, from which reductions and pooling are built. Strides are in bytes.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

enum class Reduction : uint8_t { sum, min, max };

// The last step: clamp(x * scale) for floats, or x / divisor if that is not 1, and clamp((x +
// offset) * scale + zero_point) if quantized. A kernel that keeps a narrow type only clamps.
struct Finish {
  float offset = 0, scale = 1, divisor = 1, zero_point = 0;
  Clamp clamp = kNoClamp;
};

// For each line and column, combines the values at src + each of the taps.
struct CombineArgs {
  const void* src;
  const size_t* taps;
  size_t tap_count;
  size_t lines, columns;
  size_t src_stride;
  void* dst;
  size_t dst_stride;
  const Finish* finish = nullptr;  // needed to quantize floats
  // One more value, laid out as dst. It may be dst if the columns are whole vectors.
  const void* start = nullptr;
  size_t ahead = 0;  // if not 0, how far past each tap to prefetch
};

struct CombineKernel : KernelInfo {
  Reduction reduction;
  Type src, dst;
  size_t width;  // columns in a vector; fewer than this are slow
  size_t max_taps;
  bool finishes;  // whether it takes `finish` and `start`
  void (*run)(const CombineArgs&);
};

// Pools windows three pixels wide, whose two or three rows are the taps. A line is an output pixel,
// and the input's are src_stride / stride apart. Takes no start and no divisor.
struct WindowKernel : KernelInfo {
  Reduction reduction;
  Type type;
  size_t width, stride, outputs;  // it needs a vector of columns, and this many lines
  void (*run)(const CombineArgs&);
};

// Reduces each row to a float. Writes whole vectors.
struct RowsArgs {
  const void* src;
  size_t rows, length, stride;
  float* dst;
  size_t ahead = 0;  // how far on to prefetch, along long rows
};

struct RowsKernel : KernelInfo {
  Reduction reduction;
  Type src;
  size_t max_length;  // past it, sums would lose accuracy
  void (*run)(const RowsArgs&);
};

// Running totals in doubles. All three work in whole vectors.
struct TotalsKernel : KernelInfo {
  Reduction reduction;
  void (*add)(const float* values, double* totals, size_t count);
  void (*merge)(const double* values, double* totals, size_t count);
  // values = (totals + added) * scale
  void (*round)(const double* totals, double added, double scale, float* values, size_t count);
};

// The first maximum, or NaN, of a window for each line and column, and its index.
struct ArgmaxArgs {
  struct Step {
    size_t count, stride;
    int32_t index;
  };

  const void* src;
  Step down, across;
  size_t lines, columns;
  size_t src_stride;
  void* dst;
  size_t dst_stride;
  Finish finish;
  int64_t first_index, line_index;  // of the first line's first tap, and from line to line
  enum class Index : uint8_t { s32, s64, own } index_type;
  void* indices;
  size_t indices_stride;
};

struct ArgmaxKernel : KernelInfo {
  Type type;
  void (*run)(const ArgmaxArgs&);
};

}  // namespace tw
