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
  int zero = 0;  // for int8
};

struct WidenKernel : KernelInfo {
  Type src, dst;
  void (*run)(const WidenArgs&);
};

// Applies the epilogue to sums in memory, which are read in whole vectors.
struct NarrowArgs {
  const void* src;
  void* dst;
  size_t count;
  Loop inner = {}, outer = {};
  Epilogue epilogue = {};          // for int8 its bias is unused, and only f32 sums may lack scales
  const void* residual = nullptr;  // only for f16
  size_t residual_inner = 0, residual_outer = 0;
  const int32_t* integer_bias = nullptr;  // only for int32 sums
  const int32_t* wide_bias = nullptr;     // optional; added after that, without wrapping
};

struct NarrowKernel : KernelInfo {
  Type src;
  bool quantizes;  // to int8 of either sign; otherwise it makes f16
  void (*run)(const NarrowArgs&);
};

}  // namespace tw
