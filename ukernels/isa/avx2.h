// AVX2 with FMA and F16C. portable.h documents the operations.
#pragma once

#include <immintrin.h>

#include "ukernels/isa/common.h"

namespace tw::avx2 {

inline constexpr size_t kLanes = 8;
using F32 = __m256;
using I32 = Vector<int32_t, 32>;
using U32 = Vector<uint32_t, 32>;
using I16 = Vector<int16_t, 32>;
using U8 = Vector<uint8_t, 32>;

struct Tail {
  size_t count;
};
TW_INLINE Tail tail(size_t count) { return {count}; }

TW_INLINE F32 splat(float x) { return _mm256_set1_ps(x); }

TW_INLINE F32 load(const float* p, Whole = {}) { return _mm256_loadu_ps(p); }
TW_INLINE F32 load(const float* p, Tail t) {
  alignas(64) static constexpr int32_t kMasks[2 * kLanes] = {-1, -1, -1, -1, -1, -1, -1, -1};
  return _mm256_maskload_ps(p, load_as<__m256i>(kMasks + kLanes - t.count));
}
TW_INLINE F32 widen(const F16*, __m128i v) { return _mm256_cvtph_ps(v); }
template <Int8 T>
TW_INLINE __m256i extend(const T*, __m128i v) {
  return std::is_signed_v<T> ? _mm256_cvtepi8_epi32(v) : _mm256_cvtepu8_epi32(v);
}
TW_INLINE F32 widen(const Int8 auto* p, __m128i v) { return _mm256_cvtepi32_ps(extend(p, v)); }
TW_INLINE I32 load_int8(const Int8 auto* p) { return I32(extend(p, _mm_loadu_si64(p))); }
TW_INLINE F32 load(const F16* p, Whole = {}) { return widen(p, load_as<__m128i>(p)); }
TW_INLINE F32 load(const Int8 auto* p, Whole = {}) { return widen(p, _mm_loadu_si64(p)); }
TW_INLINE F32 load(const auto* p, Tail t) {
  return widen(p, load_few<__m128i>(p, t.count * sizeof *p));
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
TW_INLINE __m128i narrow(const F16*, F32 v) {
  return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
}
template <Int8 T>
TW_INLINE __m128i narrow(const T*, F32 v) {
  const __m256i rounded = _mm256_cvtps_epi32(v);
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
  return std::is_signed_v<T> ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
}
TW_INLINE void store(F16* p, F32 v, Whole = {}) { store_as(p, narrow(p, v)); }
TW_INLINE void store(Int8 auto* p, F32 v, Whole = {}) { _mm_storeu_si64(p, narrow(p, v)); }
TW_INLINE void store(auto* p, F32 v, Tail t) { store_few(p, narrow(p, v), t.count * sizeof *p); }

TW_INLINE U8 load_bytes(const void* p, size_t count) { return load_few<U8>(p, count); }
TW_INLINE void store_bytes(void* p, U8 v, size_t count) { store_few(p, v, count); }
TW_INLINE U8 load_pieces(const void* p, size_t stride) {
  return U8(_mm256_set_m128i(load_as<__m128i>(offset(p, stride)), load_as<__m128i>(p)));
}
template <int kIndex>
TW_INLINE void store_piece(void* p, U8 v) {
  store_as(p, kIndex == 0 ? _mm256_castsi256_si128(__m256i(v))
                          : _mm256_extracti128_si256(__m256i(v), 1));
}
TW_INLINE I32 sum_bytes(U8 v) { return I32(_mm256_sad_epu8(__m256i(v), _mm256_setzero_si256())); }

template <Int8 T>
TW_INLINE I16 load_words(const T* p) {
  const auto v = load_as<__m128i>(p);
  return I16(std::is_signed_v<T> ? _mm256_cvtepi8_epi16(v) : _mm256_cvtepu8_epi16(v));
}
TW_INLINE __m128i low_bytes(I32 a, I32 b) {
  const __m256i both = _mm256_blend_epi16(__m256i(a), _mm256_slli_epi32(__m256i(b), 16), 0xaa);
  const __m256i halves = _mm256_shuffle_epi8(both, _mm256_set1_epi64x(0x0e0a06020c080400));
  return _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}
TW_INLINE U8 join_low_bytes(auto... parts) {
  I32 joined = {}, place = {0, 1, 2, 3, 0, 1, 2, 3};
  ((joined |= I32(_mm256_shuffle_epi8(__m256i(parts), __m256i((place != 0) | 0x0c080400))),
    place -= 1),
   ...);
  return U8(
      _mm256_permutevar8x32_epi32(__m256i(joined), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
// A shuffle picks among 16 entries, and each higher bit of the index between two halves.
template <int kBits = 8>
TW_INLINE U8 look_up_bytes(const uint8_t* table, U8 indices) {
  if constexpr (kBits == 4) {
    return U8(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_as<__m128i>(table)),
                                  __m256i(indices & 15)));
  } else {
    return U8(
        _mm256_blendv_epi8(__m256i(look_up_bytes<kBits - 1>(table, indices)),
                           __m256i(look_up_bytes<kBits - 1>(table + (1 << (kBits - 1)), indices)),
                           _mm256_slli_epi16(__m256i(indices), 8 - kBits)));
  }
}
TW_INLINE I32 splat_word(const void* p) { return I32(splat(load_as<float>(p))); }
TW_INLINE I16 pairs(I16 v) { return v; }
TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  I32 products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+x"(sum), "=&x"(products)
               : "x"(a), "x"(b));
}

TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
TW_INLINE F32 fnma(F32 a, F32 b, F32 c) { return _mm256_fnmadd_ps(a, b, c); }
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
}

// x86's min and max return their second operand when either is NaN.
TW_INLINE F32 at_least(F32 x, F32 bound) { return _mm256_max_ps(bound, x); }
TW_INLINE F32 at_most(F32 x, F32 bound) { return _mm256_min_ps(bound, x); }
TW_INLINE F32 poison(F32 v, F32 a, F32 b) {
  return _mm256_or_ps(v, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

TW_INLINE F32 max_bits(F32 a, F32 b) { return F32(_mm256_max_epu32(__m256i(a), __m256i(b))); }

TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  return _mm256_movemask_ps(F32((I32(x) & INT32_MAX) > I32(bound))) != 0;
}

TW_INLINE F32 permute(F32 v, I32 lanes) { return _mm256_permutevar8x32_ps(v, __m256i(lanes)); }

// Byte i is v[picks[i]], or zero if that pick is 128. Optional; portable.h has none.
TW_INLINE auto shuffle_piece(Vector<uint8_t, 16> v, Vector<uint8_t, 16> picks) {
  return decltype(v)(_mm_shuffle_epi8(__m128i(v), __m128i(picks)));
}

template <class Op>
TW_INLINE float fold(F32 v, Op op) {
  v = op(v, _mm256_permute2f128_ps(v, v, 1));
  v = op(v, _mm256_permute_ps(v, 0x4e));
  return op(v, _mm256_permute_ps(v, 0xb1))[0];
}

inline constexpr bool kHasFma = true;

inline constexpr size_t kLookupSize = 8;
TW_INLINE F32 lookup(const float* table, I32 indices) { return permute(load(table), indices); }

TW_INLINE F32 sqrt(F32 x) { return _mm256_sqrt_ps(x); }
TW_INLINE F32 round_to_even(F32 x) {
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
TW_INLINE F32 truncate(F32 x) { return _mm256_round_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
TW_INLINE bool any(I32 mask) { return _mm256_movemask_ps(F32(mask)) != 0; }

}  // namespace tw::avx2
