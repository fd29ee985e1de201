#include "src/runtime/workers.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "src/runtime/float_mode.h"

namespace tw {
namespace {

// The tasks of one thread that nobody has started. These follow the scratch areas.
struct alignas(kCacheLine) Queue {
  std::atomic<size_t> next;
  size_t end;
};

}  // namespace

size_t Workers::workspace_bytes(size_t threads, size_t shared_bytes, size_t scratch_bytes) {
  const size_t bytes =
      shared_bytes +
      checked_product({threads, spaced(threads, scratch_bytes) + (threads > 1 ? sizeof(Queue) : 0)},
                      "the workspace");
  return bytes != 0 ? bytes + kCacheLine : 0;
}

// Executors give no thread id, so each item that they run owns a scratch area. It starts on its own
// range of tasks, whose data the layer before has left in its cache, and then helps the others.
void Workers::share(size_t tasks, const void* context,
                    void (*call)(const void*, size_t, std::byte*)) const {
  const Split ranges(tasks, std::min(threads_, tasks));
  auto* queues = reinterpret_cast<Queue*>(scratch_ + threads_ * scratch_bytes_);
  for (size_t i = 0; i < ranges.parts(); ++i)
    new (queues + i) Queue{ranges[i].begin, ranges[i].end};

  std::fenv_t callers_mode;
  std::fegetenv(&callers_mode);
  auto work = [&](size_t item) {
    const ScopedFloatMode mode(&callers_mode);
    for (size_t i = 0; i < ranges.parts(); ++i) {
      Queue& queue = queues[(item + i) % ranges.parts()];
      for (size_t task = 0;
           (task = queue.next.fetch_add(1, std::memory_order_relaxed)) < queue.end;) {
        call(context, task, scratch_ + item * scratch_bytes_);
      }
    }
  };
  const tw_task run_item = [](void* self, size_t item) {
    (*static_cast<decltype(work)*>(self))(item);
  };
  executor_->parallel_for(executor_->context, run_item, &work, ranges.parts());
}

}  // namespace tw
