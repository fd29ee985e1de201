// Entry points for the library's state and its threads.
#include "src/api/boundary.h"
#include "src/dispatch/machine.h"
#include "src/runtime/thread_pool.h"

struct tw_thread_pool : tw::ThreadPool {
  using ThreadPool::ThreadPool;
};

const char* tw_last_error() { return tw::last_error(); }

const char* tw_version() { return TILEWRIGHT_VERSION; }

const char* tw_isa() {
  const char* name = nullptr;
  tw::guard([&] { name = tw::isa_name(tw::machine().isa); });
  return name;
}

size_t tw_default_threads() { return tw::default_threads(); }

tw_status tw_thread_pool_create(size_t threads, tw_thread_pool** pool) {
  return tw::guard([&] {
    tw::non_null(pool, "pool");
    *pool = new tw_thread_pool(threads);
  });
}

tw_status tw_thread_pool_wrap(pthreadpool* threads, tw_thread_pool** pool) {
  return tw::guard([&] {
    tw::non_null(pool, "pool");
    *pool = new tw_thread_pool(tw::non_null(threads, "threads"));
  });
}

const tw_executor* tw_thread_pool_executor(tw_thread_pool* pool) {
  return pool != nullptr ? &pool->executor() : nullptr;
}

void tw_thread_pool_begin_burst(tw_thread_pool* pool) {
  if (pool != nullptr) pool->begin_burst();
}

void tw_thread_pool_end_burst(tw_thread_pool* pool) {
  if (pool != nullptr) pool->end_burst();
}

void tw_thread_pool_destroy(tw_thread_pool* pool) { delete pool; }
