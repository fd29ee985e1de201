#include "bench/profile/report.h"

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace tw::bench {
namespace {

void print_simulation(const Simulation& simulation) {
  std::printf(
      "\nSimulated on %zu threads: %.3f ms, balance %.0f%%, %.2fx one thread. Most is lost in:\n",
      simulation.threads, simulation.seconds * 1e3, 100 * simulation.balance, simulation.speed_up);
  for (const SimulatedStep& step : simulation.worst_steps) {
    std::printf("%9.1f of %7.1f us %5zu task%s  %s\n", step.lost_seconds * 1e6, step.seconds * 1e6,
                step.tasks, step.tasks == 1 ? " " : "s", step.name.c_str());
  }
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits::Bandwidth, bytes, read, copy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, name, shape, algorithm, kernel, threads,
                                   workspace_bytes, weight_bytes, seconds, direct_flops, limit,
                                   share_of_limit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SimulatedStep, name, tasks, seconds, lost_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Simulation, threads, seconds, balance, speed_up, worst_steps)
NLOHMANN_JSON_SERIALIZE_ENUM(Kind, {{Kind::pack, nullptr},
                                    {Kind::conv, "conv"},
                                    {Kind::fully_connected, "fully-connected"},
                                    {Kind::max_pool, "max-pool"},
                                    {Kind::reduce, "mean"},
                                    {Kind::depth_to_space, "depth-to-space"},
                                    {Kind::elementwise, "elementwise"},
                                    {Kind::concat, "concat"},
                                    {Kind::flatten, "flatten"}})

void print_nodes(const Network& network) {
  nlohmann::json nodes;
  for (const Layer& layer : network) {
    nlohmann::json node = {{"name", layer.name},
                           {"kind", layer.kind},
                           {"sources", layer.sources},
                           {"input", layer.input}};
    const tw_window& window = layer.window;
    const tw_elementwise_desc& desc = layer.elementwise;
    if (layer.is_filter()) node.update({{"outputs", layer.outputs}, {"groups", layer.groups}});
    if (layer.kind == Kind::conv || layer.kind == Kind::max_pool)
      node.update(
          {{"kernel", window.kernel}, {"stride", window.stride}, {"padding", window.padding}});
    if (layer.kind == Kind::depth_to_space)
      node.update(
          {{"block", layer.blocks.block}, {"order", layer.blocks.order == TW_DCR ? "dcr" : "crd"}});
    if (layer.kind == Kind::elementwise)
      node.update({{"function", tw_function_name(desc.function)},
                   {"alpha", desc.alpha},
                   {"beta", desc.beta}});
    nodes.push_back(node);
  }
  std::puts(nodes.dump(2).c_str());
}

void print_json(const Report& report) {
  const Profile& profile = report.profile;
  nlohmann::json json = {{"isa", report.isa},
                         {"threads", report.threads},
                         {"caches", report.warm ? "warm" : "cold"},
                         {"peak_flops", report.limits.peak_flops},
                         {"bandwidth", report.limits.bandwidth},
                         {"layers", profile.steps}};
  const nlohmann::json whole = {{"seconds", profile.seconds},
                                {"setup_seconds", profile.setup_seconds},
                                {"workspace_bytes", profile.workspace_bytes},
                                {"difference_from_direct", profile.difference_from_direct}};
  if (!profile.steps.empty()) json.update(whole);
  // What is known of the whole run is then known of its one layer.
  if (profile.steps.size() == 1) json["layers"][0].update(whole);
  if (!report.simulations.empty()) json["simulations"] = report.simulations;
  std::puts(json.dump(2).c_str());
}

void print_table(const Report& report) {
  std::printf("%s, %zu thread%s: FMA peak %.1f GFLOP/s, memory %.1f GB/s\n\n", report.isa.c_str(),
              report.threads, report.threads == 1 ? "" : "s", report.limits.peak_flops / 1e9,
              report.limits.bytes_per_second(SIZE_MAX) / 1e9);
  const Profile& profile = report.profile;
  if (profile.steps.empty()) {
    std::printf("%12s %10s %10s\n", "working set", "read GB/s", "copy GB/s");
    for (const auto& [bytes, read, copy] : report.limits.bandwidth) {
      std::printf("%8zu KiB %10.1f %10.1f\n", bytes >> 10, read / 1e9, copy / 1e9);
    }
    return;
  }

  const auto width = [&](std::string Measurement::*column) {
    size_t widest = 9;
    for (const Measurement& layer : profile.steps)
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
  double seconds = 0, weight_bytes = 0;
  for (const Measurement& layer : profile.steps) {
    print_words(layer.name.c_str(), layer.shape.c_str(), layer.algorithm.c_str(),
                layer.kernel.c_str());
    std::printf(" %10.1f %8.1f %6zu KiB", layer.seconds * 1e6, layer.direct_flops / 1e9,
                (layer.workspace_bytes + 1023) >> 10);
    if (!std::isnan(layer.share_of_limit))
      std::printf("  %3.0f%% %s", 100 * layer.share_of_limit, layer.limit.c_str());
    std::puts("");
    seconds += layer.seconds;
    weight_bytes += layer.weight_bytes;
  }
  std::printf(
      "\nTotal %.3f ms with %s caches. A whole run takes %.3f ms and %.1f MiB of workspace.\n",
      seconds * 1e3, report.warm ? "warm" : "cold", profile.seconds * 1e3,
      profile.workspace_bytes / 0x1p20);
  std::printf("Creating and planning took %.1f ms, and %.1f MiB of transformed weights.\n",
              profile.setup_seconds * 1e3, weight_bytes / 0x1p20);
  std::printf("Outputs differ from the direct algorithm's by at most %.1e of the largest.\n",
              profile.difference_from_direct);
  std::puts("GFLOP/s counts the operations of a direct algorithm, so Winograd can pass the peak.");
  for (const Simulation& simulation : report.simulations) print_simulation(simulation);
}

}  // namespace tw::bench
