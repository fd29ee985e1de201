// The executor on pthreadpool.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>

#include "tilewright.h"

namespace tw {

size_t default_threads();

class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);
  explicit ThreadPool(pthreadpool* borrowed);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  const tw_executor& executor() const { return executor_; }
  void begin_burst() { ++bursts_; }
  void end_burst();

 private:
  void parallel_for(tw_task task, void* context, size_t count);

  pthreadpool* pool_;
  bool owned_ = false;
  pid_t process_;
  tw_executor executor_;
  std::atomic<bool> busy_ = false;
  std::atomic<size_t> bursts_ = 0;
};

}  // namespace tw
