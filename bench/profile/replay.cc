#include "bench/profile/replay.h"

#include <algorithm>
#include <vector>

#include "src/runtime/sizes.h"

namespace tw::bench {
namespace {

// A thread without a share waits this long before it helps, as in src/schedule/schedule.cc.
constexpr double kOwnersSeconds = 10e-6;

}  // namespace

double replay_step(std::span<const double> task_seconds, size_t owners, size_t threads) {
  owners = std::min({owners, threads, task_seconds.size()});
  const Split split(task_seconds.size(), owners);
  std::vector<Range> unclaimed(owners);
  std::vector<double> free_at(threads, kOwnersSeconds);
  for (size_t owner = 0; owner < owners; ++owner)
    unclaimed[owner] = split[owner], free_at[owner] = 0;

  double end = 0;
  for (size_t claimed = 0; claimed < task_seconds.size(); ++claimed) {
    const size_t thread = std::ranges::min_element(free_at) - free_at.begin();
    size_t owner = thread % owners;
    while (unclaimed[owner].empty()) owner = (owner + 1) % owners;
    free_at[thread] += task_seconds[unclaimed[owner].begin++];
    end = std::max(end, free_at[thread]);
  }
  return end;
}

}  // namespace tw::bench
