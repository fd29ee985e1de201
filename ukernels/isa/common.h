// Helpers that are the same on every ISA. Like everything in the ISA headers they are static, so
// that no copy is shared between objects.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "ukernels/kernel.h"

#define TW_INLINE [[gnu::always_inline, maybe_unused]] static inline

namespace tw {

// The span of a load or store that takes every lane. An ISA's Tail takes the first few.
struct Whole {};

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

TW_INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

TW_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace tw
