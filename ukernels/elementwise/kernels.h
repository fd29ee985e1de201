// Functions of one, two or three values, applied to lines of elements.
#pragma once

#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

inline constexpr size_t kMaxArity = 3;

struct ElementwiseInput {
  const void* data = nullptr;
  size_t stride = 0;       // in bytes, from one line to the next
  bool broadcast = false;  // whether a line is one value, which stands for all its elements
};

// No byte outside the lines is touched. The output may be one of the inputs, line for line. An
// element's bits depend only on its own inputs, and not on its place or its neighbours.
struct ElementwiseArgs {
  size_t lines, count;
  ElementwiseInput inputs[kMaxArity];
  void* out;
  size_t out_stride;
  float alpha = 0, beta = 0;  // as tw_function describes them
  Clamp clamp = kNoClamp;     // on the result, if the kernel clamps
};

struct ElementwiseKernel : KernelInfo {
  tw_function function;
  const char* function_name;  // TW_HARD_SWISH is "hard_swish"
  Type src, dst;              // of the inputs, and of the output
  size_t arity;
  bool clamps;
  float slots;  // the time for one vector in L1, in vector multiply-adds
  void (*run)(const ElementwiseArgs&);
};

// Lines of 8-bit values, under the same rules. A table reads only x.
struct ByteLines {
  size_t lines, count;
  const uint8_t *x, *y;
  size_t x_stride, y_stride;
  uint8_t* out;
  size_t out_stride;
};

// A sum or a product of two quantized values, in the steps of its result.
struct ByteFunction {
  // It stands for ((byte ^ flip) - zero_point) * scale, so a flip of 128 reads signed bytes.
  struct Operand {
    int flip, zero_point;
    float scale;
  };

  bool multiplies;
  Operand x, y;
  Clamp clamp;  // less the zero point
  float zero_point;
};

struct ByteKernel : KernelInfo {
  void (*look_up)(const ByteLines&, const uint8_t* table);
  void (*combine)(const ByteLines&, const ByteFunction&);
};

}  // namespace tw
