// tw-profile: times networks and operators against the limits of the machine.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "bench/profile/options.h"
#include "bench/profile/report.h"
#include "src/runtime/error.h"

namespace tw::bench {
namespace {

// Shows what is being measured on a terminal, and clears it afterwards.
class Progress {
 public:
  explicit Progress(const std::string& activity) {
    if (shown_) std::fprintf(stderr, "%s...", activity.c_str());
  }
  ~Progress() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

 private:
  bool shown_ = isatty(STDERR_FILENO) != 0;
};

void profile(const Options& options) {
  if (options.nodes) return print_nodes(options.network);
  if (!options.isa.empty()) setenv("TILEWRIGHT_MAX_ISA", options.isa.c_str(), 1);
  if (tw_isa() == nullptr) throw client::Error(TW_INVALID_ARGUMENT);
  const client::ThreadPool pool = client::create_pool(options.threads);
  tw_thread_pool_begin_burst(pool.get());
  const tw_executor& executor = *tw_thread_pool_executor(pool.get());

  Report report = {tw_isa(), executor.concurrency, options.settings.warm, Limits(executor)};
  if (!options.network.empty()) {
    const Progress progress("Measuring");
    const Model model(options.network, options.settings);
    report.profile = measure(model, options, report.limits, executor);
    report.simulations =
        simulate(model, options.simulated_threads, options.seconds * report.profile.steps.size(),
                 cache_preparation(model, options.settings.warm, executor));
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
  } catch (const tw::Failure&) {  // from the library's insides, which a model reaches into
    std::fprintf(stderr, "tw-profile: %s\n", tw_last_error());
  }
  return 1;
}
