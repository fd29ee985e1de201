// Convolution with a lane for each output channel: depthwise, and groups narrower than a vector.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

inline constexpr size_t kMaxStripColumns = 20;

// One row of taps sliding along one row of input. Output i takes tap t from column
// i * stride + t, for the kernel's own stride and taps.
struct DepthwiseRow {
  size_t first_weight;  // in vectors, within a channel vector's weights
  const void* ahead;    // optional: prefetched in order, at the rate that a dense row is read
  // Channel 0 of each column under a strip of max_outputs. Those past a shorter one may be read
  // too.
  const void* columns[kMaxStripColumns];
};

// A vector of output channels, and the inputs that it loads.
struct ChannelVector {
  size_t first_output, outputs;  // it stores this many lanes
  size_t first_input;
  int32_t lanes[kMaxLanes];  // each lane's input, counted from first_input, if the kernel permutes
};

// Strips of outputs along a row: the epilogue of the sum over `rows`. It always has a bias,
// and for int8 no residual. Strides are in bytes.
struct DepthwiseArgs {
  size_t outputs;               // in each strip
  size_t strips, strip_stride;  // each reads this far past the columns of the one before
  const DepthwiseRow* rows;
  size_t row_count;
  const ChannelVector* vectors;
  size_t vector_count;
  // The channels that may be loaded from first_input, and from first_output of the residual. Masked
  // loads are slow on some CPUs, so vectors should overlap if that makes both a whole vector.
  // Types other than f32 need that, except in the kernels of one tap.
  size_t input_lanes, residual_lanes;
  const float* weights;  // [vector][weight_count][lane]
  size_t weight_count;
  const void* residual;  // optional
  size_t residual_stride;
  void* out;
  size_t out_stride;
  Epilogue epilogue;
  float input_zero = 0;
};

struct DepthwiseKernel : KernelInfo {
  Type type;
  size_t taps, stride, max_outputs;
  bool permutes;
  void (*run)(const DepthwiseArgs&);
};

// Two adjacent rows of a 3x3 depthwise convolution, with at least a vector of channels.
// The fields are those of DepthwiseArgs.
struct SlideArgs {
  struct Row {
    const void* x;  // the first live column
    size_t stride;  // 0 serves a row of zeros
  };

  size_t outputs, output_rows;
  Row rows[5];                      // 3 + stride
  size_t first_live, live_columns;  // the others are padding
  const void* ahead[4];  // 2 * stride, prefetched in order at the rate that a dense row is read
  const ChannelVector* vectors;
  size_t vector_count;
  const float* weights;
  const void* residual;
  size_t residual_stride, residual_row_stride;
  void* out;
  size_t out_stride, out_row_stride;
  Epilogue epilogue;
  float input_zero = 0;
};

struct SlideKernel : KernelInfo {
  Type type;
  size_t stride;
  void (*run)(const SlideArgs&);
};

}  // namespace tw
