// The logistic sigmoid, and the functions that are a sigmoid in another form. Each is one
// exponential and one division. Dividing last keeps small results relatively accurate.
#pragma once

#include "ukernels/elementwise/exp.h"

namespace tw::TW_ISA {

// 1 + e^-x, for x from -kExpOverflow up, where it is infinite.
TW_INLINE F32 sigmoid_denominator(F32 x) {
  constexpr float kSaturated = 20;  // from here, the sum rounds to 1
  const ExpFactors factors = exp_factors(at_most(x, splat(kSaturated)), -1);
  return fma(factors.power, factors.rest, splat(1));
}

TW_INLINE F32 sigmoid(F32 x) { return 1 / sigmoid_denominator(at_least(x, splat(-kExpOverflow))); }

// The numerator is bounded too, so that -inf gives 0.
TW_INLINE F32 silu(F32 x) {
  x = at_least(x, splat(-kExpOverflow));
  return x / sigmoid_denominator(x);
}

// x / 2 * (1 + tanh(u)) is x * sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
TW_INLINE F32 gelu_tanh(F32 x) {
  constexpr double kLinear = 2 * 0.7978845608028654, kCubic = 0.044715 * kLinear;
  constexpr float kLowest = -10.0609F;  // where 2u is within 0.005 of -kExpOverflow
  x = at_least(x, splat(kLowest));
  return x / sigmoid_denominator(x * fma(x * x, splat(kCubic), splat(kLinear)));
}

// tanh |x| is m / (2 - m), with m = 1 - e^(-2 |x|).
TW_INLINE F32 tanh(F32 x) {
  constexpr float kSaturated = 10;  // from here, m rounds to 1
  const F32 m = one_minus_exp(at_most(abs(x), splat(kSaturated)), -2);
  return with_sign_of(m / (2 - m), x);
}

}  // namespace tw::TW_ISA
