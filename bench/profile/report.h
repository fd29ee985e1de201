// What tw-profile prints.
#pragma once

#include <string>
#include <vector>

#include "bench/profile/measure.h"
#include "bench/profile/simulate.h"

namespace tw::bench {

struct Report {
  std::string isa;
  size_t threads;
  bool warm;
  Limits limits;
  Profile profile = {};  // with no steps, if only the limits were measured
  std::vector<Simulation> simulations = {};
};

void print_table(const Report& report);
void print_json(const Report& report);

// The layers of a built-in network as JSON, with the fields that those networks use.
void print_nodes(const Network& network);

}  // namespace tw::bench
