// Entry points for the library's state and its threads.
#include <pthreadpool.h>

#include "src/api/boundary.h"
#include "src/dispatch/machine.h"
#include "src/operators/types.h"
#include "src/runtime/cpu_count.h"
#include "src/schedule/thread_pool.h"

struct tw_thread_pool : tw::ThreadPool {
  using ThreadPool::ThreadPool;
};

const char* tw_last_error() { return tw::last_error(); }

const char* tw_version() { return TILEWRIGHT_VERSION; }

const char* tw_isa() {
  const char* name = nullptr;
  tw::to_status([&] { name = tw::isa_name(tw::machine().best_isa()); });
  return name;
}

size_t tw_element_bytes(tw_type type) { return tw::element_bytes(type); }

size_t tw_default_threads() {
  size_t threads = 1;
  tw::to_status([&] { threads = tw::default_threads(); });
  return threads;
}

tw_status tw_thread_pool_create(size_t threads, tw_thread_pool** pool) {
  return tw::to_status([&] {
    tw::non_null(pool, "pool");
    *pool = new tw_thread_pool(threads);
  });
}

tw_status tw_thread_pool_borrow(pthreadpool* threads, size_t thread_count,
                                tw_pthreadpool_parallelize_1d parallelize, tw_thread_pool** pool) {
  return tw::to_status([&] {
    tw::non_null(pool, "pool");
    if (thread_count == 0) tw::invalid("thread_count is 0: it must be at least 1");
    *pool = new tw_thread_pool({.pool = tw::non_null(threads, "threads"),
                                .threads = thread_count,
                                .parallelize = tw::non_null(parallelize, "parallelize")});
  });
}

tw_status tw_thread_pool_wrap(pthreadpool* threads, tw_thread_pool** pool) {
  return tw_thread_pool_borrow(threads, pthreadpool_get_threads_count(threads),
                               pthreadpool_parallelize_1d, pool);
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
