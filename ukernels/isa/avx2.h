// AVX2 with FMA and F16C. portable.h documents the operations.
#pragma once

#include <immintrin.h>

#include "ukernels/isa/common.h"

namespace tw::avx2 {

inline constexpr size_t kLanes = 8;
using F32 = __m256;
using I32 = __m256i;

struct Tail {
  size_t count;
};
TW_INLINE Tail tail(size_t count) { return {count}; }

TW_INLINE F32 splat(float x) { return _mm256_set1_ps(x); }

TW_INLINE I32 load(const int32_t* p) { return _mm256_loadu_si256(reinterpret_cast<const I32*>(p)); }
TW_INLINE F32 load(const float* p, Whole = {}) { return _mm256_loadu_ps(p); }
TW_INLINE F32 load(const float* p, Tail t) {
  alignas(64) static constexpr int32_t kMasks[2 * kLanes] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return _mm256_maskload_ps(p, load(kMasks + kLanes - t.count));
}
TW_INLINE F32 load(const Half* p, Whole = {}) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
}
TW_INLINE F32 load(const Half* p, Tail t) {
  Half whole[kLanes] = {};
  std::memcpy(whole, p, t.count * sizeof(Half));
  return load(whole);
}

TW_INLINE void store(float* p, F32 v, Whole = {}) { _mm256_storeu_ps(p, v); }
// In pieces: a masked store is microcoded on AMD before Zen 4.
TW_INLINE void store(float* p, F32 v, Tail t) {
  if (t.count == kLanes) return store(p, v);
  __m128 rest = _mm256_castps256_ps128(v);
  if (t.count & 4) {
    _mm_storeu_ps(p, rest);
    rest = _mm256_extractf128_ps(v, 1);
    p += 4;
  }
  if (t.count & 2) {
    _mm_storeu_si64(p, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    p += 2;
  }
  if (t.count & 1) _mm_store_ss(p, rest);
}
TW_INLINE void store(Half* p, F32 v, Whole = {}) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
TW_INLINE void store(Half* p, F32 v, Tail t) {
  Half whole[kLanes];
  store(whole, v);
  std::memcpy(p, whole, t.count * sizeof(Half));
}

TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
TW_INLINE F32 fnma(F32 a, F32 b, F32 c) { return _mm256_fnmadd_ps(a, b, c); }
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
}

// x86's min and max return their second operand when either is NaN.
TW_INLINE F32 at_least(F32 x, F32 bound) { return _mm256_max_ps(bound, x); }
TW_INLINE F32 at_most(F32 x, F32 bound) { return _mm256_min_ps(bound, x); }
TW_INLINE F32 max(F32 a, F32 b) {
  return _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps(b, b, _CMP_UNORD_Q));
}

TW_INLINE F32 max_bits(F32 a, F32 b) { return F32(_mm256_max_epu32(I32(a), I32(b))); }

TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  const I32 magnitude = _mm256_and_si256(I32(x), _mm256_set1_epi32(INT32_MAX));
  return _mm256_movemask_ps(F32(_mm256_cmpgt_epi32(magnitude, I32(bound)))) != 0;
}

TW_INLINE F32 permute(F32 v, I32 lanes) { return _mm256_permutevar8x32_ps(v, lanes); }

template <class Op>
TW_INLINE float fold(F32 v, Op op) {
  v = op(v, _mm256_permute2f128_ps(v, v, 1));
  v = op(v, _mm256_permute_ps(v, 0x4e));
  return op(v, _mm256_permute_ps(v, 0xb1))[0];
}

}  // namespace tw::avx2
