// The parts of the cost model, and of sharing work out, that the algorithms have in common.
#pragma once

#include <cmath>
#include <cstddef>

#include "src/dispatch/machine.h"
#include "src/operators/operator.h"
#include "src/runtime/sizes.h"

namespace tw {

// Slots to read weights for the first time in a run.
inline double weight_slots(double bytes, const tw_plan_desc& desc) {
  return desc.warm_weights ? streaming_slots(bytes) : bytes / kMemoryBytesPerSlot;
}

// Prefetching hides most of the shorter of the two, but not all.
inline double overlapped(double arithmetic, double traffic) {
  return std::cbrt(std::pow(arithmetic, 3) + std::pow(traffic, 3));
}

struct TaskGrid {
  size_t pixel_parts, channel_parts;
};

// Cuts a group's work more finely than `least`, and no more than `most`, until the threads can
// finish together. Each pixel part reads all its weights and each channel part all its input, so
// `channels_first` says that the weights are the larger, and worth splitting rows of output for.
inline TaskGrid share_out(TaskGrid least, TaskGrid most, size_t groups, size_t threads,
                          bool channels_first) {
  TaskGrid grid = least;
  const auto uneven = [&] {
    const size_t tasks = groups * grid.pixel_parts * grid.channel_parts;
    return round_up(tasks, threads) * 16 > tasks * 17;
  };
  const auto refine = [&](size_t& parts, size_t limit) {
    while (parts < limit && uneven()) ++parts;
  };
  if (channels_first) refine(grid.channel_parts, most.channel_parts);
  refine(grid.pixel_parts, most.pixel_parts);
  refine(grid.channel_parts, most.channel_parts);
  return grid;
}

}  // namespace tw
