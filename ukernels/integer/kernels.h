// Exact products of int8, and Winograd's F(4x4, 3x3) on integers. Sums wrap modulo 2^32, and
// strides are in bytes.
#pragma once

#include "ukernels/convert/kernels.h"
#include "ukernels/kernel.h"

namespace tw {

// C = A * B. A step along the depth takes two, four or eight values of each row of A. B is
// panels as in ukernels/gemm/kernels.h, with the values of one step together in each column.
struct IntegerGemmArgs {
  size_t rows, columns, steps;  // columns are whole vectors, unless there is a bias
  const void* a;
  size_t a_stride;
  const void* b;                 // the first row to use, of each of the panels,
  size_t b_first_step, b_steps;  // which are `b_steps` tall
  void* c;
  size_t c_stride;
  size_t b_ahead = 0;  // how far past each panel to prefetch as much again
  // A row of A is this many runs of `steps` each, as the rows of a window are.
  size_t runs = 1, run_stride = 0;
  // Only for weights of s8. With a bias, C is not sums but the bytes that the epilogue makes of
  // them. The bias and the scales are read in whole vectors.
  const int32_t* bias = nullptr;
  Epilogue epilogue = {};
  const int32_t* row_terms = nullptr;  // only for a paired kernel
};

// A paired kernel takes the first two of each three steps as (a0 + b1) * (a1 + b0), whose factors
// must fit in s16. That adds a term for each row and one for each column. One more step comes first
// in B, and holds the columns' terms, negated, as int32.
struct IntegerGemmKernel : KernelInfo {
  Type a, b;
  size_t step_values, max_rows, panel_columns;
  double step_slots;  // for a step of one vector of sums
  void (*run)(const IntegerGemmArgs&);
  // Null unless it is paired. It takes rows in whole vectors, and reads up to two past their ends.
  void (*find_row_terms)(const IntegerGemmArgs&, int32_t* terms);
};

// out = epilogue((sums + row_terms - zero_point * column_sums) * scale), where the epilogue has
// scales and a bias. The sums and the columns' arrays are read in whole vectors.
struct DequantizeArgs {
  const int32_t* sums;
  size_t rows, columns, sum_stride;        // in elements
  const int32_t *column_sums, *row_terms;  // the second is optional
  int zero_point;
  float scale;
  Epilogue epilogue;
  float* out;
  size_t out_stride;
  const float* residual;  // optional
  size_t residual_stride;
};

// What a product needs on either side, to quantize floats at run time.
struct DynamicKernel : KernelInfo {
  // The range holds 0. Its maximum becomes NaN, and stays that, once a value is not finite.
  void (*extend_range)(const float* x, size_t count, Clamp& range);
  // To u8, or to f32 as the real values of those.
  void (*quantize)(const float* x, void* out, size_t count, float scale, int zero_point, Type type);
  void (*dequantize)(const DequantizeArgs&);
};

// Bt d B for one 6x6 tile of int8 values, each less 128 if they are unsigned. Writes whole vectors
// of s16 to each of 36 planes.
struct IntegerInputKernel : KernelInfo {
  Type src;
  void (*run)(const void* src, size_t row_stride, size_t pixel_stride, size_t channels,
              int16_t* dst, size_t plane_stride);
};

// The weights' transform has these rows, for the points 0, 1, -1, 2, -2 and infinity. They are 24
// times the usual ones, but for the last, whose other 4 is in the output transform.
inline constexpr int kIntegerWeightMatrix[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                                   {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};

// At m A / 576 for one tile, in whole vectors, to 16 pixels `dst_stride` apart. The division loses
// six bits, so the exact results must lie within 2^25.
struct IntegerOutputKernel : KernelInfo {
  void (*run)(const int32_t* src, size_t plane_stride, size_t channels, int32_t* dst,
              size_t dst_stride, bool accumulate);
  // The same sums, narrowed on their way to at most 4 by 4 pixels. It ignores the source in the
  // arguments, and takes no wide bias.
  void (*requantize)(const int32_t* src, size_t plane_stride, const NarrowArgs&);
};

}  // namespace tw
