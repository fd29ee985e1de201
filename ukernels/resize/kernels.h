// The rows of a resized image. Offsets and strides are in bytes.
//
// A pixel that fills a vector is handled alone, with its channels in the lanes. Smaller pixels are
// handled in steps: each loads a window of one vector from the row, and permutes its lanes into as
// many outputs as it holds the sources of.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

struct PickStep {
  uint32_t src, dst;
};

// A dense row's steps, in order. Each stores a whole vector, whose spare lanes the next overwrites.
struct PickSteps {
  const PickStep* steps;
  size_t count;
  const void* picks;    // for each step, a vector of lane numbers
  size_t window_bytes;  // less than a vector only if the whole source row is
};

// Nearest neighbours by steps. It writes `bytes`, and nothing past them.
struct PickKernel : KernelInfo {
  size_t unit, width;  // bytes in a lane and in a vector
  void (*run)(const void* src, const PickSteps& steps, void* dst, size_t bytes);
};

// Nearest neighbours by pixels: output pixel i is a copy of the one at src + sources[i].
struct PixelsArgs {
  const void* src;
  const size_t* sources;
  size_t pixels, pixel_bytes;
  void* dst;
  size_t dst_stride;
};

struct PixelsKernel : KernelInfo {
  void (*run)(const PixelsArgs&);
};

// Each value is first * (1 - weight) + second * weight, or just the first if the weight is 0. The
// second pixel is `next` bytes after the first, and is not read if the weight is 0.
struct AcrossArgs {
  const void* src;
  const size_t* sources;
  const float* weights;
  size_t pixels, channels, next;
  float* line;  // dense, with a vector to spare
};

// The same by steps. The two lists have the same outputs, and each step has a vector of weights.
struct AcrossStepsArgs {
  const void* src;
  PickSteps first, second;
  const float* weights;
  float* line;
};

// The same between two lines, with one weight. The lines have a vector to spare.
struct DownArgs {
  const float *first, *second;
  float weight;
  size_t pixels, channels;
  void* dst;
  size_t dst_stride;
};

struct BilinearKernel : KernelInfo {
  Type type;
  void (*across)(const AcrossArgs&);
  void (*across_steps)(const AcrossStepsArgs&);
  void (*down)(const DownArgs&);
};

}  // namespace tw
