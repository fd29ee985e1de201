#include "src/operators/resize/step_table.h"

#include <algorithm>

namespace tw {

bool StepShape::suits_steps() const {
  // A step may hold only one pixel, and takes a few vectors to describe.
  constexpr size_t kMostPixels = size_t{1} << 16;
  return pixel_units < lanes && dst_pixels <= kMostPixels;
}

StepTable::StepTable(const StepShape& shape, std::span<const size_t> sources, bool pairs)
    : shape_(shape) {
  const size_t units = shape.pixel_units, lists = pairs ? 2 : 1;
  for (size_t first = 0; first < shape.dst_pixels; first += shape.strip_pixels) {
    const size_t end = std::min(shape.strip_pixels, shape.dst_pixels - first) * units;
    for (size_t done = 0, count = 0; done < end; done += count) {
      // A step takes outputs for as long as the sources of each list fit in a window.
      size_t taken[2][kMaxLanes], lowest[2] = {SIZE_MAX, SIZE_MAX}, highest[2] = {};
      for (count = 0; count < std::min(shape.lanes, end - done); ++count) {
        const size_t pixel = sources[first + (done + count) / units];
        bool fits = true;
        for (size_t k = 0; k < lists; ++k) {
          const size_t unit =
              std::min(pixel + k, shape.src_pixels - 1) * units + (done + count) % units;
          taken[k][count] = unit;
          lowest[k] = std::min(lowest[k], unit), highest[k] = std::max(highest[k], unit);
          fits = fits && highest[k] - lowest[k] < shape.lanes;
        }
        if (!fits) break;
      }
      for (size_t k = 0; k < lists; ++k) add_step(lists_[k], done, {taken[k], count});
    }
    strip_starts_.push_back(lists_[0].steps.size());
  }
}

void StepTable::add_step(List& list, size_t dst, std::span<const size_t> units) const {
  // The last windows move back, so as not to pass the end of the row.
  const size_t window =
      std::min(std::ranges::min(units), shape_.src_pixels * shape_.pixel_units - window_units());
  list.steps.push_back({.src = static_cast<uint32_t>(window * shape_.src_unit),
                        .dst = static_cast<uint32_t>(dst * shape_.dst_unit)});
  const size_t start = list.picks.size();
  list.picks.resize(start + shape_.lanes * shape_.dst_unit);
  // Every supported CPU is little-endian, so a lane's number is its first byte.
  for (size_t i = 0; i < units.size(); ++i)
    list.picks[start + i * shape_.dst_unit] = static_cast<uint8_t>(units[i] - window);
}

PickSteps StepTable::steps(Range range, size_t list) const {
  return {.steps = &lists_[list].steps[range.begin],
          .count = range.size(),
          .picks = &lists_[list].picks[range.begin * shape_.lanes * shape_.dst_unit],
          .window_bytes = window_units() * shape_.src_unit};
}

std::vector<float> StepTable::in_lanes(std::span<const float> values) const {
  std::vector<float> lanes;
  lanes.reserve(lists_[0].steps.size() * shape_.lanes);
  for (size_t index = 0; index + 1 < strip_starts_.size(); ++index) {
    for (size_t step = strip(index).begin; step < strip(index).end; ++step) {
      const size_t unit = lists_[0].steps[step].dst / shape_.dst_unit;
      for (size_t i = 0; i < shape_.lanes; ++i) {
        const size_t pixel = index * shape_.strip_pixels + (unit + i) / shape_.pixel_units;
        lanes.push_back(values[std::min(pixel, values.size() - 1)]);
      }
    }
  }
  return lanes;
}

}  // namespace tw
