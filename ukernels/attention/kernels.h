// The softmax of attention, taken a block of keys at a time.
//
// Each query keeps the largest score that it has seen, the sum of exp(score - largest), and the sum
// of the values times those weights. A block with a larger score scales both sums down.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

enum class MaskUse : uint8_t {
  add,
  keep,  // where it is 0, a score becomes `masked_score`
  drop,  // where it is not
};

// One query's state, and its part of a block.
struct SoftmaxRow {
  float largest = -kInfinity, sum = 0;
  size_t live = 0;              // the keys from this one on get no weight
  const float* mask = nullptr;  // optional; a value for each live key
};

// Turns scores into weights. Rows of both arrays are whole vectors, and their strides count floats.
struct RunningSoftmaxArgs {
  SoftmaxRow* rows;
  size_t count, keys;
  float* scores;
  size_t score_stride;
  float* outputs;  // null in the first block
  size_t output_stride;
  float scale;
  MaskUse mask_use;
  float masked_score;
};

inline constexpr size_t kMaxSoftmaxRows = 24;

struct RunningSoftmaxKernel : KernelInfo {
  void (*run)(const RunningSoftmaxArgs&);
  // out = sums * factor, in f32 or f16. The sums are read in whole vectors.
  void (*finish)(const float* sums, size_t count, float factor, void* out, Type type);
};

}  // namespace tw
