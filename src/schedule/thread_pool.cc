#include "src/schedule/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "src/runtime/cpu_count.h"
#include "src/runtime/error.h"
#include "src/schedule/spin.h"

namespace tw {
namespace {

using std::chrono::microseconds;

constexpr size_t kHelperStackBytes = size_t{1} << 20;
// pthreadpool's PTHREADPOOL_FLAG_YIELD_WORKERS, which is the same in every build.
constexpr uint32_t kYieldWorkers = 2;

// In a burst, an idle helper offers its CPU to others this often, and sleeps after this many turns.
// It soon leaves a borrowed pool, which the host cannot use meanwhile.
constexpr microseconds kSpinTurn{10};
constexpr size_t kIdleTurns = 500, kBorrowedIdleTurns = 5;
// After this long the caller sleeps, which frees its CPU for a helper that has lost its own.
constexpr microseconds kCallerPatience{200};

}  // namespace

ThreadPool::ThreadPool(size_t threads) {
  if (threads > TW_MAX_THREADS) invalid("threads is %zu: the limit is %d", threads, TW_MAX_THREADS);
  start_helpers((threads == 0 ? default_threads() : std::min(threads, allowed_cpus())) - 1);
}

ThreadPool::ThreadPool(const BorrowedPool& borrowed) : borrowed_(borrowed) {
  start_helpers(borrowed.threads > 1 ? 1 : 0);
  if (!helpers_.empty()) executor_.concurrency = borrowed.threads;
}

void ThreadPool::start_helpers(size_t count) {
  helpers_.reserve(count);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kHelperStackBytes);
  const auto start = [](void* self) -> void* {
    static_cast<ThreadPool*>(self)->run_helper();
    return nullptr;
  };
  for (pthread_t thread = {};
       helpers_.size() < count && pthread_create(&thread, &attributes, start, this) == 0;)
    helpers_.push_back(thread);
  pthread_attr_destroy(&attributes);

  process_ = getpid();
  executor_ = {.parallel_for =
                   [](void* self, tw_task task, void* context, size_t items) {
                     static_cast<ThreadPool*>(self)->parallel_for(task, context, items);
                   },
               .context = this,
               .concurrency = helpers_.size() + 1,
               .awake = [](void* self) { return static_cast<ThreadPool*>(self)->bursts_ != 0; }};
}

ThreadPool::~ThreadPool() {
  // The child of a fork has no helpers to join.
  if (getpid() != process_) return;
  bursts_ = 0;
  stopping_ = true;
  for (size_t i = 0; i < helpers_.size(); ++i) wake_.post();
  for (const pthread_t thread : helpers_) pthread_join(thread, nullptr);
}

void ThreadPool::end_burst() {
  size_t open = bursts_;
  while (open != 0 && !bursts_.compare_exchange_weak(open, open - 1)) {
  }
}

void ThreadPool::parallel_for(tw_task task, void* context, size_t count) {
  if (count <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (size_t i = 0; i < count; ++i) task(context, i);
    return;
  }
  task_ = task, context_ = context, count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  // The caller keeps the first item, whose data the run before has left in its cache.
  unclaimed_ = count - 1;
  while (awake_ < std::min(count - 1, helpers_.size())) {
    ++awake_;
    wake_.post();
  }
  task(context, 0);
  const bool done = --unfinished_ == 0 || claim_items();
  if (!done && !spin_until([&] { return finished_.try_wait(); }, kCallerPatience)) finished_.wait();
  busy_.store(false, std::memory_order_release);
}

bool ThreadPool::claim_items() {
  for (size_t left = unclaimed_; left != 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    task_(context_, count_ - left);
    if (--unfinished_ == 0) return true;
    left = unclaimed_;
  }
  return false;
}

void ThreadPool::run_helper() {
  // The calling thread works too, so one of a borrowed pool's threads has nothing to do.
  const tw_task relay = [](void* self, size_t thread) {
    auto* pool = static_cast<ThreadPool*>(self);
    if (thread + 1 < pool->borrowed_.threads) pool->help_until_idle();
  };
  for (wake_.wait(); !stopping_; wake_.wait()) {
    // A job that arrives as this helper leaves has counted on it.
    for (bool wanted = true; wanted; awake_ += wanted ? 1 : 0) {
      if (borrowed_.pool != nullptr) {
        borrowed_.parallelize(borrowed_.pool, relay, this, borrowed_.threads, kYieldWorkers);
      } else {
        help_until_idle();
      }
      --awake_;
      wanted = unclaimed_ != 0;
    }
  }
}

void ThreadPool::help_until_idle() {
  const size_t most_turns = borrowed_.pool != nullptr ? kBorrowedIdleTurns : kIdleTurns;
  for (size_t turns = 0;; ++turns) {
    if (claim_items()) finished_.post();
    if (bursts_ == 0 || turns == most_turns) return;
    // A helper that shares its CPU should lose it now, and not while the caller waits for its item.
    sched_yield();
    if (spin_until([&] { return unclaimed_.load(std::memory_order_relaxed) != 0; }, kSpinTurn))
      turns = 0;
  }
}

}  // namespace tw
