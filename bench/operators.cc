// Times each distinct layer of the built-in networks by itself, with warm caches.
#include <benchmark/benchmark.h>

#include <set>

#include "bench/profile/networks.h"
#include "bench/profile/workload.h"

namespace tw::bench {
namespace {

void measure(benchmark::State& state, const Layer& layer) {
  const auto threads = static_cast<size_t>(state.range(0));
  const client::ThreadPool pool = client::create_pool(threads);
  const Model model({layer}, {.warm = true});
  const Workload work(model, threads);
  const Model::Work amount = model.work_of(layer.name);
  tw_thread_pool_begin_burst(pool.get());
  for ([[maybe_unused]] auto iteration : state) work.run(tw_thread_pool_executor(pool.get()));
  state.SetLabel(work.plan().steps()[0].algorithm);
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(amount.bytes()));
  state.counters["FLOP/s"] = {2.0 * amount.direct_multiply_adds,
                              benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) {
  using namespace tw::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  if (tw_isa() == nullptr) return std::fprintf(stderr, "%s\n", tw_last_error()), 1;
  for (const auto& [network, layers] : networks()) {
    std::set<std::string> seen;
    for (const Layer& layer : layers(1)) {
      if (layer.is_glue() || !seen.insert(describe(layer)).second) continue;
      benchmark::RegisterBenchmark((network + "/" + layer.name).c_str(), measure, layer)
          ->ArgName("threads")
          ->Arg(1)
          ->Arg(2)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
