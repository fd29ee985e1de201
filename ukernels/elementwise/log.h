// The natural logarithm. x is m * 2^e with m near 1, so ln x is e ln 2 plus a polynomial in m - 1.
#pragma once

#include "ukernels/elementwise/exp.h"

namespace tw::TW_ISA {

// The mantissa is in [0.75, 1.5). Zero and +inf have a mantissa of 1 and an infinite exponent. For
// NaN and below zero, one of the two is NaN.
struct Decomposed {
  F32 mantissa, exponent;
};

#ifdef TW_HAS_EXPONENT_OPERATIONS

TW_INLINE Decomposed decompose(F32 x) {
  const F32 m = mantissa(x);
  return {.mantissa = m, .exponent = exponent(x) - exponent(m)};
}

#else

TW_INLINE Decomposed decompose_normal(F32 x) {
  const I32 exponent = I32(U32(x) - U32(splat(0.75F))) >> kMantissaBits;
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

#endif

// The polynomial is a minimax fit of (ln(1 + f) - f) / f^2 on [-0.25, 0.5], weighted for the
// relative error of the logarithm.
TW_INLINE F32 log(F32 x) {
  const Decomposed parts = decompose(x);
  const F32 f = parts.mantissa - 1;
  return fma(parts.exponent, splat(kLn2),
             fma(f * f,
                 polynomial(f, {-0.5000006F, 0.3333355F, -0.24993494F, 0.19977106F, -0.16822092F,
                                0.14983027F, -0.12069934F, 0.054172292F}),
                 f));
}

}  // namespace tw::TW_ISA
