// Checks a network's output, and times its steps against the limits of the machine.
#pragma once

#include <string>
#include <vector>

#include "bench/profile/options.h"
#include "bench/profile/timing.h"

namespace tw::bench {

struct Measurement {
  std::string name, shape, algorithm, kernel;
  size_t threads, workspace_bytes, weight_bytes;
  double seconds;
  double direct_flops;    // a second, counting the operations that a direct algorithm would need
  std::string limit;      // "fma" or "memory", whichever allows less
  double share_of_limit;  // NaN, with no limit, where the type's peak is unknown
};

struct Profile {
  std::vector<Measurement> steps;
  double seconds = 0;        // of a whole run
  double setup_seconds = 0;  // to create and plan
  size_t workspace_bytes = 0;
  double difference_from_direct = 0;
};

// What precedes each timed run. Unless they are to be warm, it empties the caches and then reads
// the inputs, as whatever produced them would have.
std::function<void()> cache_preparation(const Model& model, bool warm, const tw_executor& executor);

// Throws if the output is wrong.
Profile measure(const Model& model, const Options& options, const Limits& limits,
                const tw_executor& executor);

}  // namespace tw::bench
