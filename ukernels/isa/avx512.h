// AVX-512 F, BW, DQ and VL. portable.h documents the operations.
#pragma once

// GCC 12 warns about the deliberately undefined operands in its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "ukernels/isa/common.h"

namespace tw::avx512 {

inline constexpr size_t kLanes = 16;
using F32 = __m512;
using I32 = __m512i;

struct Tail {
  __mmask16 mask;
};
TW_INLINE Tail tail(size_t count) { return {static_cast<__mmask16>((1U << count) - 1)}; }

TW_INLINE F32 splat(float x) { return _mm512_set1_ps(x); }

TW_INLINE I32 load(const int32_t* p) { return _mm512_loadu_si512(p); }
TW_INLINE F32 load(const float* p, Whole = {}) { return _mm512_loadu_ps(p); }
TW_INLINE F32 load(const float* p, Tail t) { return _mm512_maskz_loadu_ps(t.mask, p); }
TW_INLINE F32 load(const Half* p, Whole = {}) { return _mm512_cvtph_ps(_mm256_loadu_epi16(p)); }
TW_INLINE F32 load(const Half* p, Tail t) {
  return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(t.mask, p));
}

TW_INLINE void store(float* p, F32 v, Whole = {}) { _mm512_storeu_ps(p, v); }
TW_INLINE void store(float* p, F32 v, Tail t) { _mm512_mask_storeu_ps(p, t.mask, v); }
TW_INLINE void store(Half* p, F32 v, Whole = {}) {
  _mm256_storeu_epi16(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
TW_INLINE void store(Half* p, F32 v, Tail t) {
  _mm256_mask_storeu_epi16(p, t.mask, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
TW_INLINE F32 fnma(F32 a, F32 b, F32 c) { return _mm512_fnmadd_ps(a, b, c); }
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

// x86's min and max return their second operand when either is NaN.
TW_INLINE F32 at_least(F32 x, F32 bound) { return _mm512_max_ps(bound, x); }
TW_INLINE F32 at_most(F32 x, F32 bound) { return _mm512_min_ps(bound, x); }
TW_INLINE F32 max(F32 a, F32 b) {
  return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
}

TW_INLINE F32 max_bits(F32 a, F32 b) { return F32(_mm512_max_epu32(I32(a), I32(b))); }

TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  return _mm512_cmpgt_epi32_mask(I32(_mm512_abs_ps(x)), I32(bound)) != 0;
}

TW_INLINE F32 permute(F32 v, I32 lanes) { return _mm512_permutexvar_ps(lanes, v); }

template <class Op>
TW_INLINE float fold(F32 v, Op op) {
  v = op(v, _mm512_shuffle_f32x4(v, v, 0x4e));
  v = op(v, _mm512_shuffle_f32x4(v, v, 0xb1));
  v = op(v, _mm512_permute_ps(v, 0x4e));
  return op(v, _mm512_permute_ps(v, 0xb1))[0];
}

}  // namespace tw::avx512
