// Helpers that are the same on every ISA. Like everything in the ISA headers they are static, so
// that no copy is shared between objects.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ukernels/kernel.h"

#define TW_INLINE [[gnu::always_inline, maybe_unused]] static inline
// For what is long, and would be repeated for every vector of a tile.
#define TW_APART [[gnu::noinline, maybe_unused]] static

namespace tw {

// The span of a load or store that takes every lane. An ISA's Tail takes the first few.
struct Whole {};

template <class T>
concept Int8 = std::is_same_v<T, int8_t> || std::is_same_v<T, uint8_t>;
template <class T>
concept Narrow = Int8<T> || std::is_same_v<T, F16>;

// Integer arithmetic, because the result may lie in an image's padding, outside its buffer.
template <class T>
TW_INLINE T* offset(T* pointer, size_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

// The same, hidden from the optimiser, which would otherwise keep every multiple of a stride in a
// register of its own and spill them.
template <class T>
TW_INLINE T* step(T* pointer, size_t bytes) {
  pointer = offset(pointer, bytes);
  asm("" : "+r"(pointer));
  return pointer;
}

// Has a vector computed here, in a register. GCC would otherwise put that off to its first use, or
// load it afresh for each, and spill what it is made from.
TW_INLINE auto now(auto v) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(v));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(v));
#endif
  return v;
}

TW_INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

// The compiler's own vectors have the usual operators, and __builtin_shufflevector.
template <class T, size_t kBytes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias
  typedef T Type __attribute__((vector_size(kBytes)));
};
template <class T, size_t kBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

// The bits of a vector of floats, as signed integers.
TW_INLINE auto bits_of(auto v) { return Vector<int32_t, sizeof v>(v); }
template <class V>
TW_INLINE V abs(V v) requires(sizeof(V) >= 16) {
  return V(bits_of(v) & INT32_MAX);
}
// The magnitude's own sign bit must be clear.
template <class V>
TW_INLINE V with_sign_of(V magnitude, V sign) {
  return V(bits_of(magnitude) | (bits_of(sign) & INT32_MIN));
}

template <class V>
TW_INLINE V load_as(const void* p) {
  V v;
  std::memcpy(&v, p, sizeof v);
  return v;
}
TW_INLINE void store_as(void* p, auto v) { std::memcpy(p, &v, sizeof v); }

// 1 to 32 bytes, as two moves that may overlap.
TW_INLINE void copy_few(void* dst, const void* src, size_t bytes) {
  const auto move_ends = [&](size_t size) __attribute__((always_inline)) {
    std::memcpy(dst, src, size);
    std::memcpy(offset(dst, bytes - size), offset(src, bytes - size), size);
  };
  if (bytes >= 8) return bytes >= 16 ? move_ends(16) : move_ends(8);
  if (bytes >= 2) return bytes >= 4 ? move_ends(4) : move_ends(2);
  std::memcpy(dst, src, 1);
}

// Partial vectors for ISAs that have no byte masks.
template <class V>
TW_APART V load_few(const void* p, size_t bytes) {
  char whole[32] = {};
  copy_few(whole, p, bytes);
  return load_as<V>(whole);
}
TW_APART void store_few(void* p, auto v, size_t bytes) {
  char whole[32] = {};
  store_as(whole, v);
  copy_few(p, whole, bytes);
}

TW_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }
TW_INLINE void prefetch_to_l1(const void* address) { __builtin_prefetch(address, 0, 3); }

}  // namespace tw
