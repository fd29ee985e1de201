// Cuts a plan's work into tasks, for threads to finish together.
#pragma once

#include <cstddef>

#include "src/operators/plan.h"

namespace tw {

class TaskGrid {
 public:
  // Of a few cuts of the pixels and the channels, the one that the plan's costs say ends soonest.
  TaskGrid(const Plan& plan, size_t threads);

  size_t tasks() const { return pixel_parts() * channels_.parts(); }
  // Neighbouring tasks have neighbouring pixels, so a thread reads what it wrote a step before.
  Region operator[](size_t task) const;

 private:
  TaskGrid(const Plan& plan, size_t pixel_parts, size_t column_parts, size_t channel_parts);

  size_t pixel_parts() const { return images_.parts() * rows_.parts() * columns_.parts(); }
  double finishing_slots(const Plan& plan, size_t threads) const;

  GrainSplit images_, rows_, columns_, channels_;
};

}  // namespace tw
