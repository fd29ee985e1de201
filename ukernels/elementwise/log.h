// The natural logarithm. x is m * 2^e with m near 1, so ln x is e ln 2 plus a function of m - 1.
#pragma once

#include "ukernels/elementwise/exp.h"

namespace tw::TW_ISA {

// The mantissa is within a factor of sqrt 2 of 1. Zero and +inf have a mantissa of 1 and an
// infinite exponent. For NaN and below zero, the exponent is NaN.
struct Decomposed {
  F32 mantissa, exponent;
};

TW_INLINE Decomposed decompose_normal(F32 x) {
  constexpr float kLeastMantissa = 0.70710677F;
  const I32 exponent = I32(U32(x) - U32(splat(kLeastMantissa))) >> kMantissaBits;
  return {.mantissa = F32(U32(x) - (U32(exponent) << kMantissaBits)),
          .exponent = __builtin_convertvector(exponent, F32)};
}

TW_INLINE Decomposed decompose(F32 x) {
  // The sum wraps around, so that one signed comparison finds all but the positive normal numbers.
  constexpr int32_t kLeastNormal = 1 << kMantissaBits;
  if (!any(I32(U32(x) + kLeastNormal) < 2 * kLeastNormal)) [[likely]] {
    return decompose_normal(x);
  }
  const I32 tiny = x < 0x1p-126F;
  const Decomposed parts = decompose_normal(tiny ? x * 0x1p24F : x);
  const F32 exponent = tiny ? parts.exponent - 24 : parts.exponent;
  const F32 special = x == 0 ? splat(-kInfinity) : x < 0 ? splat(__builtin_nanf("")) : x;
  const I32 ordinary = (x > 0) & (x < kInfinity);
  return {.mantissa = ordinary ? parts.mantissa : splat(1),
          .exponent = ordinary ? exponent : special};
}

// The ratio is a minimax fit of ln(1 + f) / f for relative error, over the range of the mantissa.
// Its two short polynomials overlap in time, which one long one could not.
TW_INLINE F32 log(F32 x) {
  const Decomposed parts = decompose(x);
  const F32 f = parts.mantissa - 1;
  const F32 ratio = polynomial(f, {1, 0.99999994F, 0.18262744F}) /
                    polynomial(f, {1, 1.4999999F, 0.5992961F, 0.049648784F});
  return fma(f, ratio, parts.exponent * static_cast<float>(kLn2));
}

}  // namespace tw::TW_ISA
