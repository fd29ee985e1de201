// What tw-profile prints.
#pragma once

#include <string>
#include <vector>

#include "bench/profile/timing.h"

namespace tw::bench {

struct Measurement {
  std::string name, shape, algorithm, kernel;
  size_t threads, workspace_bytes, weight_bytes;
  double seconds, setup_seconds;
  double direct_flops;  // a second, counting the operations that a direct algorithm would need
  std::string limit;    // "fma" or "memory", whichever allows less
  double share_of_limit;
  double difference_from_direct;
};

struct Report {
  std::string isa;
  size_t threads;
  bool warm;
  Limits limits;
  std::vector<Measurement> layers;
};

void print_table(const Report& report);
void print_json(const Report& report);

}  // namespace tw::bench
