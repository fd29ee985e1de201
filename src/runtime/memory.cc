#include "src/runtime/memory.h"

#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tw {

Storage::Storage(size_t bytes, const char* name) {
  // Huge pages spare weights a TLB miss every 4 KiB, and make their first touch much faster.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  block_.reset(::operator new(bytes + alignment, std::nothrow));
  if (!block_) out_of_memory("out of memory: %zu bytes for %s", bytes, name);
  data_ = align_up(block_.get(), alignment);
#ifdef __linux__
  if (alignment == kHugePage) madvise(data_, round_down(bytes, kHugePage), MADV_HUGEPAGE);
#endif
}

}  // namespace tw
