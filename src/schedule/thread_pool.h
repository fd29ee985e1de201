// The library's own executor.
//
// A job is a few items, which the calling thread and its helpers claim one at a time. The caller
// waits only for items that a helper has started. So a helper that is slow to wake, that the system
// has paused, or that a fork has left behind delays nothing: the caller takes its items instead.
// pthreadpool's calls wait for every worker, which is why they never run on the calling thread.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <vector>

#include "src/runtime/memory.h"
#include "tilewright.h"

namespace tw {

// A pthreadpool of the caller's, with the function of its own build that runs it.
struct BorrowedPool {
  pthreadpool* pool;
  size_t threads;
  tw_pthreadpool_parallelize_1d parallelize;
};

class ThreadPool {
 public:
  // Starts no more threads than there are CPUs to run them, or than the system allows.
  explicit ThreadPool(size_t threads);
  // Starts one thread, which relays each job to the pool.
  explicit ThreadPool(const BorrowedPool& borrowed);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  const tw_executor& executor() const { return executor_; }
  void begin_burst() { ++bursts_; }
  void end_burst();

 private:
  class Semaphore {
   public:
    Semaphore() { sem_init(&count_, 0, 0); }
    ~Semaphore() { sem_destroy(&count_); }

    void post() { sem_post(&count_); }
    bool try_wait() { return sem_trywait(&count_) == 0; }
    void wait() {
      while (sem_wait(&count_) != 0) {  // A signal interrupted it.
      }
    }

   private:
    sem_t count_;
  };

  void start_helpers(size_t count);
  void parallel_for(tw_task task, void* context, size_t count);
  // Runs the items that nobody has claimed. Returns whether it finished the job's last.
  bool claim_items();
  void run_helper();
  void help_until_idle();

  BorrowedPool borrowed_ = {};
  std::vector<pthread_t> helpers_;
  pid_t process_ = 0;
  tw_executor executor_ = {};
  Semaphore wake_, finished_;
  std::atomic<bool> busy_ = false, stopping_ = false;
  std::atomic<size_t> bursts_ = 0;
  std::atomic<size_t> awake_ = 0;  // helpers that are running, or have been told to

  // The job. A thread may read the first three only while it holds an item.
  alignas(kCacheLine) tw_task task_ = nullptr;
  void* context_ = nullptr;
  size_t count_ = 0;
  std::atomic<size_t> unclaimed_ = 0, unfinished_ = 0;
};

}  // namespace tw
