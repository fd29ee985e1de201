// The threads of one run, each with its own part of the workspace.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "tilewright.h"

namespace tw {

class Workers {
 public:
  Workers(const tw_executor* executor, size_t threads, std::byte* scratch, size_t scratch_bytes)
      : executor_(executor),
        threads_(executor != nullptr ? std::min(threads, executor->concurrency) : 1),
        scratch_(scratch),
        scratch_bytes_(scratch_bytes) {}

  // Calls body(task, scratch) for each task. Executors give no thread id, so each item that they
  // run owns one scratch area, and pulls tasks until none is left.
  template <class Body>
  void for_each(size_t tasks, const Body& body) const {
    const size_t threads = std::min(threads_, tasks);
    if (threads <= 1) {
      for (size_t task = 0; task < tasks; ++task) body(task, scratch_);
      return;
    }
    std::atomic<size_t> next = 0;
    auto pull = [&](size_t item) {
      std::byte* scratch = scratch_ + item * scratch_bytes_;
      for (size_t task = 0; (task = next.fetch_add(1, std::memory_order_relaxed)) < tasks;) {
        body(task, scratch);
      }
    };
    const tw_task call = [](void* context, size_t item) {
      (*static_cast<decltype(pull)*>(context))(item);
    };
    executor_->parallel_for(executor_->context, call, &pull, threads);
  }

 private:
  const tw_executor* executor_;
  size_t threads_;
  std::byte* scratch_;
  size_t scratch_bytes_;
};

}  // namespace tw
