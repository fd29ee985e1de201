// tw-profile's command line.
#pragma once

#include <string>
#include <vector>

#include "bench/profile/model.h"

namespace tw::bench {

struct Options {
  Network network;  // empty, to measure only the machine's limits
  Settings settings;
  size_t threads = 1;
  std::vector<size_t> simulated_threads;
  std::string isa;
  double seconds = 0.1;
  bool json = false;
  bool nodes = false;
};

// Exits after --help, or with a message after a bad flag.
Options parse_options(int argc, char** argv);

}  // namespace tw::bench
