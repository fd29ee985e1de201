#include "src/operators/filter/packed_weights.h"

#include "src/dispatch/machine.h"

namespace tw {
namespace {

const IgemmKernel& kernel_for(const FilterShape& filter) {
  // Lanes along the depth rule out Winograd, which would save at least half.
  const tw_window& window = filter.window;
  const bool overlaps = window.kernel[0] > window.stride[0] || window.kernel[1] > window.stride[1];
  const IgemmKernel& fastest =
      choose_kernel(Type::f32, filter.taps(), filter.inputs, filter.outputs, overlaps ? 2 : 1);
  // Winograd reads large weights on every run, and does so best in panels of its own width.
  constexpr size_t kLarge = 128 * 128;
  const size_t own = find_kernel<BatchGemmKernel>()->staged_columns;
  if (!overlaps || window.stride[0] * window.stride[1] != 1 ||
      filter.inputs * filter.outputs < kLarge || fastest.panel_columns <= own)
    return fastest;
  return *find_kernel<IgemmKernel>(
      [&](const IgemmKernel& k) { return k.weights == Type::f32 && k.panel_columns == own; });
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
