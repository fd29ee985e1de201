#include "python/bindings/running.h"

#include <map>

#include "client/client.h"

namespace tw::python {
namespace {

// The GIL guards these.
struct Pools {
  // Never destroyed, since daemon threads may still be running at exit.
  static Pools& instance() {
    static auto* pools = new Pools;
    return *pools;
  }

  std::map<size_t, client::ThreadPool> by_threads;
  size_t bursts = 0;
};

}  // namespace

size_t ThreadChoice::count(std::optional<int64_t> threads) {
  if (threads && (*threads < 1 || *threads > TW_MAX_THREADS))
    value_error("threads is {}: it must be 1 to {}, or None", *threads, TW_MAX_THREADS);
  if (!threads && default_ == 0) default_ = tw_default_threads();
  return threads ? static_cast<size_t>(*threads) : default_;
}

const tw_executor* executor_for(size_t threads) {
  Pools& pools = Pools::instance();
  client::ThreadPool& pool = pools.by_threads[threads];
  if (!pool) {
    pool = client::create_pool(threads);
    for (size_t i = 0; i < pools.bursts; ++i) tw_thread_pool_begin_burst(pool.get());
  }
  return tw_thread_pool_executor(pool.get());
}

// The memory of one large input is given back once it is clearly the exception.
void* workspace(size_t bytes) {
  constexpr size_t kAlwaysKept = size_t{32} << 20, kPatience = 8;
  thread_local client::Bytes memory;
  thread_local size_t small_runs = 0;
  small_runs = memory.size() > std::max(4 * bytes, kAlwaysKept) ? small_runs + 1 : 0;
  if (memory.size() < bytes || small_runs == kPatience) {
    memory = client::Bytes();
    memory = client::Bytes(bytes);
  }
  return memory.data();
}

void bind_bursts(nb::module_& module) {
  module.def("_begin_burst", [] {
    ++Pools::instance().bursts;
    for (const auto& [threads, pool] : Pools::instance().by_threads)
      tw_thread_pool_begin_burst(pool.get());
  });
  module.def("_end_burst", [] {
    --Pools::instance().bursts;
    for (const auto& [threads, pool] : Pools::instance().by_threads)
      tw_thread_pool_end_burst(pool.get());
  });
}

}  // namespace tw::python
