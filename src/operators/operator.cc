#include "src/operators/operator.h"

#include <algorithm>
#include <string_view>

#include "src/dispatch/machine.h"
#include "src/runtime/error.h"

namespace tw {

void Plan::use_threads(double slots, size_t max_threads) {
  constexpr double kWakingFactor = 16;
  const double shares = slots / machine().slots_per_thread;
  threads = static_cast<size_t>(std::clamp<double>(shares, 1, max_threads));
  threads_worth_waking =
      static_cast<size_t>(std::clamp<double>(shares / kWakingFactor, 1, max_threads));
}

double streaming_slots(double bytes) {
  if (bytes <= machine().l2_bytes) return bytes / 24;
  // Other data and other cores have their share of L3, so the rate falls well before it is full.
  const double cached = std::clamp(1.3 - 1.1 * bytes / (machine().l3_bytes + 1), 0.0, 1.0);
  return bytes / (kMemoryBytesPerSlot + cached * (12.6 - kMemoryBytesPerSlot));
}

Clamp check_clamp(const tw_clamp& clamp) {
  if (!(clamp.min <= clamp.max)) {
    invalid("clamp is [%g, %g]: min must be at most max, and neither NaN", clamp.min, clamp.max);
  }
  return {clamp.min, clamp.max};
}

void require_direct(const tw_plan_desc& desc) {
  const std::string_view name = desc.algorithm;
  if (name != "auto" && name != "direct") {
    unsupported(R"(algorithm is "%.40s": this operator has only "direct")", desc.algorithm);
  }
}

}  // namespace tw
