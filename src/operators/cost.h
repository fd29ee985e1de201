// The parts of the cost model that the algorithms have in common. plan.h defines its unit, the
// slot.
#pragma once

#include <algorithm>
#include <cmath>

#include "src/dispatch/machine.h"
#include "src/operators/operator.h"

namespace tw {

inline constexpr double kMemoryBytesPerSlot = 5.3, kL3BytesPerSlot = 12.6, kL2BytesPerSlot = 24;

// The slots that moving these bytes takes, from the level of cache that they fit in.
inline double streaming_slots(double bytes) {
  if (bytes <= machine().l2_bytes) return bytes / kL2BytesPerSlot;
  // Other data and other cores have their share of L3, so the rate falls well before it is full.
  const double cached = std::clamp(1.3 - 1.1 * bytes / (machine().l3_bytes + 1), 0.0, 1.0);
  return bytes / std::lerp(kMemoryBytesPerSlot, kL3BytesPerSlot, cached);
}

// The slots to read weights for the first time in a run.
inline double weight_slots(double bytes, const PlanOptions& options) {
  return options.warm_weights ? streaming_slots(bytes) : bytes / kMemoryBytesPerSlot;
}

// Prefetching hides most of the shorter of the two, but not all.
inline double overlapped(double arithmetic, double traffic) {
  return std::cbrt(arithmetic * arithmetic * arithmetic + traffic * traffic * traffic);
}

// What one more pass over the weights adds, when arithmetic hides about half of it.
inline double rereading_slots(double weight_bytes) { return streaming_slots(weight_bytes) / 2; }

// What it adds for a core to read an input that other cores have written.
inline double sharing_slots(double input_bytes) { return input_bytes / 8; }

}  // namespace tw
