#include "src/operators/resize/positions.h"

#include <algorithm>
#include <cmath>

#include "src/operators/volumes.h"
#include "src/runtime/error.h"

namespace tw {
namespace {

// Past this, f32 cannot tell neighbouring pixels apart.
constexpr size_t kMaxLength = size_t{1} << 24;

float unbounded_position(const ResizedAxis& axis, float x) {
  const auto input = static_cast<float>(axis.input), output = static_cast<float>(axis.output);
  switch (axis.coordinates) {
    case TW_ASYMMETRIC:
      return x / axis.scale;
    case TW_ALIGN_CORNERS:
      return axis.output == 1 ? 0 : x * (input - 1) / (output - 1);
    case TW_HALF_PIXEL_SYMMETRIC: {
      const float shift = input / 2 * (1 - output / (axis.scale * input));
      return static_cast<float>(shift + (x + 0.5) / axis.scale - 0.5);
    }
    default:
      if (axis.coordinates == TW_PYTORCH_HALF_PIXEL && axis.output == 1) return 0;
      return (x + 0.5F) / axis.scale - 0.5F;
  }
}

bool rounds_up(float fraction, tw_rounding rounding) {
  // ONNX Runtime takes a position this close to the middle for a tie.
  constexpr float kTie = 1e-6F;
  switch (rounding) {
    case TW_ROUND_PREFER_FLOOR:
      return fraction - 0.5F > kTie;
    case TW_ROUND_PREFER_CEIL:
      return fraction - 0.5F >= -kTie;
    default:
      return rounding == TW_CEIL && fraction > 0;
  }
}

}  // namespace

ResizedAxis::ResizedAxis(const ResizeDesc& desc, size_t dimension, size_t length)
    : input(length),
      output(desc.sizes[dimension]),
      scale(desc.scales[dimension]),
      coordinates(desc.coordinates) {
  const char* name = kAxisNames[dimension];
  const double wanted =
      output != 0 ? static_cast<double>(output) : std::floor(scale * static_cast<float>(input));
  if (input > kMaxLength || wanted > kMaxLength)
    unsupported("the %s goes from %zu to %.0f: the limit for resizing is 2^24", name, input,
                wanted);
  if (output == 0) {
    output = static_cast<size_t>(wanted);
  } else {
    if (input == 0) invalid("the input's %s is 0, so it cannot be resized to %zu", name, output);
    scale = static_cast<float>(output) / static_cast<float>(input);
  }
}

std::array<ResizedAxis, 3> resized_axes(const ResizeDesc& desc, const tw_layout& input) {
  const auto along = [&](size_t axis) {
    return ResizedAxis(desc, axis, axis < desc.axes ? input.dims[dimension_of(axis, input)] : 1);
  };
  std::array axes = {along(0), along(1), along(kDepthAxis)};
  // ONNX Runtime copies an image that keeps its size, even if a scale is a little over 1.
  if (std::ranges::all_of(axes,
                          [](const ResizedAxis& axis) { return axis.output == axis.input; })) {
    for (ResizedAxis& axis : axes) axis.scale = 1;
  }
  return axes;
}

float ResizedAxis::position(size_t out) const {
  const auto x = static_cast<float>(out);
  return scale == 1 ? x
                    : std::clamp(unbounded_position(*this, x), 0.0F, static_cast<float>(input - 1));
}

std::vector<size_t> ResizedAxis::nearest(tw_rounding rounding) const {
  LinearTaps taps = linear();
  for (size_t i = 0; i < output; ++i)
    taps.sources[i] += rounds_up(taps.weights[i], rounding) ? 1 : 0;
  return std::move(taps.sources);
}

LinearTaps ResizedAxis::linear() const {
  LinearTaps taps = {std::vector<size_t>(output), std::vector<float>(output)};
  for (size_t i = 0; i < output; ++i) {
    const float x = position(i);
    taps.sources[i] = static_cast<size_t>(x);
    taps.weights[i] = x - static_cast<float>(taps.sources[i]);
  }
  return taps;
}

}  // namespace tw
