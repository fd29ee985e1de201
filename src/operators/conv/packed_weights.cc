#include "src/operators/conv/packed_weights.h"

#include <algorithm>

#include "src/dispatch/machine.h"

namespace tw {
namespace {

// Slots for each output pixel.
double pixel_slots(const IgemmKernel& kernel, const Filter& filter) {
  const double taps = filter.taps();
  if (kernel.column_step == 1) {
    constexpr double kLaneSumSlots = 12;
    // It rules out Winograd, which would save at least half.
    const bool forgoes = filter.window.kernel[0] > filter.window.stride[0] ||
                         filter.window.kernel[1] > filter.window.stride[1];
    return (forgoes ? 2 : 1) * filter.outputs *
           (1.2 * taps * divide_up(filter.inputs, kernel.lanes) + kLaneSumSlots);
  }
  // A tile with few sums waits for their latency, and one with few vectors for its loads.
  const size_t vectors = divide_up(filter.outputs, kernel.lanes);
  const double width = std::min(vectors, kernel.panel_columns / kernel.lanes);
  const double overhead = 1 + 0.1 / width + 1 / (width * kernel.max_rows);
  return taps * filter.inputs * vectors * overhead;
}

const IgemmKernel& choose_kernel(const Filter& filter) {
  const auto kernels = find_kernels<IgemmKernel>([](const IgemmKernel&) { return true; });
  return **std::ranges::min_element(
      kernels, {}, [&](const IgemmKernel* kernel) { return pixel_slots(*kernel, filter); });
}

}  // namespace

size_t Panels::bytes(const IgemmKernel& kernel, size_t groups, size_t rows, size_t columns) {
  return checked_product({groups, rows, round_up(columns, kernel.column_step), sizeof(float)},
                         "the packed weights");
}

Panels::Panels(const IgemmKernel& kernel, size_t groups, size_t rows, size_t columns)
    : rows_(rows),
      panel_columns_(kernel.panel_columns),
      padded_columns_(round_up(columns, kernel.column_step)),
      storage_(bytes(kernel, groups, rows, columns), "the packed weights") {}

PackedWeights::PackedWeights(const Filter& filter, const GivenWeights& given)
    : kernel(choose_kernel(filter)), panels(kernel, filter.groups, filter.depth(), filter.outputs) {
  const size_t whole = round_down(filter.outputs, kernel.panel_columns);
  const Loop groups = {filter.groups, filter.outputs * filter.depth() * sizeof(float),
                       panels.group_floats() * sizeof(float)};
  for (const Range columns : {Range{0, whole}, {whole, filter.outputs}}) {
    if (columns.empty()) continue;
    given.pack(columns,
               {panels.panel(0, columns.begin), panels.width(columns.begin), filter.depth(),
                filter.window.kernel[1] * filter.inputs, filter.inputs, 1, groups});
  }
}

}  // namespace tw
