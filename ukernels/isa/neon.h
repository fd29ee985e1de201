// AArch64's NEON, where it improves on portable.h, which documents the operations.
#pragma once

#include <arm_neon.h>

#include "ukernels/isa/portable.h"

namespace tw::neon {

using namespace portable;
using portable::load, portable::store;

TW_INLINE F32 load(const F16* p, Whole = {}) { return vcvt_f32_f16(load_as<float16x4_t>(p)); }
TW_INLINE void store(F16* p, F32 v, Whole = {}) { store_as(p, vcvt_f16_f32(v)); }

template <Int8 T>
TW_INLINE int16x8_t extend(const T*, uint8x8_t v) {
  return std::is_signed_v<T> ? vmovl_s8(int8x8_t(v)) : int16x8_t(vmovl_u8(v));
}
TW_INLINE I16 load_words(const Int8 auto* p) { return extend(p, load_as<uint8x8_t>(p)); }
TW_INLINE I32 load_int8(const Int8 auto* p) {
  return vmovl_s16(vget_low_s16(extend(p, vcreate_u8(load_as<uint32_t>(p)))));
}
TW_INLINE F32 load(const Int8 auto* p, Whole = {}) { return vcvtq_f32_s32(load_int8(p)); }

TW_INLINE uint8x8_t low_bytes(I32 a, I32 b) {
  return vmovn_u16(vuzp1q_u16(uint16x8_t(a), uint16x8_t(b)));
}
TW_INLINE void store(Int8 auto* p, F32 v, Whole = {}) {
  const I32 rounded = vcvtnq_s32_f32(v);
  store_as(p, uint32x2_t(low_bytes(rounded, rounded))[0]);
}

TW_INLINE U8 look_up_bytes(const uint8_t* table, U8 indices) {
  U8 entries = {};
#pragma GCC unroll 4
  for (size_t first = 0; first < 256; first += 64, indices -= 64)
    entries = vqtbx4q_u8(entries, vld1q_u8_x4(table + first), indices);
  return entries;
}

TW_INLINE I32 sum_bytes(U8 v) { return I32(vpaddlq_u16(vpaddlq_u8(v))); }

TW_INLINE U8 shuffle_piece(U8 v, U8 picks) { return vqtbl1q_u8(v, picks); }
TW_INLINE F32 permute(F32 v, I32 lanes) { return F32(shuffle_piece(U8(v), lane_bytes(lanes))); }

// The first of each pair, then the second. Products take one lane of a, with no splat.
TW_INLINE I16 pairs(I16 v) {
  return I16(shuffle_piece(U8(v), U8{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15}));
}
template <int kLane = 0>
TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  asm volatile("smlal %0.4s, %2.4h, %1.h[%3]\n\tsmlal2 %0.4s, %2.8h, %1.h[%4]"
               : "+&w"(sum)
               : "x"(a), "w"(b), "i"(2 * kLane), "i"(2 * kLane + 1));
}

TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
TW_INLINE F32 fnma(F32 a, F32 b, F32 c) { return vfmsq_f32(c, a, b); }
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) { sum = now(fma(a, b, sum)); }
template <int kLane>
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) {
  asm volatile("fmla %0.4s, %2.4s, %1.s[%3]" : "+w"(sum) : "w"(a), "w"(b), "i"(kLane));
}

// These keep NaN by themselves.
TW_INLINE F32 at_least(F32 x, F32 bound) { return vmaxq_f32(x, bound); }
TW_INLINE F32 at_most(F32 x, F32 bound) { return vminq_f32(x, bound); }
TW_INLINE F32 poison(F32 v, F32, F32) { return v; }

TW_INLINE F32 max_bits(F32 a, F32 b) { return F32(vmaxq_u32(U32(a), U32(b))); }
TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  return vmaxvq_u32(U32(vabsq_f32(x))) > U32(bound)[0];
}

inline constexpr bool kHasFma = true;

TW_INLINE F32 sqrt(F32 x) { return vsqrtq_f32(x); }
TW_INLINE F32 round_to_even(F32 x) { return vrndnq_f32(x); }
TW_INLINE F32 truncate(F32 x) { return vrndq_f32(x); }
TW_INLINE bool any(I32 mask) { return vmaxvq_u32(U32(mask)) != 0; }

}  // namespace tw::neon
