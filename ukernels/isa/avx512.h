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
using I32 = Vector<int32_t, 64>;
using U32 = Vector<uint32_t, 64>;
using I16 = Vector<int16_t, 64>;
using U8 = Vector<uint8_t, 64>;

struct Tail {
  __mmask16 mask;
};
TW_INLINE Tail tail(size_t count) { return {static_cast<__mmask16>((1U << count) - 1)}; }

TW_INLINE F32 splat(float x) { return _mm512_set1_ps(x); }

TW_INLINE F32 load(const float* p, Whole = {}) { return _mm512_loadu_ps(p); }
TW_INLINE F32 load(const float* p, Tail t) { return _mm512_maskz_loadu_ps(t.mask, p); }
TW_INLINE F32 load(const F16* p, Whole = {}) { return _mm512_cvtph_ps(_mm256_loadu_epi16(p)); }
TW_INLINE F32 load(const F16* p, Tail t) {
  return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(t.mask, p));
}

TW_INLINE void store(float* p, F32 v, Whole = {}) { _mm512_storeu_ps(p, v); }
TW_INLINE void store(float* p, F32 v, Tail t) { _mm512_mask_storeu_ps(p, t.mask, v); }
TW_INLINE void store(F16* p, F32 v, Whole = {}) {
  _mm256_storeu_epi16(p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
TW_INLINE void store(F16* p, F32 v, Tail t) {
  _mm256_mask_storeu_epi16(p, t.mask, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

template <Int8 T>
TW_INLINE __m512i extend(const T*, __m128i v) {
  return std::is_signed_v<T> ? _mm512_cvtepi8_epi32(v) : _mm512_cvtepu8_epi32(v);
}
TW_INLINE F32 widen(const Int8 auto* p, __m128i v) { return _mm512_cvtepi32_ps(extend(p, v)); }
TW_INLINE I32 load_int8(const Int8 auto* p) { return I32(extend(p, load_as<__m128i>(p))); }
TW_INLINE __m128i narrow(F32 v) { return _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(v)); }
TW_INLINE F32 load(const Int8 auto* p, Whole = {}) { return widen(p, load_as<__m128i>(p)); }
TW_INLINE F32 load(const Int8 auto* p, Tail t) { return widen(p, _mm_maskz_loadu_epi8(t.mask, p)); }
TW_INLINE void store(Int8 auto* p, F32 v, Whole = {}) { store_as(p, narrow(v)); }
TW_INLINE void store(Int8 auto* p, F32 v, Tail t) { _mm_mask_storeu_epi8(p, t.mask, narrow(v)); }

TW_INLINE __mmask64 byte_mask(size_t count) { return ~uint64_t{0} >> (64 - count); }
TW_INLINE U8 load_bytes(const void* p, size_t count) {
  return U8(_mm512_maskz_loadu_epi8(byte_mask(count), p));
}
TW_INLINE void store_bytes(void* p, U8 v, size_t count) {
  _mm512_mask_storeu_epi8(p, byte_mask(count), __m512i(v));
}
TW_INLINE U8 load_pieces(const void* p, size_t stride) {
  const auto piece = [=](size_t index) { return load_as<__m128i>(offset(p, index * stride)); };
  const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(piece(0)), piece(1), 1);
  return U8(_mm512_inserti32x4(_mm512_inserti32x4(two, piece(2), 2), piece(3), 3));
}
template <int kIndex>
TW_INLINE void store_piece(void* p, U8 v) {
  store_as(p, kIndex == 0 ? _mm512_castsi512_si128(__m512i(v))
                          : _mm512_extracti32x4_epi32(__m512i(v), kIndex));
}
TW_INLINE I32 sum_bytes(U8 v) { return I32(_mm512_sad_epu8(__m512i(v), _mm512_setzero_si512())); }

template <Int8 T>
TW_INLINE I16 load_words(const T* p) {
  const auto v = load_as<__m256i>(p);
  return I16(std::is_signed_v<T> ? _mm512_cvtepi8_epi16(v) : _mm512_cvtepu8_epi16(v));
}
TW_INLINE __m256i low_bytes(I32 a, I32 b) {
  return _mm256_set_m128i(_mm512_cvtepi32_epi8(__m512i(b)), _mm512_cvtepi32_epi8(__m512i(a)));
}
TW_INLINE U8 join_low_bytes(I32 a) {
  return U8(_mm512_zextsi128_si512(_mm512_cvtepi32_epi8(__m512i(a))));
}
TW_INLINE U8 join_low_bytes(I32 a, auto... others) {
  const __m512i picks = _mm512_set1_epi32(0x0c080400);
  __m512i joined = _mm512_shuffle_epi8(__m512i(a), picks);
  __mmask64 place = 0x000f000f000f000f;
  ((joined = _mm512_mask_shuffle_epi8(joined, place <<= 4, __m512i(others), picks)), ...);
  return U8(_mm512_permutexvar_epi32(
      __m512i(I32{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}), joined));
}
// Without VBMI the narrowest permute is of words, so each index first finds a pair of entries.
TW_INLINE U8 look_up_bytes(const uint8_t* table, U8 indices) {
  const auto pairs_for = [table](__m512i low_bytes) {
    const auto half = [&](size_t first) {
      return _mm512_permutex2var_epi16(load_as<__m512i>(table + first),
                                       _mm512_srli_epi16(low_bytes, 1),
                                       load_as<__m512i>(table + first + 64));
    };
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(low_bytes, _mm512_set1_epi16(128)),
                                   half(0), half(128));
  };
  constexpr __mmask64 kOddBytes = 0xaaaaaaaaaaaaaaaa;
  const __m512i even = pairs_for(__m512i(indices)),
                odd = pairs_for(_mm512_srli_epi16(__m512i(indices), 8));
  return U8(
      _mm512_mask_blend_epi8(_mm512_test_epi8_mask(__m512i(indices), _mm512_set1_epi8(1)),
                             _mm512_mask_blend_epi8(kOddBytes, even, _mm512_slli_epi16(odd, 8)),
                             _mm512_mask_blend_epi8(kOddBytes, _mm512_srli_epi16(even, 8), odd)));
}
TW_INLINE I32 splat_word(const void* p) { return I32(splat(load_as<float>(p))); }
TW_INLINE I16 pairs(I16 v) { return v; }
TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  I32 products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum), "=&v"(products)
               : "v"(a), "v"(b));
}

TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
TW_INLINE F32 fnma(F32 a, F32 b, F32 c) { return _mm512_fnmadd_ps(a, b, c); }
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

// x86's min and max return their second operand when either is NaN.
TW_INLINE F32 at_least(F32 x, F32 bound) { return _mm512_max_ps(bound, x); }
TW_INLINE F32 at_most(F32 x, F32 bound) { return _mm512_min_ps(bound, x); }
TW_INLINE F32 poison(F32 v, F32 a, F32 b) {
  return _mm512_mask_mov_ps(v, _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), splat(__builtin_nanf("")));
}

TW_INLINE F32 max_bits(F32 a, F32 b) { return F32(_mm512_max_epu32(__m512i(a), __m512i(b))); }

TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  return _mm512_cmpgt_epi32_mask(__m512i(_mm512_abs_ps(x)), __m512i(bound)) != 0;
}

TW_INLINE F32 permute(F32 v, I32 lanes) { return _mm512_permutexvar_ps(__m512i(lanes), v); }

template <class Op>
TW_INLINE float fold(F32 v, Op op) {
  v = op(v, _mm512_shuffle_f32x4(v, v, 0x4e));
  v = op(v, _mm512_shuffle_f32x4(v, v, 0xb1));
  v = op(v, _mm512_permute_ps(v, 0x4e));
  return op(v, _mm512_permute_ps(v, 0xb1))[0];
}

inline constexpr bool kHasFma = true;

inline constexpr size_t kLookupSize = 32;
TW_INLINE F32 lookup(const float* table, I32 indices) {
  return _mm512_permutex2var_ps(load(table), __m512i(indices), load(table + kLanes));
}

TW_INLINE F32 sqrt(F32 x) { return _mm512_sqrt_ps(x); }
TW_INLINE F32 round_to_even(F32 x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
TW_INLINE F32 truncate(F32 x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}
TW_INLINE bool any(I32 mask) { return _mm512_movepi32_mask(__m512i(mask)) != 0; }

// One Newton step from an estimate of 1 / sqrt(x), whose 14 bits become 27. The instruction takes
// over for lanes that are negative, not finite, or so small that the residual would underflow.
#define TW_HAS_FAST_SQRT
TW_INLINE F32 fast_sqrt(F32 x) {
  const __mmask16 nonzero = _mm512_test_epi32_mask(__m512i(x), _mm512_set1_epi32(INT32_MAX));
  const F32 reciprocal = _mm512_maskz_rsqrt14_ps(nonzero, x), estimate = x * reciprocal;
  const F32 root = fma(fnma(estimate, estimate, x), reciprocal * 0.5F, estimate);
  // Raising the exponent by one makes infinity and NaN negative integers.
  const __mmask16 unusual =
      _mm512_mask_cmplt_epi32_mask(nonzero, __m512i(U32(x) + (1 << 23)), __m512i(splat(0x1p-99F)));
  if (unusual == 0) [[likely]] {
    return root;
  }
  return _mm512_mask_sqrt_ps(root, unusual, now(x));
}

#define TW_HAS_SCALE
TW_INLINE F32 scale(F32 v, F32 n) { return _mm512_scalef_ps(v, n); }

}  // namespace tw::avx512
