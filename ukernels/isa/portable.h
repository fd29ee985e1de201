// Any CPU: the compiler's generic vectors, which become SSE2, NEON or scalar code. This header
// also documents the operations that every ISA header provides.
#pragma once

#include <fp16.h>

#include "ukernels/isa/common.h"

namespace tw::portable {

inline constexpr size_t kLanes = 4;
using F32 = Vector<float, 16>;
using I32 = Vector<int32_t, 16>;
using U32 = Vector<uint32_t, 16>;
using I16 = Vector<int16_t, 16>;
using U8 = Vector<uint8_t, 16>;

// The first 1 to kLanes lanes. Loads zero the others; memory under them is not touched.
struct Tail {
  size_t count;
};
TW_INLINE Tail tail(size_t count) { return {count}; }

TW_INLINE F32 splat(float x) { return F32{x, x, x, x}; }

TW_INLINE F32 load(const float* p, Whole = {}) { return load_as<F32>(p); }
TW_APART F32 load(const float* p, Tail t) {
  return F32{p[0], t.count > 1 ? p[1] : 0, t.count > 2 ? p[2] : 0, t.count > 3 ? p[3] : 0};
}
TW_INLINE void store(float* p, F32 v, Whole = {}) { store_as(p, v); }
TW_APART void store(float* p, F32 v, Tail t) {
  if (t.count == kLanes) return store(p, v);
  p[0] = v[0];
  if (t.count > 1) p[1] = v[1];
  if (t.count > 2) p[2] = v[2];
}

// f16 and 8-bit values, one in each lane. A store rounds to nearest, and its values are in range.
// These take any type, so that an ISA that includes this header can overload them.
template <class T>
TW_APART F32 load(const T* p, Tail t) {
  F32 v{};
  for (size_t i = 0; i < t.count; ++i) {
    const auto bits = static_cast<uint16_t>(p[i]);
    v[i] = Int8<T> ? static_cast<float>(p[i]) : fp16_ieee_to_fp32_value(bits);
  }
  return v;
}
template <class T>
TW_APART void store(T* p, F32 v, Tail t) {
  const I32 bits = I32(v + splat(0x1.8p23F));  // the low bits of this sum are the rounded integer
  for (size_t i = 0; i < t.count; ++i) {
    p[i] = static_cast<T>(Int8<T> ? bits[i] : fp16_ieee_from_fp32_value(v[i]));
  }
}
TW_INLINE F32 load(const auto* p, Whole = {}) { return load(p, tail(kLanes)); }
TW_INLINE void store(auto* p, F32 v, Whole = {}) { store(p, v, tail(kLanes)); }
TW_INLINE I32 load_int8(const Int8 auto* p) { return I32{p[0], p[1], p[2], p[3]}; }

// The first 1 to sizeof(U8) bytes.
TW_INLINE U8 load_bytes(const void* p, size_t count) { return load_few<U8>(p, count); }
TW_INLINE void store_bytes(void* p, U8 v, size_t count) { store_few(p, v, count); }

// A vector as pieces of 16 bytes: all of them from evenly spaced places, and one of them to one.
TW_INLINE U8 load_pieces(const void* p, size_t /*stride*/) { return load_as<U8>(p); }
template <int kIndex>
TW_INLINE void store_piece(void* p, U8 v) {
  store_as(p, v);
}

// Lanes that add up to the sum of the bytes.
TW_INLINE I32 sum_bytes(U8 v) {
  const I32 pairs = (I32(v) & 0x00ff00ff) + (I32(v) >> 8 & 0x00ff00ff);
  return (pairs & 0xffff) + (pairs >> 16);
}

// 8-bit values in 16-bit lanes.
template <Int8 T>
TW_INLINE I16 load_words(const T* p) {
  return __builtin_convertvector(load_as<Vector<T, 8>>(p), I16);
}

// The low byte of each lane of a, then of b.
TW_INLINE auto low_bytes(I32 a, I32 b) {
  return __builtin_convertvector(__builtin_shufflevector(I16(a), I16(b), 0, 2, 4, 6, 8, 10, 12, 14),
                                 Vector<uint8_t, 8>);
}

// The same of up to four vectors, as one vector.
TW_INLINE U8 join_low_bytes(I32 a, I32 b = I32{}, I32 c = I32{}, I32 d = I32{}) {
  const auto low_words = [](I32 x, I32 y) {
    return U8(__builtin_shufflevector(I16(x), I16(y), 0, 2, 4, 6, 8, 10, 12, 14));
  };
  return __builtin_shufflevector(low_words(a, b), low_words(c, d), 0, 2, 4, 6, 8, 10, 12, 14, 16,
                                 18, 20, 22, 24, 26, 28, 30);
}

// Byte i is table[indices[i]].
TW_INLINE U8 look_up_bytes(const uint8_t* table, U8 indices) {
  uint8_t entries[sizeof(U8)];
  for (size_t i = 0; i < sizeof(U8); ++i) entries[i] = table[indices[i]];
  return load_as<U8>(entries);
}

// Four bytes, in every lane.
TW_INLINE I32 splat_word(const void* p) { return I32{} + load_as<int32_t>(p); }

// Each lane of sum gains the products of a pair of s16 from a, whose lanes are all alike, and its
// own pair from b. `pairs` puts those in whatever form suits that.
TW_INLINE I16 pairs(I16 v) { return v; }
TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  const auto low = [](auto v) { return I32(U32(v) << 16) >> 16; };
  sum = I32(U32(sum) + U32(low(a) * low(b)) + U32((a >> 16) * (I32(b) >> 16)));
}

// a * b + c and c - a * b, fused where the ISA can.
TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
TW_INLINE F32 fnma(F32 a, F32 b, F32 c) { return c - a * b; }

// sum += a * b, in place and in program order. Given a full register tile to allocate, GCC would
// otherwise move the sums around and spill some.
TW_INLINE void accumulate(F32& sum, F32 a, F32 b) { sum += a * b; }

// A NaN in x passes; the bound is never NaN.
TW_INLINE F32 at_least(F32 x, F32 bound) { return bound > x ? bound : x; }
TW_INLINE F32 at_most(F32 x, F32 bound) { return bound < x ? bound : x; }

// v, but NaN where a or b is. With at_least, it makes a maximum that keeps NaN.
TW_INLINE F32 poison(F32 v, F32 a, F32 b) { return F32(I32(v) | (a != a) | (b != b)); }

// The larger of two values that are not negative, by their bits, so that NaN is the largest.
TW_INLINE F32 max_bits(F32 a, F32 b) { return U32(a) > U32(b) ? a : b; }

// Whether any |x| is above the bound, by their bits: NaN is, and denormals count in any mode.
TW_INLINE bool any_exceeds(F32 x, F32 bound) {
  const I32 above = (I32(x) & INT32_MAX) > I32(bound);
  return (above[0] | above[1] | above[2] | above[3]) != 0;
}

// Lane i is v[lanes[i]].
TW_INLINE F32 permute(F32 v, I32 lanes) {
  return F32{v[lanes[0]], v[lanes[1]], v[lanes[2]], v[lanes[3]]};
}

// The same choice as picks of bytes.
TW_INLINE U8 lane_bytes(I32 lanes) { return U8(lanes * 0x04040404 + 0x03020100); }

// Combines all lanes by op(F32, F32), in a tree.
template <class Op>
TW_INLINE float fold(F32 v, Op op) {
  v = op(v, F32{v[2], v[3], v[0], v[1]});
  return op(v, F32{v[1], v[0], v[3], v[2]})[0];
}

// Whether fma and fnma round only once.
inline constexpr bool kHasFma = false;

// Lane i is table[indices[i] % kLookupSize]. The size is the most that one instruction picks from.
inline constexpr size_t kLookupSize = 1;
TW_INLINE F32 lookup(const float* table, I32 /*indices*/) { return splat(table[0]); }

// Correctly rounded.
TW_INLINE F32 sqrt(F32 x) {
#ifdef __SSE__
  return __builtin_ia32_sqrtps(x);
#else
  return F32{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]),
             __builtin_sqrtf(x[3])};
#endif
}

// To a whole number: the nearest, with ties to even, or the next towards zero. From 2^23 up, every
// float is whole.
TW_INLINE F32 round_to_even(F32 x) {
  return abs(x) < 0x1p23F ? with_sign_of(abs(x) + 0x1p23F - 0x1p23F, x) : x;
}
TW_INLINE F32 truncate(F32 x) {
  const F32 nearest = round_to_even(abs(x));
  return with_sign_of(nearest > abs(x) ? nearest - 1 : nearest, x);
}

// Whether any lane of a comparison's result is true.
TW_INLINE bool any(I32 mask) {
  const auto halves = Vector<uint64_t, 16>(mask);
  return (halves[0] | halves[1]) != 0;
}

// An ISA that defines TW_HAS_SCALE also has scale(v, n), which is v * 2^floor(n) for any n.
// One that defines TW_HAS_FAST_SQRT has fast_sqrt(x), which is within 1 ulp.

}  // namespace tw::portable
