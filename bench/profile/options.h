// tw-profile's command line.
#pragma once

#include <string>
#include <vector>

#include "bench/profile/workload.h"

namespace tw::bench {

struct Options {
  std::vector<Layer> layers;  // none, to measure only the machine's limits
  Settings settings;
  std::string isa;
  double seconds = 0.1;
  bool json = false;
};

// Exits after --help, or with a message after a bad flag.
Options parse_options(int argc, char** argv);

}  // namespace tw::bench
