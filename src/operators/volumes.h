// Operators on volumes, [N, D, H, W, C], are those on images with one more axis in their windows.
// Each plans for one volume, whose slices it takes as a batch of images.
#pragma once

#include <functional>
#include <memory>

#include "src/operators/plan.h"

namespace tw {

// What the slices are to the plan for one volume. As its rows, the volume's rows become its images.
enum class SlicesAs : uint8_t { images, rows };

// `plan_one` is given tensors of rank 4.
std::unique_ptr<Plan> plan_volumes(
    const Tensors& tensors, SlicesAs role,
    const std::function<std::unique_ptr<Plan>(const Tensors&)>& plan_one);

// Refuses an input that is not [N, H, W, C], or with three axes [N, D, H, W, C].
void require_spatial_rank(const tw_layout& input, size_t axes);

// The dimension of such a tensor that a window's axis slides along.
inline size_t dimension_of(size_t axis, const tw_layout& layout) {
  return axis == kDepthAxis ? layout.rank - 4 : layout.rank - 3 + axis;
}

}  // namespace tw
