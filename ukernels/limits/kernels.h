// Loops that run at the hardware's limits, which the profiler measures operators against.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

struct LimitKernel : KernelInfo {
  size_t round_multiply_adds;
  // Does round_multiply_adds of x * x in each round, and returns their sum.
  float (*multiply_add)(float x, size_t rounds);
  // Both take multiples of kStreamFloats. `read` returns the sum.
  float (*read)(const float* src, size_t count);
  void (*copy)(const float* src, float* dst, size_t count);
};

inline constexpr size_t kStreamFloats = 8 * kMaxLanes;

}  // namespace tw
