#include "bench/profile/report.h"

#include <cstdio>
#include <nlohmann/json.hpp>

namespace tw::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits::Bandwidth, bytes, read, copy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, name, shape, algorithm, kernel, threads,
                                   workspace_bytes, weight_bytes, seconds, setup_seconds,
                                   direct_flops, limit, share_of_limit, difference_from_direct)

void print_json(const Report& report) {
  const nlohmann::json json = {{"isa", report.isa},
                               {"threads", report.threads},
                               {"caches", report.warm ? "warm" : "cold"},
                               {"peak_flops", report.limits.peak_flops},
                               {"bandwidth", report.limits.bandwidth},
                               {"layers", report.layers}};
  std::puts(json.dump(2).c_str());
}

void print_table(const Report& report) {
  std::printf("%s, %zu thread%s: FMA peak %.1f GFLOP/s, memory %.1f GB/s\n\n", report.isa.c_str(),
              report.threads, report.threads == 1 ? "" : "s", report.limits.peak_flops / 1e9,
              report.limits.bytes_per_second(SIZE_MAX) / 1e9);
  if (report.layers.empty()) {
    std::printf("%12s %10s %10s\n", "working set", "read GB/s", "copy GB/s");
    for (const auto& [bytes, read, copy] : report.limits.bandwidth) {
      std::printf("%8zu KiB %10.1f %10.1f\n", bytes >> 10, read / 1e9, copy / 1e9);
    }
    return;
  }

  const auto width = [&](std::string Measurement::*column) {
    size_t widest = 9;
    for (const Measurement& layer : report.layers)
      widest = std::max(widest, (layer.*column).size());
    return static_cast<int>(widest);
  };
  const auto print_words = [&](const char* name, const char* shape, const char* algorithm,
                               const char* kernel) {
    std::printf("%-*s  %-*s  %-*s  %-*s", width(&Measurement::name), name,
                width(&Measurement::shape), shape, width(&Measurement::algorithm), algorithm,
                width(&Measurement::kernel), kernel);
  };
  print_words("layer", "shape", "algorithm", "kernel");
  std::printf(" %10s %8s %10s  %s\n", "time, us", "GFLOP/s", "workspace", "share of limit");
  double seconds = 0, setup_seconds = 0, difference = 0, weight_bytes = 0;
  for (const Measurement& layer : report.layers) {
    print_words(layer.name.c_str(), layer.shape.c_str(), layer.algorithm.c_str(),
                layer.kernel.c_str());
    std::printf(" %10.1f %8.1f %6zu KiB  %3.0f%% %s\n", layer.seconds * 1e6,
                layer.direct_flops / 1e9, (layer.workspace_bytes + 1023) >> 10,
                100 * layer.share_of_limit, layer.limit.c_str());
    seconds += layer.seconds;
    setup_seconds += layer.setup_seconds;
    weight_bytes += layer.weight_bytes;
    difference = std::max(difference, layer.difference_from_direct);
  }
  std::printf(
      "\nTotal %.3f ms with %s caches. Creating and planning took %.1f ms, and %.1f MiB of "
      "transformed weights.\nOutputs differ from the direct algorithm's by at most %.1e of the "
      "largest.\nGFLOP/s counts the operations of a direct algorithm, so Winograd can pass the "
      "peak.\n",
      seconds * 1e3, report.warm ? "warm" : "cold", setup_seconds * 1e3, weight_bytes / 0x1p20,
      difference);
}

}  // namespace tw::bench
