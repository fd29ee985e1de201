// What reductions and pooling share: their kernels, and the step from raw results to outputs.
#pragma once

#include <cstddef>

#include "src/operators/conversion.h"
#include "src/runtime/memory.h"
#include "tilewright.h"
#include "ukernels/reduce/kernels.h"

namespace tw {

// Null if there is none.
const CombineKernel* find_combiner(Reduction reduction, Type src, Type dst, bool finishes = true);

// Lines of a few floats or bytes are cheaper in the narrowest vector that holds them.
const CombineKernel& narrowest(const CombineKernel& kernel, size_t columns);

// The type that unfinished results have.
constexpr Type working_type(Reduction reduction, Type type) {
  return reduction != Reduction::sum ? type : Type::f32;
}

// How far a narrow line may be read, and written with values that mean nothing; null if not at all.
struct Slack {
  const void *src_end, *dst_end;
};

void combine_narrow(const CombineKernel& kernel, CombineArgs args, Slack slack);

// Runs the kernel, on whole vectors wherever the slack allows.
inline void combine(const CombineKernel& kernel, const CombineArgs& args, Slack slack) {
  if (args.columns >= kernel.width) return kernel.run(args);
  combine_narrow(kernel, args, slack);
}

// An operator's clamp and quantization, checked.
struct OutputRule {
  OutputRule(const tw_clamp& bounds, const tw_quantization& from, const tw_quantization& to);

  // Refuses the types that these operators lack, and zero points outside the type.
  Type check(const tw_layout& layout) const;

  bool requantizes() const {
    return input.scale != output.scale || input.zero_point != output.zero_point;
  }

  Clamp clamp;
  tw_quantization input, output;
};

class Finisher {
 public:
  Finisher(const OutputRule& rule, Type type);

  // For a sum of `count` values, or a minimum or maximum if that is 1.
  Finish operator()(double count, double divisor) const;

  // The quantized value of real zero; 0 for floats.
  double zero() const { return input_zero_; }
  bool clamps() const { return clamps_; }

 private:
  double scale_ = 1, input_zero_ = 0;
  Finish base_;
  bool clamps_;
};

}  // namespace tw
