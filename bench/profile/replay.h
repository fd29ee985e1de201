// Replays measured tasks under the scheduler's policy, as src/schedule/schedule.h describes it.
#pragma once

#include <cstddef>
#include <span>

namespace tw::bench {

// The time from the start of a step to the end of its last task, among `threads` threads. The tasks
// are shared out between at most `owners` of them.
double replay_step(std::span<const double> task_seconds, size_t owners, size_t threads);

}  // namespace tw::bench
