// What the CPU can do, and the kernels that follow from it.
#pragma once

#include <cstddef>
#include <vector>

#include "kernel_table.h"
#include "ukernels/kernel.h"

namespace tw {

struct Machine {
  Isa isa;  // the best tier that the CPU runs, this build has and TILEWRIGHT_MAX_ISA allows
  size_t l1_bytes, l2_bytes;  // data caches, for each core
  size_t l3_bytes;            // shared; 0 if there is none
};

// Detected on first use. Fails if TILEWRIGHT_MAX_ISA names no tier.
const Machine& machine();

// As TILEWRIGHT_MAX_ISA spells it.
const char* isa_name(Isa isa);

// Whether every CPU with `tier` runs code for `isa`.
bool includes(Isa tier, Isa isa);

// The usable kernels that satisfy `wanted`, from the best ISA that has any, in manifest order.
template <class Kernel, class Predicate>
std::vector<const Kernel*> find_kernels(Predicate wanted) {
  const Isa tier = machine().isa;
  std::vector<const Kernel*> found;
  for (const Kernel* kernel : kernel_table<Kernel>()) {
    if (!wanted(*kernel) || !includes(tier, kernel->isa)) continue;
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
