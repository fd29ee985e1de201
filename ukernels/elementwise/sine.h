// Sine and cosine. Subtracting n pi from x leaves a remainder r within about pi / 2 of zero, and
// the result is sin r or its negative. n is whole for the sine, and halfway between for the cosine.
// Arguments so large that this would need more bits of pi go to the C library, lane by lane.
#pragma once

#include "ukernels/elementwise/polynomial.h"

namespace tw::TW_ISA {

inline constexpr double kPi = 3.141592653589793;
inline constexpr float kLargestReducedAngle = kHasFma ? 0x1p18F : 0x1p15F;

// x - n pi. Without FMA, the leading parts of pi are short, so that their products are exact.
TW_INLINE F32 angle_remainder(F32 x, F32 n) {
  if (kHasFma) {
    constexpr float kFirst = kPi;
    return fnma(n, splat(kPi - kFirst), fnma(n, splat(kFirst), x));
  }
  constexpr float kFirst = 0x1.92p1F, kSecond = 0x1.fbp-11F;
  return x - n * kFirst - n * kSecond - n * static_cast<float>(kPi - kFirst - kSecond);
}

// sin r, negated where the lowest bit of `parity` is set. The polynomial is a minimax fit of
// (sin r - r) / r^3 in r^2 for |r| <= 1.6, weighted for the relative error of the sine.
TW_INLINE F32 signed_sine(F32 r, F32 parity) {
  const F32 square = r * r, signed_r = F32(U32(r) ^ U32(parity) << 31);
  const F32 sine = fma(
      signed_r * square,
      polynomial(square, {-0.16666658F, 0.00833303F, -0.00019806842F, 2.5994661e-06F}), signed_r);
  return at_most(at_least(sine, splat(-1)), splat(1));
}

// Only the lanes that need it are replaced, so that no result depends on its neighbours.
TW_APART F32 replace_large_angles(F32 y, F32 x, bool cosine) {
  for (size_t i = 0; i < kLanes; ++i) {
    if (__builtin_fabsf(x[i]) > kLargestReducedAngle) {
      y[i] = cosine ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
    }
  }
  return y;
}

TW_INLINE F32 sin(F32 x) {
  const F32 rounded = fma(x, splat(1 / kPi), splat(rounder(1)));
  const F32 y = signed_sine(angle_remainder(x, rounded - rounder(1)), rounded);
  if (!any_exceeds(x, splat(kLargestReducedAngle))) [[likely]] {
    return y;
  }
  return replace_large_angles(y, x, false);
}

TW_INLINE F32 cos(F32 x) {
  const F32 rounded = fma(x, splat(1 / kPi), splat(0.5F)) + rounder(1);
  const F32 y = signed_sine(angle_remainder(x, rounded - rounder(1) - 0.5F), rounded);
  if (!any_exceeds(x, splat(kLargestReducedAngle))) [[likely]] {
    return y;
  }
  return replace_large_angles(y, x, true);
}

}  // namespace tw::TW_ISA
