#include "src/operators/winograd/blocking.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "src/operators/cost.h"

namespace tw {
namespace {

// The cost model's constants are rounded and adjusted from a least-squares fit to the times of
// many tiles on 220 random shapes, on AVX2.

// For one vector of channels.
double pass_slots(const PassKernel& pass) {
  const double points = pass.inputs + pass.outputs;
  const double tensor_access = pass.role == Role::load    ? 1.0 * pass.inputs
                               : pass.role == Role::store ? 5.0 * pass.outputs
                                                          : 0;
  return 0.94 * pass.operations + 0.76 * points + tensor_access;
}

double input_transform_slots(const WinogradBlocking& s, const Filter& filter, size_t lanes) {
  const auto &h = s.tile.h, &w = s.tile.w;
  const double tiles = s.tiles, runs = s.grid.pixels();
  const double columns =
      tiles * w.outputs * w.stride + runs * (w.kernel - std::min(w.stride, w.kernel));
  const bool flat = filter.groups == 1 && w.dilation == 1;
  const double column_vectors =
      flat ? 1.0 * filter.inputs / lanes : divide_up(filter.inputs, lanes);
  const double passes = columns * column_vectors * pass_slots(*h.load_input) +
                        tiles * h.points() * divide_up(w.phases * filter.inputs, lanes) *
                            pass_slots(*w.transform_input);
  const double calls = runs * (240 + 100 * h.points());
  // Few channels are an image, which may be black in large parts, as a binarised page is. The guard
  // then scans every pixel, and computes many outputs itself. This is about half of that worst
  // case.
  constexpr double kGuardSlots = 150;
  return h.phases * (passes + calls) +
         (filter.inputs < 8 ? kGuardSlots * tiles * h.outputs * w.outputs : 0);
}

double output_transform_slots(const WinogradBlocking& s, const Filter& filter, size_t lanes) {
  const auto &h = s.tile.h, &w = s.tile.w;
  return 1.0 * s.tiles * divide_up(filter.outputs, lanes) *
         (h.points() * pass_slots(*w.transform_output) + w.outputs * pass_slots(*h.store_output));
}

double estimate(const WinogradBlocking& s, const ConvRequest& request, size_t lanes) {
  const Filter& filter = request.filter;
  const double vectors = divide_up(filter.outputs, lanes),
               blocks = divide_up(s.grid.pixels(), s.block_runs);
  const double depth = 1.0 * s.tile.products() * filter.inputs;
  // A register tile takes as long with fewer sums than the FMA pipelines hold.
  const double rows =
      std::max(s.tiles / blocks, 5 / std::min<double>(vectors, s.panel_columns / lanes));
  const double flushes = s.tile.planes() * divide_up(s.depth(), s.sum_block);
  const double block = filter.groups * rows * vectors * (1.1 * depth + 2.7 * flushes);
  const double bytes = depth * vectors * lanes * sizeof(float);
  return filter.groups * (s.input_slots + output_transform_slots(s, filter, lanes)) +
         overlapped(block, weight_slots(filter.groups * bytes, request.options)) +
         (blocks - 1) * overlapped(block, filter.groups * streaming_slots(bytes));
}

}  // namespace

WinogradBlocking::WinogradBlocking(const ConvRequest& request, const WinogradWeights& weights,
                                   const Tile& chosen)
    : tile(chosen),
      inputs(request.filter.inputs),
      height(request.geometry.h.output),
      width(request.geometry.w.output),
      sum_block(tile.sum_block(depth())),
      panel_columns(weights.packed().kernel.panel_columns),
      block_columns(round_up(std::min<size_t>(request.filter.outputs, 64), panel_columns)) {
  const auto &h = tile.h, &w = tile.w;
  const size_t phase_rows = divide_up(divide_up(height, h.dilation), h.outputs);
  const size_t tile_columns = divide_up(divide_up(width, w.dilation), w.outputs);

  // Longer runs share more, but what lies between their two passes should not far outgrow L1.
  const size_t between_bytes =
      h.points() * w.outputs * sizeof(float) * std::max(w.stride * inputs, block_columns / 2);
  const size_t reachable_tiles = (kMaxReach - w.kernel + w.stride) / (w.outputs * w.stride);
  run_tiles = Split::at_most(tile_columns, std::clamp<size_t>(machine().l1_bytes / between_bytes, 1,
                                                              reachable_tiles))
                  .largest();
  const size_t phase_columns = divide_up(tile_columns, run_tiles);
  cell = {.rows = std::min(h.dilation, height), .columns = std::min(w.dilation, width)};
  grid = {.images = request.geometry.batch,
          .rows = cell.rows * phase_rows,
          .columns = cell.columns * phase_columns};
  tiles = grid.pixels() / phase_columns * tile_columns;

  // A block should stay in L2, yet each one reads all the weights.
  constexpr size_t kMaxBlockBytes = size_t{7} << 20;
  const size_t tile_bytes =
      tile.planes() * (depth() + block_columns + 2 * kMaxLanes) * sizeof(float);
  const size_t weight_bytes = weights.bytes(tile) / request.filter.groups,
               l2_share = machine().l2_bytes / 2;
  const size_t least_tiles = weight_bytes <= l2_share                 ? 12
                             : weight_bytes <= machine().l3_bytes / 2 ? 24
                                                                      : 48;
  const size_t block_tiles = std::min(std::clamp<size_t>(l2_share / tile_bytes, least_tiles, 96),
                                      kMaxBlockBytes / tile_bytes);
  block_runs = std::clamp<size_t>(block_tiles / run_tiles, 1, grid.pixels());
  if (sum_block == 0) return;
  input_slots = input_transform_slots(*this, request.filter, weights.packed().kernel.lanes);
  slots = estimate(*this, request, weights.packed().kernel.lanes);
}

TileRun WinogradBlocking::run(size_t image, size_t row, size_t column) const {
  const auto first_output = [](size_t index, size_t phases, size_t span) {
    return phases == 1 ? index * span : index / phases * span + index % phases;
  };
  const auto &h = tile.h, &w = tile.w;
  const size_t y = first_output(row, cell.rows, h.outputs * h.dilation),
               x = first_output(column, cell.columns, run_tiles * w.outputs * w.dilation);
  const size_t rows = inside(y, h.dilation, h.outputs, height).size(),
               columns = inside(x, w.dilation, run_tiles * w.outputs, width).size();
  const size_t live_tiles =
      columns == run_tiles * w.outputs ? run_tiles : divide_up(columns, w.outputs);
  return {.n = image,
          .y = y,
          .x = x,
          .rows = rows,
          .columns = columns,
          .tiles = rows == 0 ? 0 : live_tiles};
}

std::optional<WinogradBlocking> choose_blocking(const ConvRequest& request,
                                                const WinogradWeights& weights) {
  const std::string_view wanted = request.options.algorithm;
  const auto refuse = [&](const char* obstacle) {
    if (wanted != "auto")
      unsupported("algorithm is \"%.40s\": %s", request.options.algorithm.c_str(), obstacle);
    return std::nullopt;
  };
  const char* obstacle = "there is no such tile for this kernel, stride and dilation";
  std::array axes = {tile_axes(request.filter.window, 0), tile_axes(request.filter.window, 1)};
  if (axes[0].size() * axes[1].size() <= 1) return refuse(obstacle);
  if (!weights.packed().lanes_are_outputs()) return refuse("there are too few output channels");
  const WeightStatistics& statistics = weights.statistics();
  if (!statistics.tame)
    return refuse("the weights are not finite, or too large or small to transform");
  if (statistics.written && wanted == "auto") return std::nullopt;
  for (size_t dimension = 0; dimension < 2; ++dimension) {
    for (TileAxis& axis : axes[dimension])
      axis.measured_sensitivity = axis.sensitivity(statistics.tap_products[dimension]);
  }

  std::optional<WinogradBlocking> best;
  for (const TileAxis& h : axes[0]) {
    for (const TileAxis& w : axes[1]) {
      const Tile tile = {h, w};
      if (tile.planes() == 1 || (wanted.starts_with("winograd-") && wanted != tile.name()))
        continue;
      if (!weights.fit(tile, request.options.max_weight_bytes)) {
        obstacle = "its weights would pass max_weight_bytes, or the limit on sizes";
      } else if (const WinogradBlocking blocking(request, weights, tile); blocking.sum_block == 0) {
        obstacle = "its error would pass the bound, with these weights and this many channels";
      } else if (!best || blocking.slots < best->slots) {
        best = blocking;
      }
    }
  }
  return best ? best : refuse(obstacle);
}

}  // namespace tw
