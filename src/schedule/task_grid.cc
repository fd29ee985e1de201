#include "src/schedule/task_grid.h"

#include <algorithm>
#include <cmath>

namespace tw {
namespace {

// Claiming a task, and starting its loops and prefetches.
constexpr double kTaskSlots = 2500;
// Threads start and run unevenly, so the last task ends about this share of itself late.
constexpr double kLateness = 0.04;
// Tasks that share an input also fetch it from each other's caches, and wait for it.
constexpr double kSharedInputFactor = 2;
// Parts of rows stream less well than whole ones.
constexpr double kShortRowsFactor = 1.04;
constexpr size_t kMostEvenColumnParts = 4;

}  // namespace

TaskGrid::TaskGrid(const Plan& plan, size_t pixel_parts, size_t column_parts,
                   size_t channel_parts) {
  const Region all = plan.extents.all();
  images_ = {all.images, plan.grain.images, pixel_parts};
  rows_ = {all.rows, plan.grain.rows, divide_up(pixel_parts, images_.parts() * column_parts)};
  columns_ = {all.columns, plan.grain.columns,
              divide_up(pixel_parts, images_.parts() * rows_.parts())};
  channels_ = {all.channels, plan.grain.channels, channel_parts};
}

TaskGrid::TaskGrid(const Plan& plan, size_t threads) : TaskGrid(plan, 1, 1, 1) {
  if (threads == 1) return;
  constexpr size_t kRounds[] = {1, 2, 3, 4, 6, 8};
  const size_t grains = divide_up(plan.extents.channels, plan.grain.channels);
  double best = INFINITY;
  const auto consider = [&](size_t pixel_parts, size_t channel_parts) {
    // Whole rows are best, unless they do not divide evenly.
    for (size_t column_parts = 1; column_parts <= kMostEvenColumnParts; column_parts *= 2) {
      if (column_parts > 1 && (pixel_parts % column_parts != 0 || pixel_parts == 0)) break;
      const TaskGrid grid(plan, std::max<size_t>(pixel_parts, 1), column_parts, channel_parts);
      const double slots =
          grid.finishing_slots(plan, threads) * (column_parts > 1 ? kShortRowsFactor : 1);
      if (slots < best) best = slots, *this = grid;
    }
  };
  for (size_t parts = 1; parts <= std::min(grains, 8 * threads); parts += 1 + parts / 8) {
    for (const size_t rounds : kRounds) consider(rounds * threads / parts, parts);
  }
  for (const size_t rounds : kRounds) consider(1, rounds * threads);
}

double TaskGrid::finishing_slots(const Plan& plan, size_t threads) const {
  const Cost& cost = plan.cost;
  const auto task_slots = [&](double pixel_share, double channel_share) {
    // A little less than a whole number of blocks must not round up to one more.
    const double extra_blocks =
        std::ceil(pixel_share * cost.blocks - 1e-6) - pixel_share * std::ceil(cost.blocks);
    return cost.slots * pixel_share * channel_share +
           cost.block_slots * channel_share * std::max(extra_blocks, 0.0) +
           kSharedInputFactor * cost.input_slots * pixel_share * (1 - channel_share) + kTaskSlots;
  };
  const double longest = task_slots(
      1.0 * images_.largest() * rows_.largest() * columns_.largest() / plan.extents.pixels(),
      1.0 * channels_.largest() / plan.extents.channels);
  const double total = tasks() * task_slots(1.0 / pixel_parts(), 1.0 / channels_.parts());
  // Uneven tasks may pack better than whole rounds of the longest.
  return std::min(divide_up(tasks(), threads) * longest,
                  total / threads + longest * (1 - 1.0 / threads)) +
         kLateness * longest;
}

Region TaskGrid::operator[](size_t task) const {
  const auto next = [&](const GrainSplit& split) {
    if (split.parts() == 1) return split[0];
    const Range part = split[task % split.parts()];
    task /= split.parts();
    return part;
  };
  const Range channels = next(channels_), columns = next(columns_), rows = next(rows_);
  return {.images = next(images_), .rows = rows, .columns = columns, .channels = channels};
}

}  // namespace tw
