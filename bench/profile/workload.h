// A model planned for some number of threads, with the buffers to run it.
#pragma once

#include <vector>

#include "bench/profile/model.h"
#include "src/schedule/schedule.h"

namespace tw::bench {

class Workload {
 public:
  // The model must outlive this.
  Workload(const Model& model, size_t threads);

  void run(const tw_executor* executor) const {
    plan_.run(inputs_, outputs_, workspace_.data(), executor);
  }

  // Within one whole run, so each step finds the caches as it really would.
  std::vector<double> time_steps(const tw_executor* executor) const;
  // The tasks of every step in turn, all on the calling thread. Each step runs once before it is
  // timed. Otherwise the first task would pay for fetching weights that real threads fetch
  // together.
  std::vector<double> time_tasks() const;

  const client::GraphPlan& plan() const { return plan_; }
  const Schedule& schedule() const;
  const client::Bytes& output() const { return output_; }

 private:
  client::GraphPlan plan_;
  client::Bytes output_, workspace_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace tw::bench
