// The error function, and GELU, which is made from it. Both work on |x|. An ISA that can look up
// takes a polynomial from a table. The others use the fact that the logarithm of the tail, 1 - erf,
// is nearly a parabola, so that one polynomial and an exponential cover the whole range.
#pragma once

#include "ukernels/elementwise/erf_tables.h"
#include "ukernels/elementwise/exp.h"

namespace tw::TW_ISA {

TW_INLINE F32 erf_by_table(F32 x, const auto& table) {
  return with_sign_of(evaluate(table, at_most(abs(x), splat(last_centre(table)))), x);
}

TW_INLINE F32 erf(F32 x) {
  if constexpr (kLookupSize == 32) return erf_by_table(x, kErfIn32);
  if constexpr (kLookupSize == 8) return erf_by_table(x, kErfIn8);
  // A minimax fit of ln(1 - erf a) / a on [0, 4], weighted for the relative error of erf.
  const F32 a = at_most(abs(x), splat(4));
  const F32 log_tail =
      a * polynomial(a, {-1.1283792F, -0.63661516F, -0.10282924F, 0.019379932F, -0.00030922028F,
                         -0.0011614545F, 0.00034351408F, -3.4819688e-05F});
  return with_sign_of(one_minus_exp(log_tail, 1), x);
}

// GELU is max(x, 0) - |x| Q(|x|), where Q is the upper tail of the standard normal distribution. In
// this form nothing cancels.
TW_INLINE F32 gelu_by_table(F32 x, const auto& table) {
  const F32 a = at_most(abs(x), splat(last_centre(table)));
  return fnma(a, evaluate(table, a), at_least(x, F32{}));
}

TW_INLINE F32 gelu(F32 x) {
  if constexpr (kLookupSize == 32) return gelu_by_table(x, kNormalTailIn32);
  if constexpr (kLookupSize == 8) return gelu_by_table(x, kNormalTailIn8);
  // A minimax fit of log2 Q(a) on [0, 6], weighted for the absolute error of a Q(a). Beyond that
  // the product is below 1e-8, and is dropped.
  const F32 a = abs(x) < 6 ? abs(x) : F32{};
  const ExpFactors tail =
      exp_factors(polynomial(a, {-1.0F, -1.1511338F, -0.45897114F, -0.053155944F, 0.007922224F,
                                 -0.0007228439F, 2.7976099e-05F}),
                  kLn2);
  return fnma(a * tail.power, tail.rest, at_least(x, F32{}));
}

}  // namespace tw::TW_ISA
