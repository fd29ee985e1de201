// Windows over NHWC tensors, and the order in which a region's pixels are visited.
#pragma once

#include <algorithm>
#include <cstddef>

#include "src/operators/plan.h"
#include "src/operators/window.h"

namespace tw {

struct Geometry {
  Geometry(const Tensors& tensors, const Axis& down, const Axis& across);
  // For the slices of one volume.
  Geometry(const Tensors& tensors, const Axis& down, const Axis& across, const Axis& deep);
  // For windows of one pixel.
  explicit Geometry(const Tensors& tensors);

  size_t pixels() const { return batch * h.output * w.output; }
  size_t taps() const { return z.kernel * h.kernel * w.kernel; }
  // The first tap of a pixel's window, which may lie in the padding.
  template <class T>
  T* corner(T* first, Pixel pixel) const {
    return input.at(first, z.start(pixel.n), h.start(pixel.y), w.start(pixel.x));
  }
  // Whether a window has no tap in the padding.
  bool is_interior(Pixel pixel) const {
    return interior_images.contains(pixel.n) && is_interior_in_image(pixel);
  }
  bool is_interior_in_image(Pixel pixel) const {
    return interior_rows.contains(pixel.y) && interior_columns.contains(pixel.x);
  }

  size_t batch;
  Axis h, w;
  Axis z;  // across the images, if they are the slices of one volume
  ImageStrides input, output, residual;
  bool pointwise;  // whether each output pixel reads just the input pixel in its place
  Range interior_images, interior_rows, interior_columns;
};

// A region's pixels in row-major order. If a pointwise region's pixels are evenly spaced in every
// tensor, they count as one long row, whose columns then pass the image's width.
class PixelWalk {
 public:
  PixelWalk(const Geometry& geometry, const Region& region);

  size_t count() const { return count_; }
  Pixel at(size_t index) const {
    if (index < columns_.size()) return {first_image_, rows_.begin, columns_.begin + index};
    const size_t row = index / columns_.size();
    return {first_image_ + row / rows_.size(), rows_.begin + row % rows_.size(),
            columns_.begin + index % columns_.size()};
  }
  size_t left_in_row(Pixel pixel) const { return columns_.end - pixel.x; }
  // To the pixel `count` later, which is no further than the start of the next row.
  void move(Pixel& pixel, size_t count) const {
    if ((pixel.x += count) != columns_.end) return;
    pixel.x = columns_.begin;
    if (++pixel.y == rows_.end) pixel.y = rows_.begin, ++pixel.n;
  }

  // Calls visit(pixel, done, length) for each stretch of these pixels that is evenly spaced in the
  // output and the residual. `done` counts the pixels before it.
  template <class Visit>
  void for_each_stretch(Pixel pixel, size_t count, const Visit& visit) const {
    if (outputs_evenly_spaced_) return visit(pixel, 0, count);
    for (size_t done = 0, length = 0; done < count; done += length, move(pixel, length)) {
      length = std::min(count - done, left_in_row(pixel));
      visit(pixel, done, length);
    }
  }

 private:
  size_t first_image_, count_;
  Range rows_, columns_;
  bool outputs_evenly_spaced_;
};

}  // namespace tw
