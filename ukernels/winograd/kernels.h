// Winograd's transforms, one dimension at a time, so that any two make a tile.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

enum class Transform : uint8_t { input, weights, output };

// What a pass does beside multiplying by its matrix.
enum class Role : uint8_t {
  // Scratch to scratch. Reads and writes whole vectors, so up to lanes - 1 floats past `channels`.
  plain,
  // A tensor to scratch. Points outside `live_points` are taken as zero, and not read. Writes whole
  // vectors. Returns the energy: the largest sum of squares over the points of any one channel of
  // any line, or NaN.
  load,
  // Scratch to a tensor, through the epilogue. Points outside `live_points` are
  // not written. Reads whole vectors of scratch.
  store,
};

// In bytes. The matrix applies across points, for each channel of each line of each block.
struct PassStrides {
  size_t point, line, block = 0;
};

struct PassArgs {
  const void* src;
  PassStrides src_strides;
  void* dst;
  PassStrides dst_strides;
  size_t blocks, lines, channels;
  uint32_t live_points = ~0U;  // a bit for each
  Epilogue epilogue = {};
  const void* residual = nullptr;
  PassStrides residual_strides = {};
};

inline constexpr size_t kMaxPoints = 10;

struct PassKernel : KernelInfo {
  Transform transform;
  Role role;
  Type type;      // of the tensor
  bool textbook;  // Lagrange's denominators are in the input matrix, not the weights'
  size_t inputs, outputs;
  const float* matrix;  // [outputs][inputs]
  float amplification;  // of rounding errors, by the whole 1-D algorithm; 0 for the input transform
  float operations;     // arithmetic instructions for each vector of channels
  float (*run)(const PassArgs&);
};

// Pixels `stride` bytes apart, whose magnitudes the outlier guard looks at.
struct ScanArgs {
  const float* x;
  size_t stride, pixels, channels;
  const float* scales = nullptr;  // a finite factor for each channel, read in whole vectors
};

struct ScanKernel : KernelInfo {
  // A bit for each of at most 64 pixels: whether it has a magnitude above the bound, or a NaN.
  uint64_t (*exceeding)(const ScanArgs&, float bound);
  // The largest magnitude. It needs the scales.
  float (*largest)(const ScanArgs&);
};

}  // namespace tw
