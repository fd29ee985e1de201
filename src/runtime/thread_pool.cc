#include "src/runtime/thread_pool.h"

#include <pthreadpool.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "src/runtime/error.h"

namespace tw {
namespace {

pthreadpool* create_pool(size_t threads) {
  if (threads > TW_MAX_THREADS) invalid("threads is %zu: the limit is %d", threads, TW_MAX_THREADS);
  if (threads == 0) threads = default_threads();
  pthreadpool* pool = pthreadpool_create(threads);
  if (pool == nullptr) out_of_memory("out of memory: a pool of %zu threads", threads);
  return pool;
}

}  // namespace

// pthreadpool's own default counts the machine's CPUs, not the ones that we may use.
size_t default_threads() {
  size_t count = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return std::clamp<size_t>(count, 1, TW_MAX_THREADS);
}

ThreadPool::ThreadPool(size_t threads) : ThreadPool(create_pool(threads)) { owned_ = true; }

ThreadPool::ThreadPool(pthreadpool* borrowed)
    : pool_(borrowed),
      process_(getpid()),
      executor_{[](void* self, tw_task task, void* context, size_t count) {
                  static_cast<ThreadPool*>(self)->parallel_for(task, context, count);
                },
                this, pthreadpool_get_threads_count(borrowed),
                [](void* self) { return static_cast<ThreadPool*>(self)->bursts_ != 0; }} {}

ThreadPool::~ThreadPool() {
  // The child of a fork has no workers to join.
  if (owned_ && getpid() == process_) pthreadpool_destroy(pool_);
}

void ThreadPool::end_burst() {
  size_t open = bursts_;
  while (open != 0 && !bursts_.compare_exchange_weak(open, open - 1)) {
  }
  // Workers only learn that they may sleep from a command.
  if (open == 1) parallel_for([](void*, size_t) {}, nullptr, executor_.concurrency);
}

void ThreadPool::parallel_for(tw_task task, void* context, size_t count) {
  // pthreadpool would hang on a call from one of its own tasks, or in the child of a fork.
  if (getpid() != process_ || busy_.exchange(true, std::memory_order_acquire)) {
    for (size_t i = 0; i < count; ++i) task(context, i);
    return;
  }
  const uint32_t flags = bursts_ != 0 ? 0 : PTHREADPOOL_FLAG_YIELD_WORKERS;
  pthreadpool_parallelize_1d(pool_, task, context, count, flags);
  busy_.store(false, std::memory_order_release);
}

}  // namespace tw
