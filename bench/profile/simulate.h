// Estimates how a network would scale to more threads than this machine has.
//
// It counts uneven tasks, and the extra work that finer cuts cause. It cannot see what threads cost
// one another: shared bandwidth, cache lines that move between cores, and the barriers themselves.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/profile/model.h"

namespace tw::bench {

struct SimulatedStep {
  std::string name;
  size_t tasks = 0;
  double seconds = 0;
  double lost_seconds = 0;  // over an equal share of its time in the plan for one thread
};

struct Simulation {
  size_t threads = 1;
  double seconds = 0;
  double balance = 0;   // the part of the threads' time that is spent in tasks
  double speed_up = 0;  // over the plan for one thread
  std::vector<SimulatedStep> worst_steps = {};
};

// Each plan is timed for about `budget` seconds, and `prepare` runs before each pass through it.
std::vector<Simulation> simulate(const Model& model, const std::vector<size_t>& thread_counts,
                                 double budget, const std::function<void()>& prepare);

}  // namespace tw::bench
