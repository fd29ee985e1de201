// What nearest and bilinear resizing share. Both cut the output into strips of columns, narrow
// enough that a strip's row is still in L1 when the next row needs it.
#pragma once

#include <memory>
#include <vector>

#include "src/operators/cost.h"
#include "src/operators/resize/positions.h"
#include "src/operators/tensor.h"

namespace tw {

class ResizePlan : public Plan {
 protected:
  // `held_bytes` is what the algorithm keeps in cache for each value of a strip's row.
  ResizePlan(const Tensors& layouts, size_t held_bytes)
      : Plan(layouts),
        input_(ImageStrides::of(tensors.input())),
        output_(ImageStrides::of(tensors.output())),
        element_(element_bytes(tensors.input().type)),
        pixel_bytes_(extents.channels * element_) {
    down = Axis::over_all(tensors.input().dims[1], extents.rows);
    across = Axis::over_all(tensors.input().dims[2], extents.columns);
    const size_t fitting =
        std::max<size_t>(machine().l1_bytes / 2 / held_bytes / extents.channels, 1);
    grain.columns = Split::at_most(extents.columns, fitting).largest();
    const double written = 1.0 * extents.pixels() * pixel_bytes_;
    cost.slots =
        streaming_slots(written + std::min<double>(span_bytes(tensors.input()), 4 * written));
  }

  // The strip that starts at this column.
  Range strip_at(size_t x) const { return {x, std::min(x + grain.columns, extents.columns)}; }

  ImageStrides input_, output_;
  size_t element_, pixel_bytes_;
};

// These take the sources of each slice, row and column. Images have none for their slices.
std::unique_ptr<Plan> plan_nearest(const Tensors& tensors, std::vector<size_t> slices,
                                   std::vector<size_t> rows, std::vector<size_t> columns);
std::unique_ptr<Plan> plan_bilinear(const Tensors& tensors, LinearTaps slices, LinearTaps rows,
                                    LinearTaps columns);

}  // namespace tw
