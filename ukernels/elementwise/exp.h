// The exponential function, and the parts of it that other functions are made from.
//
// e^x is 2^n * e^r, where n is x / ln 2 rounded to a multiple of 1 / kLookupSize, and the remainder
// r is x - n ln 2. The whole part of n goes into a float's exponent, its fraction picks from a
// table of powers of two, and a polynomial gives e^r. The larger the table, the smaller r and the
// shorter the polynomial.
//
// Several functions take a constant `rate`, and work on e^(rate * x) at no extra cost.
#pragma once

#include "ukernels/elementwise/polynomial.h"

namespace tw::TW_ISA {

inline constexpr double kLn2 = 0.6931471805599453;
inline constexpr int kMantissaBits = 23, kExponentBias = 127;

// Minimax fits of e^r for relative error, on |r| <= ln 2 / (2 * kLookupSize).
TW_INLINE F32 exp_of_remainder(F32 r, double rate, double factor = 1) {
  if (kLookupSize == 32) return polynomial(r, {1, 1.0000147F, 0.49999976F}, rate, factor);
  if (kLookupSize == 8) return polynomial(r, {1, 1, 0.50006473F, 0.16666861F}, rate, factor);
  return polynomial(r, {1, 0.9999997F, 0.49999142F, 0.16667648F, 0.041898955F, 0.008289957F}, rate,
                    factor);
}

// 2^(i / 32).
alignas(64) static constexpr float kFractionalPowers[32] = {
    1,          1.0218972F, 1.0442737F, 1.0671405F, 1.0905077F, 1.1143868F, 1.1387886F, 1.1637249F,
    1.1892071F, 1.2152474F, 1.2418578F, 1.269051F,  1.2968396F, 1.3252367F, 1.3542556F, 1.38391F,
    1.4142135F, 1.4451808F, 1.4768262F, 1.5091645F, 1.5422108F, 1.5759809F, 1.6104903F, 1.6457555F,
    1.6817929F, 1.7186193F, 1.7562522F, 1.7947091F, 1.8340081F, 1.8741677F, 1.9152066F, 1.9571441F};

// n, and the sum with a rounder that it came from. The low bits of that sum hold n plus the bias of
// an exponent, in fixed point.
struct ExpSteps {
  F32 n, rounded;
};

TW_INLINE ExpSteps exp_steps(F32 x, double rate, int bias = kExponentBias) {
  const F32 offset = splat(rounder(kLookupSize) + static_cast<float>(bias));
  const F32 rounded =
      rate == kLn2 ? x + offset : fma(x, splat(static_cast<float>(rate / kLn2)), offset);
  return {.n = rounded - offset, .rounded = rounded};
}

// r / rate. The first part of ln 2 is short, so that its product with n is exact even without FMA.
TW_INLINE F32 precise_exp_remainder(F32 x, F32 n, double rate) {
  constexpr double kShortLn2 = 0x1.63p-1;
  const F32 most = fnma(n, splat(static_cast<float>(kShortLn2 / rate)), x);
  return fnma(n, splat(static_cast<float>((kLn2 - kShortLn2) / rate)), most);
}

// The same in one step where possible, which adds a relative error of 2e-9 * |n| to the result.
TW_INLINE F32 exp_remainder(F32 x, F32 n, double rate) {
  if (rate == kLn2) return x - n;
  if (!kHasFma) return precise_exp_remainder(x, n, rate);
  return fnma(n, splat(static_cast<float>(kLn2 / rate)), x);
}

// 2^n, for n from -126 to 128, which gives infinity.
TW_INLINE F32 power_of_two(ExpSteps steps) {
#ifdef TW_HAS_SCALE
  return scale(lookup(kFractionalPowers, I32(steps.rounded)), steps.n);
#else
  // The shift puts the whole part of n in the exponent, and its fraction f in the mantissa, which
  // then reads as 1 + f. The table holds the difference in bits from there to 2^f.
  struct Corrections {
    float bits[kLookupSize];
  };
  static constexpr Corrections kCorrections = []() consteval {
    Corrections corrections{};
    for (size_t i = 0; i < kLookupSize; ++i) {
      const float exact = kFractionalPowers[i * 32 / kLookupSize];
      const float linear = 1 + static_cast<float>(i) / kLookupSize;
      corrections.bits[i] = __builtin_bit_cast(
          float, __builtin_bit_cast(int32_t, linear) - __builtin_bit_cast(int32_t, exact));
    }
    return corrections;
  }
  ();
  const U32 linear = U32(steps.rounded) << (kMantissaBits - __builtin_ctz(kLookupSize));
  return F32(linear - U32(lookup(kCorrections.bits, I32(steps.rounded))));
#endif
}

// e^(rate * x) is power * rest. They are kept apart so that a caller can fuse their product.
struct ExpFactors {
  F32 power, rest;
};

// rate * x must lie between -87 and kExpOverflow, where the power is infinite, or be NaN.
inline constexpr float kExpOverflow = 128 * kLn2;
TW_INLINE ExpFactors exp_factors(F32 x, double rate) {
  const ExpSteps steps = exp_steps(x, rate);
  return {.power = power_of_two(steps),
          .rest = exp_of_remainder(exp_remainder(x, steps.n, rate), rate)};
}

// e^x for any x. The error is relative down to results of 2^-125, and the result for -inf is 0.
TW_INLINE F32 exp(F32 x) {
#ifdef TW_HAS_SCALE
  x = at_most(at_least(x, splat(-105)), splat(kExpOverflow));
  const ExpSteps steps = exp_steps(x, 1);
  const F32 rest = exp_of_remainder(precise_exp_remainder(x, steps.n, 1), 1);
  return scale(lookup(kFractionalPowers, I32(steps.rounded)) * rest, steps.n);
#else
  // The power is halved and the rest doubled, since n may round up to 128 for a finite result. At
  // the lower bound, all the bits of the power are zero.
  x = at_most(at_least(x, splat(-126 * kLn2)), splat(kExpOverflow));
  const ExpSteps steps = exp_steps(x, 1, kExponentBias - 1);
  return power_of_two(steps) * exp_of_remainder(precise_exp_remainder(x, steps.n, 1), 1, 2);
#endif
}

// 1 - e^(rate * x), for rate * x from -87 to 0, with a relative error of about 1e-6 at most. The
// polynomials are minimax fits of (e^r - 1) / r, on |r| <= ln 2 / 16 and ln 2 / 2.
TW_INLINE F32 one_minus_exp(F32 x, double rate) {
  const ExpSteps steps = exp_steps(x, rate);
  const F32 power = power_of_two(steps), r = exp_remainder(x, steps.n, rate);
  const F32 slope =
      kLookupSize >= 8
          ? polynomial(r, {1, 0.5000588F, 0.1666818F}, rate, rate)
          : polynomial(r, {1, 0.49999997F, 0.16666545F, 0.041667454F, 0.008366432F, 0.0013869121F},
                       rate, rate);
  return fnma(power * r, slope, 1 - power);
}

}  // namespace tw::TW_ISA
