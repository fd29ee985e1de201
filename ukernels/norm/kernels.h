// Softmax, layer norm, and the moments that group norm is made from.
//
// A line is the set of elements that are normalised together. A kernel works "along" lines whose
// elements are adjacent, and "across" lines that are adjacent to each other. No byte outside the
// lines is touched, and a line's bits do not depend on the other lines of its call.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

// The output may be the input.
struct Lines {
  const void* src;
  void* dst;
  Loop lines, elements;
};

struct SoftmaxKernel : KernelInfo {
  Type type;
  bool log;
  void (*along)(const Lines&);
  void (*across)(const Lines&);
};

// The arrays have a value for each element of a line, and are read in whole vectors. Both are null,
// or neither is.
struct LayerNormArgs {
  Lines lines;
  const float *scale, *bias;
  float epsilon;
  bool rms;
};

struct LayerNormKernel : KernelInfo {
  Type type;
  void (*run)(const LayerNormArgs&);
};

// The moments of some lines are three arrays, with a float for each line. The mean is the sum of
// the first two, since one float would lose the low bits of a mean that has a large offset. The
// third is the sum of the squared deviations from the mean.
inline constexpr size_t kRoughMean = 0, kMeanCorrection = 1, kSquares = 2, kMomentCount = 3;

// Strides are in bytes.
struct MomentsArgs {
  const void* src;
  size_t lines, line_stride, length, element_stride;
  float* moments;
  size_t moment_stride;  // from one of the three arrays to the next
};

struct MomentsKernel : KernelInfo {
  Type type;
  void (*along)(const MomentsArgs&);
  void (*across)(const MomentsArgs&);
};

// Adds the moments of lines of `length` elements to running sums of x - origin, and of its square.
// The sums are read and written in whole vectors.
struct MergeMomentsArgs {
  const float *moments, *origins;
  size_t moment_stride, lines, length;
  double *sums, *squares;
};

struct MergeMomentsKernel : KernelInfo {
  void (*run)(const MergeMomentsArgs&);
};

}  // namespace tw
