#include "src/operators/filter/packed_weights.h"

namespace tw {
namespace {

const IgemmKernel& kernel_for(const FilterShape& filter) {
  // Lanes along the depth rule out Winograd, which would save at least half.
  const tw_window& window = filter.window;
  const bool overlaps = window.kernel[0] > window.stride[0] || window.kernel[1] > window.stride[1];
  return choose_kernel(Type::f32, filter.taps(), filter.inputs, filter.outputs, overlaps ? 2 : 1);
}

}  // namespace

PackedWeights::PackedWeights(const FilterShape& filter, const GivenWeights& given)
    : kernel(kernel_for(filter)), panels({kernel, filter.depth(), filter.outputs}, filter.groups) {
  const Loop groups = {filter.groups, filter.outputs * filter.depth() * sizeof(float),
                       panels.bytes()};
  for (const Range columns : panels.parts()) {
    if (columns.empty()) continue;
    given.pack(columns,
               {panels.panel<float>(0, columns.begin), panels.width(columns.begin), filter.depth(),
                filter.window.kernel[1] * filter.inputs, filter.inputs, 1, groups});
  }
}

}  // namespace tw
