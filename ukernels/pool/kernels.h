// Pooling of pixels that are smaller than a vector. Other pooling uses the kernels of reduce/.
#pragma once

#include "ukernels/reduce/kernels.h"

namespace tw {

// One dense row of output. Strides are in bytes, and counts in elements.
struct FlatPoolArgs {
  // These rows are combined into the line, after its padding. They hold at least a vector each.
  const void* src;
  size_t rows, row_stride, inputs;
  float* line;  // with its padding filled in, and a vector to spare
  size_t padding;
  // A step combines vectors of the line at each of these columns, and picks its outputs' lanes.
  size_t columns, column_stride;
  const int32_t* picks;
  size_t step_inputs, step_outputs;
  const float* scales;  // for each output of a sum, and a vector to spare
  Clamp clamp;
  void* dst;
  size_t outputs;
};

struct FlatPoolKernel : KernelInfo {
  Reduction reduction;
  Type type;
  void (*run)(const FlatPoolArgs&);
};

}  // namespace tw
