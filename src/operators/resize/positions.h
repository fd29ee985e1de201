// Where the outputs of a resized axis lie in its input.
//
// Positions are computed in f32, operation for operation as ONNX Runtime does. Many fall on or
// next to a tie, where any other arithmetic would choose another pixel.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "tilewright.h"

namespace tw {

// For each output, the input that it starts from, and the weight of the one after that. A weight
// is in [0, 1), and is 0 at the last input.
struct LinearTaps {
  std::vector<size_t> sources;
  std::vector<float> weights;
};

struct ResizedAxis {
  // Takes dimension 0 (height) or 1 (width) of a checked descriptor, and checks the lengths.
  ResizedAxis(const tw_resize_desc& desc, size_t dimension, size_t length);

  // Within the input.
  float position(size_t out) const;
  // For each output, the input that it copies.
  std::vector<size_t> nearest(tw_rounding rounding) const;
  LinearTaps linear() const;

  size_t input, output;
  float scale;
  tw_coordinates coordinates;
};

// The height and the width of an NHWC input.
std::array<ResizedAxis, 2> resized_axes(const tw_resize_desc& desc, const tw_layout& input);

}  // namespace tw
