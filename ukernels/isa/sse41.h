// SSE4.1, where it improves on portable.h, which documents the operations.
#pragma once

#include <smmintrin.h>

#include "ukernels/isa/portable.h"

namespace tw::sse41 {

using namespace portable;
using portable::load, portable::store;

// There are no instructions for f16. Neither of these computes with a denormal float, which a
// host may have told the CPU to flush.
inline constexpr int32_t kRebias = (127 - 15) << 23, kLeastNormalF16 = kRebias + (1 << 23);
TW_APART F32 widen(const F16*, __m128i v) {
  const I32 bits = I32(_mm_cvtepu16_epi32(v)), magnitude = bits & 0x7fff;
  const I32 normal = (magnitude << 13) + kRebias + ((magnitude >= 0x7c00) & kRebias);
  const I32 denormal = I32(__builtin_convertvector(magnitude, F32) * 0x1p-24F);
  return F32(U32(magnitude < 0x400 ? denormal : normal) | U32(bits ^ magnitude) << 16);
}
TW_APART __m128i narrow(const F16*, F32 v) {
  const I32 magnitude = I32(v) & INT32_MAX, infinity = I32{} + 0x7c00;
  const I32 rounded = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const I32 denormal = I32(F32(magnitude) + 0.5F) & 0xffff;  // 0.5's last place is 2^-24
  const I32 large = (rounded < infinity ? rounded : infinity) | ((magnitude > 0x7f800000) & 0x200);
  const I32 bits = (magnitude < kLeastNormalF16 ? denormal : large) | (I32(v) >> 16 & 0x8000);
  return _mm_packus_epi32(__m128i(bits), __m128i(bits));
}

template <Int8 T>
TW_INLINE __m128i extend(const T*, __m128i v) {
  return std::is_signed_v<T> ? _mm_cvtepi8_epi32(v) : _mm_cvtepu8_epi32(v);
}
TW_INLINE F32 widen(const Int8 auto* p, __m128i v) { return _mm_cvtepi32_ps(extend(p, v)); }
template <Int8 T>
TW_INLINE __m128i narrow(const T*, F32 v) {
  const __m128i rounded = _mm_cvtps_epi32(v), words = _mm_packs_epi32(rounded, rounded);
  return std::is_signed_v<T> ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
}

TW_INLINE __m128i load_lanes(const F16* p) { return _mm_loadu_si64(p); }
TW_INLINE __m128i load_lanes(const Int8 auto* p) { return _mm_cvtsi32_si128(load_as<int32_t>(p)); }
TW_INLINE I32 load_int8(const Int8 auto* p) { return I32(extend(p, load_lanes(p))); }
TW_INLINE F32 load(const Narrow auto* p, Whole = {}) { return widen(p, load_lanes(p)); }
TW_INLINE void store(Narrow auto* p, F32 v, Whole = {}) {
  const __m128i lanes = narrow(p, v);
  std::memcpy(p, &lanes, kLanes * sizeof *p);
}

TW_INLINE I32 sum_bytes(U8 v) { return I32(_mm_sad_epu8(__m128i(v), _mm_setzero_si128())); }

template <Int8 T>
TW_INLINE I16 load_words(const T* p) {
  const __m128i v = _mm_loadu_si64(p);
  return I16(std::is_signed_v<T> ? _mm_cvtepi8_epi16(v) : _mm_cvtepu8_epi16(v));
}
TW_INLINE int64_t low_bytes(I32 a, I32 b) {
  const __m128i words = _mm_packus_epi32(__m128i(a & 255), __m128i(b & 255));
  return _mm_cvtsi128_si64(_mm_packus_epi16(words, words));
}
TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  sum = now(I32(_mm_add_epi32(__m128i(sum), _mm_madd_epi16(__m128i(a), __m128i(b)))));
}

TW_INLINE void accumulate(F32& sum, F32 a, F32 b) { sum = now(sum + a * b); }

// x86's min and max return their second operand when either is NaN.
TW_INLINE F32 at_least(F32 x, F32 bound) { return _mm_max_ps(bound, x); }
TW_INLINE F32 at_most(F32 x, F32 bound) { return _mm_min_ps(bound, x); }
TW_INLINE F32 poison(F32 v, F32 a, F32 b) { return _mm_or_ps(v, _mm_cmpunord_ps(a, b)); }

TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  return _mm_movemask_ps(F32((I32(x) & INT32_MAX) > I32(bound))) != 0;
}

TW_INLINE U8 shuffle_piece(U8 v, U8 picks) {
  return U8(_mm_shuffle_epi8(__m128i(v), __m128i(picks)));
}
TW_INLINE F32 permute(F32 v, I32 lanes) { return F32(shuffle_piece(U8(v), lane_bytes(lanes))); }

TW_INLINE F32 round_to_even(F32 x) {
  return _mm_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
TW_INLINE F32 truncate(F32 x) { return _mm_round_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
TW_INLINE bool any(I32 mask) { return _mm_movemask_ps(F32(mask)) != 0; }

}  // namespace tw::sse41
