// Memory that operators own, and their use of the caller's workspace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "src/runtime/sizes.h"

namespace tw {

inline constexpr size_t kCacheLine = 64;

// An odd number of cache lines, so that items this far apart fall in different sets.
constexpr size_t odd_lines(size_t bytes) { return (divide_up(bytes, kCacheLine) | 1) * kCacheLine; }

// Uninitialised, aligned to a cache line, and on huge pages when it is large enough to fill one.
class Storage {
 public:
  Storage() = default;
  Storage(size_t bytes, const char* name);

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  struct Release {
    void operator()(void* block) const { ::operator delete(block); }
  };

  std::unique_ptr<void, Release> block_;
  void* data_ = nullptr;
};

// An array's place in a thread's scratch memory.
template <class T>
struct ScratchArray {
  size_t offset = 0;

  T* in(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
};

// Appends an array to scratch memory of `scratch_bytes`, on cache lines of its own.
template <class T>
ScratchArray<T> reserve(size_t& scratch_bytes, size_t count) {
  const ScratchArray<T> slot = {scratch_bytes};
  scratch_bytes += round_up(checked_product({count, sizeof(T)}, "the workspace"), kCacheLine);
  return slot;
}

// Integer arithmetic, because the result may lie in an image's padding, outside its buffer.
template <class T>
T* advance(T* pointer, size_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

template <class T>
T* align_up(T* pointer, size_t alignment) {
  return advance(pointer, -reinterpret_cast<uintptr_t>(pointer) % alignment);
}

}  // namespace tw
