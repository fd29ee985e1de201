// x^y as 2^(y log2 |x|), with the special cases of C's pow. The product can be as large as 150 and
// must still be right to 2^-24, so the logarithm is carried as the sum of two floats.
#pragma once

#include "ukernels/elementwise/log.h"

namespace tw::TW_ISA {

// v * 2^n, for a whole n from -252 to 254.
TW_INLINE F32 times_power_of_two(F32 v, F32 n) {
#ifdef TW_HAS_SCALE
  return scale(v, n);
#else
  // Each of the two factors is a normal number, though their product may not be.
  const U32 both = U32(n + (rounder(1) + 2 * kExponentBias)), first = both >> 1;
  return v * F32(first << kMantissaBits) * F32((both - first) << kMantissaBits);
#endif
}

// a * b + c without rounding the product, on any ISA.
TW_INLINE F32 exact_fma(F32 a, F32 b, F32 c) {
  if (kHasFma) return fma(a, b, c);
  using F64 = Vector<double, 2 * sizeof(F32)>;
  return __builtin_convertvector(__builtin_convertvector(a, F64) * __builtin_convertvector(b, F64) +
                                     __builtin_convertvector(c, F64),
                                 F32);
}

// `low` is what rounding left out of `high`. It means nothing if that is not finite.
struct TwoFloats {
  F32 high, low;
};

// The logarithm of a mantissa m is 2 atanh(s), with s = (m - 1) / (m + 1). The series in s is odd
// and falls so fast that only its first term needs more than a float.
TW_INLINE TwoFloats precise_log2(F32 x) {
  constexpr double kSlope = 2 / kLn2;
  constexpr float kRoundedSlope = kSlope;
  const Decomposed parts = decompose(x);
  const F32 f = parts.mantissa - 1, s = f / (parts.mantissa + 1), square = s * s;

  // The residual of the division adds residual / (1 + s) to the natural logarithm.
  const F32 residual = exact_fma(-s, f, fnma(s, splat(2), f));
  const F32 correction = residual * static_cast<float>(1 / kLn2) * (1 - s + square);
  // A minimax fit of the further terms over s^3, in s^2, for the relative error of the whole.
  const F32 series = polynomial(square, {0.9617967F, 0.5770788F, 0.41192725F, 0.3364908F});
  const F32 rest = fma(s, fma(square, series, splat(kSlope - kRoundedSlope)), correction);

  const F32 first = fma(s, splat(kRoundedSlope), parts.exponent);
  const F32 first_error = exact_fma(s, splat(kRoundedSlope), parts.exponent - first);
  const F32 high = first + rest;
  return {.high = high, .low = first_error + (rest - (high - first))};
}

// a^y, where a is not negative. It is NaN for 0^0, inf^0 and 1^inf.
TW_INLINE F32 power_of_magnitude(F32 a, F32 y) {
  constexpr float kOutOfRange = 200;  // from here the result is 0 or infinite
  const TwoFloats logarithm = precise_log2(a);
  const F32 product = y * logarithm.high;
  const F32 n = round_to_even(at_most(at_least(product, splat(-kOutOfRange)), splat(kOutOfRange)));
  const F32 r = fma(y, logarithm.low, exact_fma(y, logarithm.high, -n));
  // A minimax fit of 2^r for relative error, on |r| <= 0.5.
  return times_power_of_two(polynomial(abs(product) > kOutOfRange ? F32{} : r,
                                       {1, 0.6931472F, 0.24022648F, 0.055503596F, 0.009618506F,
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
  const I32 finite_and_negative = (x < 0) & (a < kInfinity);
  const F32 if_fraction = finite_and_negative ? splat(__builtin_nanf("")) : magnitude;
  return truncate(y) == y ? if_whole : if_fraction;
}

// Within 1 ulp, and exact for a perfect square.
TW_INLINE F32 square_root(F32 x) {
#ifdef TW_HAS_FAST_SQRT
  return fast_sqrt(x);
#else
  return sqrt(x);
#endif
}

// Unlike a square root, x^0.5 is +0 for -0, and +inf for -inf.
TW_INLINE F32 power_one_half(F32 x) {
  return x == -kInfinity ? splat(kInfinity) : square_root(x + 0.0F);
}

}  // namespace tw::TW_ISA
