// The geometry of a window that slides over NHWC images.
#pragma once

#include <algorithm>
#include <cstddef>

#include "src/runtime/memory.h"
#include "src/runtime/sizes.h"
#include "tilewright.h"

namespace tw {

// The i below `count` for which start + i * step lies in [0, length).
inline Range inside(ptrdiff_t start, size_t step, size_t count, size_t length) {
  // Windows seldom cross an edge, and only those that do pay for a division.
  const ptrdiff_t room = static_cast<ptrdiff_t>(length) - start;
  if (room <= 0) return {0, 0};
  const size_t end = (count - 1) * step < static_cast<size_t>(room) ? count : divide_up(room, step);
  return {start >= 0 ? 0 : std::min(divide_up(-start, step), end), end};
}

// Bits [range.begin, range.end), of at most 64.
inline uint64_t bits(Range range) {
  return range.empty() ? 0 : ~uint64_t{0} >> (64 - range.size()) << range.begin;
}

// A window's path along one dimension.
struct Axis {
  // Windows that each hold the whole input, for a plan whose reads no narrower ones describe.
  static Axis over_all(size_t input, size_t output) {
    return {.input = input, .output = output, .kernel = input + output, .padding = output};
  }

  static Axis one_to_one(size_t length) { return {.input = length, .output = length}; }

  size_t input = 1, output = 1;  // lengths
  size_t kernel = 1, stride = 1, dilation = 1;
  size_t padding = 0, end_padding = 0;

  size_t extent() const { return dilation * (kernel - 1) + 1; }
  // Whether each output reads just the input in its place.
  bool is_one_to_one() const { return kernel == 1 && stride == 1 && input == output; }
  // The input position of an output's first tap.
  ptrdiff_t start(size_t out) const { return static_cast<ptrdiff_t>(out * stride - padding); }
  // The taps of an output that are not in the padding.
  Range taps(size_t out) const { return inside(start(out), dilation, kernel, input); }
  // How many taps of an output are in the input or its padding. With ceil_mode, some may not be.
  size_t padded_taps(size_t out) const {
    return inside(start(out) + static_cast<ptrdiff_t>(padding), dilation, kernel,
                  padding + input + end_padding)
        .size();
  }
  // The outputs that have no tap in the padding.
  Range interior() const;
  // The share of taps that are not in the padding for at least one of `together` adjacent outputs.
  double live_share(size_t together = 1) const;
};

// The product of two of these is within kMaxBytes.
inline constexpr size_t kMaxWindow = limit_by_width(20, 14);

// Axes 0 and 1 are the height and the width. Only volumes have this one.
inline constexpr size_t kDepthAxis = 2;
inline constexpr const char* kAxisNames[] = {"height", "width", "depth"};

// A caller's window, with the flags of its descriptor.
struct Window : tw_window {
  // These check it.
  static Window of(const tw_window& given, tw_window_flags flags);
  static Window of(const tw_window3d& given, tw_window_flags flags);

  // With no lengths yet.
  Axis along(size_t axis) const;
  void set(size_t axis, const Axis& path);

  tw_window_flags flags = 0;
  size_t axes = 2;
  Axis z = {};  // along the depth
};

// Slides a window along one of its axes.
Axis slide(const Window& window, size_t dimension, size_t length, bool ceil_mode = false);

struct Pixel {
  size_t n, y, x;
};

// Strides in bytes.
struct ImageStrides {
  size_t image = 0, row = 0, pixel = 0;

  // Sees a tensor of any rank as region.h does. Its images must be evenly spaced.
  static ImageStrides of(const tw_layout& layout) {
    const auto from_end = [&](size_t i) {
      return i < layout.rank ? layout.strides[layout.rank - 1 - i] : 0;
    };
    size_t images = 3;
    while (images + 1 < layout.rank && layout.dims[layout.rank - 1 - images] == 1) ++images;
    return {.image = from_end(images), .row = from_end(2), .pixel = from_end(1)};
  }
  // y and x may lie in the padding.
  template <class T>
  T* at(T* first, size_t n, size_t y, size_t x) const {
    return advance(first, n * image + y * row + x * pixel);
  }
};

}  // namespace tw
