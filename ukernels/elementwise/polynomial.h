// Polynomials of vectors. Like the other math headers in this folder, this one is written once for
// all ISAs: a manifest row names it in `includes`, and the generator includes it after the ISA's
// header, with TW_ISA defined as that ISA's namespace.
#pragma once

namespace tw::TW_ISA {

// The sum of coefficients[i] * (rate * x)^i, by Horner's rule. The rate is a constant, which the
// compiler folds into the coefficients, as it does the factor on the whole sum.
template <size_t kTerms>
TW_INLINE F32 polynomial(F32 x, const float (&coefficients)[kTerms], double rate = 1,
                         double factor = 1) {
  float scaled[kTerms];
#pragma GCC unroll 16
  for (size_t i = 0; i < kTerms; ++i, factor *= rate) {
    scaled[i] = static_cast<float>(coefficients[i] * factor);
  }
  F32 sum = splat(scaled[kTerms - 1]);
#pragma GCC unroll 16
  for (size_t i = 2; i <= kTerms; ++i) sum = fma(sum, x, splat(scaled[kTerms - i]));
  return sum;
}

// Adding this to a small number rounds it to a multiple of 1 / parts, a power of two, and leaves
// the count of those multiples in the low bits of the sum. Subtracting it again gives the multiple.
TW_INLINE float rounder(size_t parts) { return 0x1.8p23F / static_cast<float>(parts); }

// A function as one polynomial for each of several pieces of equal width. Piece i is centred on
// i * width, and its variable is the distance from there. The width has few bits, so that this
// distance is exact.
template <size_t kPieces, size_t kTerms>
struct PiecewisePolynomial {
  float coefficients[kTerms][kPieces];
  float width;
};

template <size_t kPieces, size_t kTerms>
TW_INLINE float last_centre(const PiecewisePolynomial<kPieces, kTerms>& function) {
  return (kPieces - 1) * function.width;
}

// x lies between 0 and the last centre, or is NaN.
template <size_t kPieces, size_t kTerms>
TW_INLINE F32 evaluate(const PiecewisePolynomial<kPieces, kTerms>& function, F32 x) {
  assert(kPieces == kLookupSize);
  // A width that is a power of two spares the multipliers, which the lookups compete for.
  const auto per_unit = static_cast<size_t>(1 / function.width);
  const bool is_binary = static_cast<float>(per_unit) * function.width == 1;
  const F32 rounded =
      is_binary ? x + rounder(per_unit) : fma(x, splat(1 / function.width), splat(rounder(1)));
  const F32 distance = is_binary ? x - (rounded - rounder(per_unit))
                                 : fnma(rounded - rounder(1), splat(function.width), x);
  F32 sum = lookup(function.coefficients[kTerms - 1], I32(rounded));
#pragma GCC unroll 16
  for (size_t i = 2; i <= kTerms; ++i) {
    sum = fma(sum, distance, lookup(function.coefficients[kTerms - i], I32(rounded)));
  }
  return sum;
}

}  // namespace tw::TW_ISA
