#include "src/dispatch/machine.h"

#include <cpuinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "src/runtime/shared_state.h"

namespace tw {
namespace {

constinit thread_local const Machine* made_up_machine = nullptr;

// Only functions of cpuinfo are called, and only the first field of this record is read. So any
// version of it serves, whichever the host has loaded.
void read_cache_size(const cpuinfo_cache* cache, size_t& bytes) {
  if (cache != nullptr && cache->size != 0) bytes = cache->size;
}

Machine detect() {
  Machine found = {.features = detect_features()};
  constexpr const char* kCap = "TILEWRIGHT_MAX_ISA";
  if (const char* cap = std::getenv(kCap); cap != nullptr && *cap != '\0')
    found.features &= features_of(parse_isa(cap, kCap)) | feature::kSeparateAdders;

  // Without that file cpuinfo would print a message before it failed.
  if (access("/proc/cpuinfo", R_OK) != 0 || !cpuinfo_initialize()) return found;
  read_cache_size(cpuinfo_get_l1d_cache(0), found.l1_bytes);
  read_cache_size(cpuinfo_get_l2_cache(0), found.l2_bytes);
  read_cache_size(cpuinfo_get_l3_cache(0), found.l3_bytes);
  // Some CPUs report an L2 that a whole cluster of cores shares.
  found.l2_bytes = std::clamp(found.l2_bytes, size_t{256} << 10, size_t{2} << 20);
  return found;
}

}  // namespace

Isa Machine::best_isa() const {
  Isa best = Isa::portable;
  for (const Isa isa : built_isas()) best = runs(isa) ? std::max(best, isa) : best;
  return best;
}

const Machine& machine() {
  static constinit Lazy<Machine> real_machine;
  return made_up_machine != nullptr ? *made_up_machine : real_machine.get(detect);
}

ScopedMachine::ScopedMachine(const Machine& made_up)
    : machine_(made_up), outer_(std::exchange(made_up_machine, &machine_)) {}

ScopedMachine::~ScopedMachine() { made_up_machine = outer_; }

}  // namespace tw
