// x^y as 2^(y log2 |x|), with the special cases of C's pow. The product can be as large as 150 and
// must still be right to 2^-24, so it and the logarithm are computed in doubles.
#pragma once

#include "ukernels/elementwise/log.h"

namespace tw::TW_ISA {

// v * 2^n, for a whole n from -252 to 254.
TW_INLINE F32 times_power_of_two(F32 v, F32 n) {
#ifdef TW_HAS_EXPONENT_OPERATIONS
  return scale(v, n);
#else
  // Each of the two factors is a normal number, though their product may not be.
  const U32 both = U32(n + (rounder(1) + 2 * kExponentBias)), first = both >> 1;
  return v * F32(first << kMantissaBits) * F32((both - first) << kMantissaBits);
#endif
}

// a^y, where a is not negative. It is NaN for 0^0, inf^0 and 1^inf.
TW_INLINE F32 power_of_magnitude(F32 a, F32 y) {
  using F64 = Vector<double, 2 * sizeof(F32)>;
  const Decomposed parts = decompose(a);

  // A minimax fit of log2(m) / s as a polynomial in s^2, for |s| <= 0.2.
  constexpr double kLog2[] = {2.885390081836089, 0.9617966217190363, 0.5770923468992444,
                              0.4112062773586047, 0.3483929585557307};
  const F64 m = __builtin_convertvector(parts.mantissa, F64);
  const F64 s = (m - 1) / (m + 1), u = s * s;
  const F64 series = (kLog2[0] + u * kLog2[1]) + u * u * (kLog2[2] + u * (kLog2[3] + u * kLog2[4]));
  const F64 z =
      __builtin_convertvector(y, F64) * (__builtin_convertvector(parts.exponent, F64) + s * series);

  // Beyond these bounds the result is 0 or infinite, whatever the remainder.
  const F32 n =
      round_to_even(at_most(at_least(__builtin_convertvector(z, F32), splat(-200)), splat(200)));
  const F32 r = at_most(
      at_least(__builtin_convertvector(z - __builtin_convertvector(n, F64), F32), splat(-1)),
      splat(1));
  // A minimax fit of 2^r for relative error, on |r| <= 0.5.
  return times_power_of_two(polynomial(r, {1, 0.6931472F, 0.24022648F, 0.055503596F, 0.009618506F,
                                           0.0013391025F, 0.00015326792F}),
                            n);
}

TW_INLINE F32 power(F32 x, F32 y) {
  const F32 a = abs(x), general = power_of_magnitude(a, y);
  const F32 magnitude = y == 0 ? splat(1) : a == 1 ? splat(1) : general;
  if (!any(I32(x) < 0)) return magnitude;

  // A negative base keeps its sign under an odd exponent. Under a fraction, a finite one gives NaN.
  const F32 half = y * 0.5F;
  const F32 if_whole = truncate(half) == half ? magnitude : with_sign_of(magnitude, x);
  const F32 if_fraction = (x < 0) & (a < kInfinity) ? splat(__builtin_nanf("")) : magnitude;
  return truncate(y) == y ? if_whole : if_fraction;
}

// Unlike sqrt, x^0.5 is +0 for -0, and +inf for -inf.
TW_INLINE F32 power_one_half(F32 x) { return x == -kInfinity ? splat(kInfinity) : sqrt(x + 0.0F); }

}  // namespace tw::TW_ISA
