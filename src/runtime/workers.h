// The threads of one run, each with its own part of the workspace.
#pragma once

#include <cstddef>

#include "src/runtime/memory.h"
#include "tilewright.h"

namespace tw {

class Workers {
 public:
  // The workspace for a plan's threads, with room to align it.
  static size_t workspace_bytes(size_t threads, size_t shared_bytes, size_t scratch_bytes);

  // A core prefetches past the end of its scratch, and would take lines that the next is writing.
  static size_t spaced(size_t threads, size_t scratch_bytes) {
    constexpr size_t kGap = 4096;
    return threads > 1 && scratch_bytes != 0 ? scratch_bytes + kGap : scratch_bytes;
  }

  // The executor may be null if there is one thread.
  Workers(const tw_executor* executor, size_t threads, void* workspace, size_t shared_bytes,
          size_t scratch_bytes)
      : executor_(executor),
        threads_(threads),
        shared_(align_up(static_cast<std::byte*>(workspace), kCacheLine)),
        scratch_(advance(shared_, shared_bytes)),
        scratch_bytes_(spaced(threads, scratch_bytes)) {}

  std::byte* shared() const { return shared_; }

  // Calls body(task, scratch) for each task.
  template <class Body>
  void for_each(size_t tasks, const Body& body) const {
    if (threads_ == 1 || tasks == 1) {
      for (size_t task = 0; task < tasks; ++task) body(task, scratch_);
      return;
    }
    share(tasks, &body, [](const void* context, size_t task, std::byte* scratch) {
      (*static_cast<const Body*>(context))(task, scratch);
    });
  }

 private:
  void share(size_t tasks, const void* context,
             void (*call)(const void*, size_t, std::byte*)) const;

  const tw_executor* executor_;
  size_t threads_;
  std::byte *shared_, *scratch_;
  size_t scratch_bytes_;
};

}  // namespace tw
