// Copies the window of each output pixel into a row of a matrix, in the type that a kernel reads.
// This is im2col, for a strip of pixels at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "src/operators/conversion.h"
#include "src/operators/geometry.h"

namespace tw {

class WindowGatherer {
 public:
  struct Format {
    Type src, dst;
    size_t channels;   // in a tap
    size_t row_bytes;  // from one gathered row to the next
    // For int8: the value that stands for padding, and what is subtracted from every value.
    int zero_point = 0, shift = 0;
  };

  // All of the first `dense_bytes` of the input may be read, which is faster for short taps.
  WindowGatherer(const Geometry& geometry, size_t dense_bytes, const Format& format);

  WindowGatherer with_zero_point(int zero_point) const {
    WindowGatherer copy = *this;
    copy.format_.zero_point = zero_point;
    return copy;
  }

  // `input` is the tensor's first element. Writes up to a vector past the last row.
  void gather(const void* input, size_t first_channel, const PixelWalk& walk, Pixel first,
              size_t pixels, std::byte* rows) const;

  // Copies what the windows of some pixels in one row cover, a row of the image for each row of the
  // kernel, `row_bytes` apart. The kernel must be dense along its rows, and have no depth.
  void gather_band(const void* input, size_t first_channel, Pixel first, size_t pixels,
                   std::byte* band) const;

 private:
  void widen(const void* input, WidenArgs args) const;
  void pad(std::byte* dst, size_t taps) const;
  void gather_clipped(const void* input, const void* corner, Pixel pixel, std::byte* dst) const;
  // The taps in one slice, for adjacent pixels that are all interior, or just one.
  void gather_slice(const void* input, const void* corner, Pixel pixel, size_t pixels,
                    std::byte* dst) const;

  Geometry geometry_;
  Format format_;
  Widener widener_;

  bool dense_taps_;   // whether the taps along a kernel row are adjacent in memory
  size_t tap_bytes_;  // once gathered
  size_t dense_bytes_;
  bool spills_;  // whether a row's last run may reach into the next row
};

}  // namespace tw
