// Between a tensor's type and the one that arithmetic is done in. Each takes `count` elements for
// each iteration of two loops, whose strides are in bytes.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

// dst = src - zero. The destination is scratch memory, written in order and up to a vector past the
// end of each line.
struct WidenArgs {
  const void* src;
  void* dst;
  size_t count;
  Loop inner = {}, outer = {};
  int zero = 0;  // for codes
};

struct WidenKernel : KernelInfo {
  Type src, dst;
  void (*run)(const WidenArgs&);
};

// Halves are clamp(src + residual). Codes are round(clamp((src + bias) * scales)) + zero_point. The
// source, bias and scales are read in whole vectors.
struct NarrowArgs {
  const void* src;
  void* dst;
  size_t count;
  Loop inner = {}, outer = {};
  Clamp clamp = kNoClamp;
  const void* residual = nullptr;
  size_t residual_inner = 0, residual_outer = 0;
  const int32_t* bias = nullptr;  // only for integer sums
  const float* scales = nullptr;
  int zero_point = 0;
};

struct NarrowKernel : KernelInfo {
  Type src;
  bool makes_codes;  // of either sign; otherwise halves
  void (*run)(const NarrowArgs&);
};

}  // namespace tw
