// tw-profile: times layers against the limits of the machine.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "bench/profile/options.h"
#include "bench/profile/report.h"

namespace tw::bench {
namespace {

// Twice the bound on each algorithm's error.
double max_difference(tw_type type) { return type == TW_F16 ? 4e-3 : 4e-5; }

Workload prepare(const Layer& layer, const Options& options) {
  try {
    return {layer, options.settings};
  } catch (const client::Error& error) {
    if (error.status != TW_UNSUPPORTED || options.layers.size() == 1) throw;
    return {layer, {options.settings.threads, "auto", options.settings.warm}};
  }
}

Measurement measure(const Layer& layer, const Options& options, const Limits& limits,
                    const tw_executor& executor) {
  const Workload work = prepare(layer, options);
  const double difference = work.difference_from_direct(&executor);
  if (!(difference <= max_difference(layer.type))) {
    throw std::runtime_error(layer.name + " differs from the direct algorithm by " +
                             std::to_string(difference));
  }
  const std::function<void()> cool = [&] {
    evict_caches(executor);
    work.touch_input();
  };
  const bool warm = options.settings.warm;
  const double seconds = best_seconds(
      options.seconds, [&] { work.run(&executor); }, warm ? nullptr : cool);

  const tw_plan_info& info = work.info();
  const double arithmetic = 2.0 * info.multiply_adds / limits.peak_flops;
  const size_t bytes = work.bytes(), cold_bytes = warm ? 0 : bytes - work.input_bytes();
  const double memory = std::max(bytes / limits.bytes_per_second(bytes),
                                 cold_bytes / limits.bytes_per_second(SIZE_MAX));
  return {layer.name,
          describe(layer),
          info.algorithm,
          info.kernel,
          info.threads,
          info.workspace_bytes,
          info.weight_bytes,
          seconds,
          work.setup_seconds(),
          2.0 * work.direct_multiply_adds() / seconds,
          arithmetic > memory ? "fma" : "memory",
          std::max(arithmetic, memory) / seconds,
          difference};
}

// Shows what is being measured on a terminal, and clears it afterwards.
class Progress {
 public:
  Progress(size_t step, size_t steps, const std::string& name) {
    if (shown_) std::fprintf(stderr, "[%zu/%zu] %s", step, steps, name.c_str());
  }
  ~Progress() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

 private:
  bool shown_ = isatty(STDERR_FILENO) != 0;
};

void profile(const Options& options) {
  if (!options.isa.empty()) setenv("TILEWRIGHT_MAX_ISA", options.isa.c_str(), 1);
  if (tw_isa() == nullptr) throw client::Error(TW_INVALID_ARGUMENT);
  const client::ThreadPool pool = client::create_pool(options.settings.threads);
  tw_thread_pool_begin_burst(pool.get());
  const tw_executor& executor = *tw_thread_pool_executor(pool.get());

  Report report = {tw_isa(), executor.concurrency, options.settings.warm, Limits(executor), {}};
  for (const Layer& layer : options.layers) {
    const Progress progress(report.layers.size() + 1, options.layers.size(), layer.name);
    report.layers.push_back(measure(layer, options, report.limits, executor));
  }
  (options.json ? print_json : print_table)(report);
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) {
  try {
    tw::bench::profile(tw::bench::parse_options(argc, argv));
    return 0;
  } catch (const std::bad_alloc&) {
    std::fputs("tw-profile: the tensors do not fit in memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tw-profile: %s\n", error.what());
  }
  return 1;
}
