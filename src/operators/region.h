// Boxes of a tensor, which are the units of work.
//
// Every tensor is seen as NHWC: its last three dimensions are rows, columns and channels, and any
// before them together count images.
#pragma once

#include <algorithm>
#include <cstddef>

#include "src/runtime/sizes.h"
#include "tilewright.h"

namespace tw {

struct Region {
  size_t pixels() const { return images.size() * rows.size() * columns.size(); }

  Range images, rows, columns, channels;
};

struct Extents {
  static Extents of(const tw_layout& layout) {
    const auto from_end = [&](size_t i) {
      return i < layout.rank ? layout.dims[layout.rank - 1 - i] : 1;
    };
    Extents extents = {.rows = from_end(2), .columns = from_end(1), .channels = from_end(0)};
    for (size_t i = 3; i < layout.rank; ++i) extents.images *= from_end(i);
    return extents;
  }

  Region all() const { return {{0, images}, {0, rows}, {0, columns}, {0, channels}}; }
  size_t pixels() const { return images * rows * columns; }

  size_t images = 1, rows = 1, columns = 1, channels = 1;
};

// Cuts a range into even parts at multiples of a grain, from a start that is one.
class GrainSplit {
 public:
  GrainSplit() = default;
  // There are fewer parts if there are fewer grains.
  GrainSplit(Range range, size_t grain, size_t parts) : range_(range), grain_(grain) {
    const size_t grains = divide_up(range.size(), grain);
    grains_ = Split(grains, std::min(parts, grains));
  }
  static GrainSplit at_most(Range range, size_t grain, size_t part_size) {
    return {range, grain, divide_up(range.size(), round_up(part_size, grain))};
  }

  size_t parts() const { return grains_.parts(); }
  size_t largest() const { return std::min(grains_.largest() * grain_, range_.size()); }
  Range operator[](size_t part) const {
    const Range grains = grains_[part];
    return {range_.begin + grains.begin * grain_,
            std::min(range_.begin + grains.end * grain_, range_.end)};
  }

 private:
  Range range_ = {};
  size_t grain_ = 1;
  Split grains_;
};

}  // namespace tw
