// An expression from 8-bit values to 8-bit values, without its floats.
//
// Whatever depends on just one such value, as a quantized SiLU does, is a table of 256 entries. The
// sum, difference or product of two, with their dequantization and its quantization, is one kernel.
// Both keep every rounding to 8 bits that the expression has, and give the same bits on every CPU.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "src/operators/elementwise/expression.h"
#include "src/operators/plan.h"

namespace tw {

class ByteFormula {
 public:
  // Nothing unless all the expression has those forms.
  static std::optional<ByteFormula> of(const Tensors& tensors, const Expression& expression);

  const char* kernel_name() const { return kernel_->name; }
  double vector_slots() const;
  // Each input and each step needs a register of lines * count bytes.
  size_t registers() const { return inputs_ + steps_.size(); }

  void evaluate(const ElementwiseInput* inputs, size_t lines, size_t count, void* output,
                size_t output_stride, uint8_t* registers) const;

 private:
  class Compiler;

  // Its operands are inputs, and then earlier steps.
  struct Step {
    size_t x, y;
    std::optional<ByteFunction> function;  // of both, or else the table of x
    std::array<uint8_t, 256> table;
  };

  const ByteKernel* kernel_ = nullptr;
  size_t inputs_ = 0;
  std::vector<Step> steps_;
};

}  // namespace tw
