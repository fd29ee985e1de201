// Walks some axes of an input and an output together, in runs that are evenly spaced in both.
#pragma once

#include <algorithm>
#include <vector>

#include "src/operators/plan.h"
#include "ukernels/kernel.h"

namespace tw {

// An "item" is one position on all its axes. Items are numbered in row-major order.
class Walk {
 public:
  Walk() = default;
  // Of the axes in this range.
  Walk(const tw_layout& src, const tw_layout& dst, Range axes);

  // Adds an axis outside those that it has.
  void add_outer(Loop axis);
  // Removes the innermost run and returns it, if its elements are adjacent. Otherwise the run that
  // it returns is one element.
  Loop take_dense_run(size_t element_bytes);
  size_t items() const;

  // Calls visit(src_offset, dst_offset, run) for runs that together cover the items.
  template <class Visit>
  void for_each_run(Range items, const Visit& visit) const {
    const Loop inner = loops_.empty() ? Loop{} : loops_[0];
    for (size_t item = items.begin; item < items.end;) {
      size_t src = 0, dst = 0, rest = item;
      for (const Loop& loop : loops_)
        src += rest % loop.length * loop.src, dst += rest % loop.length * loop.dst,
            rest /= loop.length;
      const size_t length = std::min(inner.length - item % inner.length, items.end - item);
      visit(src, dst, Loop{length, inner.src, inner.dst});
      item += length;
    }
  }

  // The same for the pixels of a region, if the items are the pixels of these extents.
  template <class Visit>
  void for_each_run(const Extents& extents, const Region& region, const Visit& visit) const {
    const auto pixel = [&](size_t image, size_t row, size_t column) {
      return (image * extents.rows + row) * extents.columns + column;
    };
    // Whole rows continue one another, and so do whole images.
    const size_t rows = region.columns.size() == extents.columns ? region.rows.size() : 1;
    const size_t images =
        rows * region.columns.size() == extents.rows * extents.columns ? region.images.size() : 1;
    for (size_t image = region.images.begin; image < region.images.end; image += images) {
      for (size_t row = region.rows.begin; row < region.rows.end; row += rows) {
        for_each_run({pixel(image, row, region.columns.begin),
                      pixel(image + images - 1, row + rows - 1, region.columns.end)},
                     visit);
      }
    }
  }

 private:
  std::vector<Loop> loops_;  // innermost first
};

}  // namespace tw
