#include "src/operators/winograd/weights.h"

#include <algorithm>

namespace tw {
namespace {

// G g G^T for one phase of one panel. A tap's weights are contiguous, and taken a chunk at a time.
void transform_phase(const Tile& tile, const float* panel, size_t tap_floats, size_t phase_y,
                     size_t phase_x, float* planes) {
  constexpr size_t kChunk = 64;
  constexpr size_t kColumn = kChunk * sizeof(float), kRow = kMaxPoints * kColumn;
  alignas(kCacheLine) float half[kMaxPoints * kMaxPoints * kChunk];
  const auto &h = tile.h, &w = tile.w;
  const size_t rows = divide_up(h.kernel - phase_y, h.phases);
  const size_t columns = divide_up(w.kernel - phase_x, w.phases);
  const size_t tap = tap_floats * sizeof(float);
  const size_t plane = tap * tile.phases();
  const float* taps = panel + (phase_y * w.kernel + phase_x) * tap_floats;
  planes += (phase_y * w.phases + phase_x) * tap_floats;
  for (size_t i = 0; i < tap_floats; i += kChunk) {
    const size_t count = std::min(kChunk, tap_floats - i);
    h.weights->run({taps + i,
                    {h.phases * w.kernel * tap, w.phases * tap},
                    half,
                    {kRow, kColumn},
                    1,
                    columns,
                    count,
                    (1U << rows) - 1});
    w.weights->run({half,
                    {kColumn, kRow},
                    planes + i,
                    {plane, w.points() * plane},
                    1,
                    h.points(),
                    count,
                    (1U << columns) - 1});
  }
}

PanelLayout transformed_layout(const FilterShape& filter, const PackedWeights& packed,
                               const Tile& tile) {
  return {packed.kernel, tile.planes() * tile.phases() * filter.inputs, filter.outputs};
}

}  // namespace

size_t WinogradWeights::bytes(const Tile& tile) const {
  return transformed_layout(filter_, packed_, tile).bytes(filter_.groups);
}

bool WinogradWeights::fit(const Tile& tile, size_t most_bytes) const {
  return transformed_layout(filter_, packed_, tile).fits(filter_.groups, most_bytes);
}

std::shared_ptr<const Panels> WinogradWeights::transformed(const Tile& tile) const {
  return cache_.get(tile.name(), [&] {
    auto result =
        std::make_shared<const Panels>(transformed_layout(filter_, packed_, tile), filter_.groups);
    for (size_t group = 0; group < filter_.groups; ++group) {
      for (size_t column = 0; column < filter_.outputs; column += packed_.kernel.panel_columns) {
        for (size_t phase = 0; phase < tile.phases(); ++phase) {
          transform_phase(tile, packed_.panels.panel<float>(group, column),
                          filter_.inputs * result->width(column), phase / tile.w.phases,
                          phase % tile.w.phases, result->panel<float>(group, column));
        }
      }
    }
    return result;
  });
}

}  // namespace tw
