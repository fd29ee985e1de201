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

// Either descriptor, with its axes in the order of a window's. An image keeps its depth.
struct ResizeDesc {
  explicit ResizeDesc(const auto& given)
      : axes(std::size(given.sizes)),
        interpolation(given.interpolation),
        coordinates(given.coordinates),
        rounding(given.rounding) {
    for (size_t axis = 0; axis < axes; ++axis)
      scales[axis] = given.scales[given_index(axis)], sizes[axis] = given.sizes[given_index(axis)];
  }
  size_t given_index(size_t axis) const { return (axis + axes - 2) % axes; }

  size_t axes;
  tw_interpolation interpolation;
  tw_coordinates coordinates;
  tw_rounding rounding;
  float scales[3] = {1, 1, 1};
  size_t sizes[3] = {};
};

struct ResizedAxis {
  // Takes one axis of a checked descriptor, and checks the lengths.
  ResizedAxis(const ResizeDesc& desc, size_t dimension, size_t length);

  // Within the input.
  float position(size_t out) const;
  // For each output, the input that it copies.
  std::vector<size_t> nearest(tw_rounding rounding) const;
  LinearTaps linear() const;

  size_t input, output;
  float scale;
  tw_coordinates coordinates;
};

// The height, the width and the depth, which is 1 for an image.
std::array<ResizedAxis, 3> resized_axes(const ResizeDesc& desc, const tw_layout& input);

}  // namespace tw
