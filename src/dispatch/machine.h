// What the CPU can do, and the kernels that follow from it.
#pragma once

#include <cstddef>
#include <vector>

#include "kernel_table.h"
#include "src/dispatch/features.h"

namespace tw {

// Everything about the hardware that planning depends on.
struct Machine {
  bool runs(Isa isa) const { return (features_of(isa) & ~features) == 0; }
  // The last of this build's ISAs that it runs.
  Isa best_isa() const;

  Features features = 0;
  // Data caches. Modest ones stand in for those that cpuinfo cannot see, as under an emulator.
  size_t l1_bytes = 32 << 10, l2_bytes = 512 << 10;  // for each core
  size_t l3_bytes = 0;                               // shared
  // With less work than this, starting a spinning thread and moving data to its cache cost more
  // than the thread saves.
  double slots_per_thread = 16'000;
  // The most that all the plans in the process may keep of weights in Winograd's domain.
  size_t weight_cache_bytes = 32 << 20;
};

// The machine that this thread plans for. The real one is detected on first use, without the
// features that TILEWRIGHT_MAX_ISA rules out; that fails if the variable names no ISA.
const Machine& machine();

// Has this thread create operators and plans for a made-up machine, until the end of the scope.
class ScopedMachine {
 public:
  explicit ScopedMachine(const Machine& made_up);
  ScopedMachine(const ScopedMachine&) = delete;
  ScopedMachine& operator=(const ScopedMachine&) = delete;
  ~ScopedMachine();

 private:
  Machine machine_;
  const Machine* outer_;
};

// The usable kernels that satisfy `wanted`, from the best ISA that has any, in manifest order.
template <class Kernel, class Predicate>
std::vector<const Kernel*> find_kernels(Predicate wanted) {
  const Machine& target = machine();
  std::vector<const Kernel*> found;
  for (const Kernel* kernel : kernel_table<Kernel>()) {
    if (!wanted(*kernel) || !target.runs(kernel->isa)) continue;
    if (!found.empty() && kernel->isa > found[0]->isa) found.clear();
    if (found.empty() || kernel->isa == found[0]->isa) found.push_back(kernel);
  }
  return found;
}

// The first of those, or null.
template <class Kernel, class Predicate>
const Kernel* find_kernel(Predicate wanted) {
  const auto found = find_kernels<Kernel>(wanted);
  return found.empty() ? nullptr : found[0];
}

template <class Kernel>
const Kernel* find_kernel() {
  return find_kernel<Kernel>([](const Kernel&) { return true; });
}

}  // namespace tw
