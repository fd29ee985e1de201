#include "bench/profile/workload.h"

#include <numeric>

#include "bench/profile/timing.h"
#include "src/api/graph_handles.h"

namespace tw::bench {
namespace {

std::vector<double> intervals(std::vector<double> instants) {
  std::adjacent_difference(instants.begin(), instants.end(), instants.begin());
  return {instants.begin() + 1, instants.end()};
}

}  // namespace

Workload::Workload(const Model& model, size_t threads)
    : plan_(model.graph(), model.input_layouts(), threads),
      output_(client::dense_bytes(plan_.outputs()[0])),
      workspace_(plan_.info().workspace_bytes),
      outputs_{output_.data()} {
  for (const client::Bytes& input : model.inputs()) inputs_.push_back(input.data());
}

const Schedule& Workload::schedule() const { return plan_.get()->checked->plan.schedule(); }

std::vector<double> Workload::time_steps(const tw_executor* executor) const {
  std::vector<double> instants;
  instants.reserve(plan_.info().step_count + 1);
  // A run asks whether it is cancelled just before each step, however many threads it has.
  const auto note_time = [](void* list) {
    static_cast<std::vector<double>*>(list)->push_back(now());
    return false;
  };
  plan_.run(inputs_, outputs_, workspace_.data(), executor, note_time, &instants);
  instants.push_back(now());
  return intervals(std::move(instants));
}

std::vector<double> Workload::time_tasks() const {
  const RunMemory memory = {inputs_.data(), outputs_.data(), workspace_.data()};
  std::vector<double> times;
  for (const Step& step : schedule().steps()) {
    for (size_t task = 0; task < step.tasks(); ++task) schedule().run_task(step, task, memory);
    for (size_t task = 0; task < step.tasks(); ++task) {
      const double start = now();
      schedule().run_task(step, task, memory);
      times.push_back(now() - start);
    }
  }
  return times;
}

}  // namespace tw::bench
