// Convolution with a lane for each output channel: depthwise, and groups narrower than a vector.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

// One row of taps sliding along one row of input. Output i takes tap t from column
// i * stride + t, for the kernel's own stride and taps.
struct DepthwiseRow {
  const float* x;         // column 0, which may lie in the padding
  size_t first_weight;    // in vectors, within a channel vector's weights
  uint32_t live_columns;  // a bit for each; the others are skipped, and not read
};

// Where a vector of output channels finds its inputs, when they are not the same channels.
struct LaneSources {
  size_t first_channel, channels;
  int32_t lanes[kMaxLanes];  // counted from first_channel
};

// A strip of outputs along a row: clamp(the sum over `rows` + bias + residual). Strides are bytes.
struct DepthwiseArgs {
  size_t outputs, channels;
  const DepthwiseRow* rows;
  size_t row_count;
  size_t x_stride;
  const LaneSources* sources;  // one for each vector of channels, if the kernel permutes
  const float* weights;        // [channel vector][weight_count][lanes]
  size_t weight_count;
  const float* bias;      // readable to a whole vector
  const float* residual;  // optional
  size_t residual_stride;
  float* out;
  size_t out_stride;
  Clamp clamp;
};

struct DepthwiseKernel : KernelInfo {
  size_t taps, stride, max_outputs;
  bool permutes;
  void (*run)(const DepthwiseArgs&);
};

}  // namespace tw
