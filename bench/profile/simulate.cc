#include "bench/profile/simulate.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "bench/profile/replay.h"
#include "bench/profile/timing.h"
#include "bench/profile/workload.h"

namespace tw::bench {
namespace {

constexpr size_t kWorstSteps = 5;

struct Replay {
  // By name, since plans for other thread counts may take more steps for the same nodes.
  std::map<std::string, SimulatedStep> steps;
  double seconds = 0, task_seconds = 0;
};

Replay replay(const Model& model, const Workload& work, const std::vector<double>& times) {
  Replay result;
  for (const Step& step : work.schedule().steps()) {
    const double seconds = replay_step(std::span(times).subspan(step.tasks_before, step.tasks()),
                                       step.threads, work.schedule().threads());
    SimulatedStep& total = result.steps[step.name];
    total.name = model.work_of(step.name).name;
    total.tasks += step.tasks();
    total.seconds += seconds;
    result.seconds += seconds;
  }
  result.task_seconds = std::accumulate(times.begin(), times.end(), 0.0);
  return result;
}

}  // namespace

std::vector<Simulation> simulate(const Model& model, const std::vector<size_t>& thread_counts,
                                 double budget, const std::function<void()>& prepare) {
  std::vector<Simulation> simulations;
  const Workload whole(model, 1);
  for (const size_t threads : thread_counts) {
    // The two plans take turns, so that a change in the machine's speed does not enter their ratio.
    const Workload cut(model, threads);
    std::vector<double> whole_times, cut_times;
    const double end = now() + budget;
    do {
      keep_least(whole_times, best_of_each(
                                  0, [&] { return whole.time_tasks(); }, prepare));
      keep_least(cut_times, best_of_each(
                                0, [&] { return cut.time_tasks(); }, prepare));
    } while (now() < end);
    Replay alone = replay(model, whole, whole_times), shared = replay(model, cut, cut_times);

    std::vector<SimulatedStep> steps;
    for (auto& [name, step] : shared.steps) {
      step.lost_seconds = step.seconds - alone.steps[name].seconds / threads;
      steps.push_back(step);
    }
    std::ranges::sort(steps, std::greater(), &SimulatedStep::lost_seconds);
    steps.resize(std::min(steps.size(), kWorstSteps));
    simulations.push_back({.threads = threads,
                           .seconds = shared.seconds,
                           .balance = shared.task_seconds / (threads * shared.seconds),
                           .speed_up = alone.seconds / shared.seconds,
                           .worst_steps = std::move(steps)});
  }
  return simulations;
}

}  // namespace tw::bench
