// The steps by which a kernel makes a row of small pixels: see ukernels/resize/kernels.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/runtime/sizes.h"
#include "ukernels/resize/kernels.h"

namespace tw {

// A unit is what one lane holds. Pixels are dense on both sides.
struct StepShape {
  // Whether a pixel is smaller than a vector, and the rows are short enough for a table.
  bool suits_steps() const;

  size_t lanes, pixel_units;
  size_t src_unit, dst_unit;  // in bytes; a lane's number is as wide as a unit of output
  size_t src_pixels, dst_pixels, strip_pixels;
};

class StepTable {
 public:
  // Output pixel i takes source pixel sources[i], and these never fall. With `pairs`, a second list
  // of steps takes the pixel after that one, or the last of the row.
  StepTable(const StepShape& shape, std::span<const size_t> sources, bool pairs);

  // The numbers of a strip's steps. Their outputs are counted from the start of the strip.
  Range strip(size_t index) const { return {strip_starts_[index], strip_starts_[index + 1]}; }
  PickSteps steps(Range range, size_t list = 0) const;
  // A value for each output pixel, as a vector for each step.
  std::vector<float> in_lanes(std::span<const float> values) const;

 private:
  struct List {
    std::vector<PickStep> steps;
    std::vector<uint8_t> picks;
  };

  size_t window_units() const {
    return std::min(shape_.lanes, shape_.src_pixels * shape_.pixel_units);
  }
  void add_step(List& list, size_t dst, std::span<const size_t> units) const;

  StepShape shape_;
  List lists_[2];
  std::vector<size_t> strip_starts_ = {0};
};

}  // namespace tw
