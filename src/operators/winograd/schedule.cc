#include "src/operators/winograd/schedule.h"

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

double transform_slots(const Schedule& s, const Filter& filter, size_t lanes) {
  const auto &h = s.tile.h, &w = s.tile.w;
  const double tiles = s.tiles, runs = s.runs;
  const double columns =
      tiles * w.outputs * w.stride + runs * (w.kernel - std::min(w.stride, w.kernel));
  const bool flat = filter.groups == 1 && w.lattices == 1;
  const double column_vectors =
      flat ? 1.0 * filter.inputs / lanes : divide_up(filter.inputs, lanes);
  const double input = columns * column_vectors * pass_slots(*h.load_input) +
                       tiles * h.points() * divide_up(w.phases * filter.inputs, lanes) *
                           pass_slots(*w.transform_input);
  const double output =
      tiles * divide_up(filter.outputs, lanes) *
      (h.points() * pass_slots(*w.transform_output) + w.outputs * pass_slots(*h.store_output));
  const double calls = runs * (240 + 100 * h.points());
  // With few channels, the guard's probes often fail, and it looks at every pixel.
  const double scans = filter.inputs < 8 ? 12 * tiles * h.outputs * w.outputs : 0;
  return h.phases * (input + calls) + output + scans;
}

double estimate(const Schedule& s, const ConvRequest& request, size_t lanes) {
  const Filter& filter = request.filter;
  const double vectors = divide_up(filter.outputs, lanes), blocks = s.blocks.parts();
  const double depth = 1.0 * s.tile.products() * filter.inputs;
  // A register tile takes as long with fewer sums than the FMA pipelines hold.
  const double rows =
      std::max(s.tiles / blocks, 5 / std::min<double>(vectors, s.panel_columns / lanes));
  const double flushes = s.tile.planes() * divide_up(s.depth(), s.sum_block);
  const double block = filter.groups * rows * vectors * (1.1 * depth + 2.7 * flushes);
  const double bytes = depth * vectors * lanes * sizeof(float);
  return filter.groups * transform_slots(s, filter, lanes) +
         overlapped(block, weight_slots(filter.groups * bytes, request.desc)) +
         (blocks - 1) * overlapped(block, filter.groups * streaming_slots(bytes));
}

}  // namespace

Schedule::Schedule(const ConvRequest& request, const WinogradWeights& weights, const Tile& chosen)
    : tile(chosen),
      inputs(request.filter.inputs),
      height(request.geometry.h.output),
      width(request.geometry.w.output),
      sum_block(tile.sum_block(depth())),
      panel_columns(weights.packed().kernel.panel_columns),
      block_columns(round_up(std::min<size_t>(request.filter.outputs, 64), panel_columns)),
      task_panels(divide_up(request.filter.outputs, panel_columns), 1) {
  const auto &h = tile.h, &w = tile.w;
  tile_rows = divide_up(divide_up(height, h.lattices), h.outputs);
  const size_t tile_columns = divide_up(divide_up(width, w.lattices), w.outputs);

  // Longer runs share more, but what lies between their two passes should not far outgrow L1.
  const size_t between_bytes =
      h.points() * w.outputs * sizeof(float) * std::max(w.stride * inputs, block_columns / 2);
  const size_t reachable_tiles = (kMaxReach - w.kernel + w.stride) / (w.outputs * w.stride);
  row_runs = Split::at_most(
      tile_columns, std::clamp<size_t>(machine().l1_bytes / between_bytes, 1, reachable_tiles));
  const size_t lattice_rows = request.geometry.batch * std::min(h.lattices, height) * tile_rows *
                              std::min(w.lattices, width);
  runs = lattice_rows * row_runs.parts();
  tiles = lattice_rows * tile_columns;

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
  blocks = Split::at_most(runs, std::max<size_t>(block_tiles / row_runs.largest(), 1));
  slots = sum_block != 0 ? estimate(*this, request, weights.packed().kernel.lanes) : 0;
}

void Schedule::divide(const ConvRequest& request, size_t threads) {
  const size_t panels = divide_up(request.filter.outputs, panel_columns);
  const TaskGrid grid = share_out({blocks.parts(), 1}, {runs, panels}, request.filter.groups,
                                  threads, tiles < 24 * threads && request.filter.outputs >= 128);
  blocks = Split(runs, grid.pixel_parts);
  task_panels = Split(panels, grid.channel_parts);
}

TileRun Schedule::run(size_t index) const {
  const auto &h = tile.h, &w = tile.w;
  const auto next = [&](size_t count) {
    if (count == 1) return size_t{0};
    const size_t digit = index % count;
    index /= count;
    return digit;
  };
  const Range along = row_runs[next(row_runs.parts())];
  const size_t x = next(std::min(w.lattices, width)) + along.begin * w.outputs * w.lattices;
  const size_t row = next(tile_rows);
  const size_t y = next(std::min(h.lattices, height)) + row * h.outputs * h.lattices;
  const size_t rows = inside(y, h.lattices, h.outputs, height).size();
  const size_t columns = inside(x, w.lattices, along.size() * w.outputs, width).size();
  const bool whole = columns == along.size() * w.outputs;
  return {index, y,       x,
          rows,  columns, rows == 0 ? 0 : whole ? along.size() : divide_up(columns, w.outputs)};
}

std::optional<Schedule> choose_schedule(const ConvRequest& request,
                                        const WinogradWeights& weights) {
  const std::string_view wanted = request.desc.algorithm;
  const auto refuse = [&](const char* obstacle) {
    if (wanted != "auto")
      unsupported("algorithm is \"%.40s\": %s", request.desc.algorithm, obstacle);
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

  std::optional<Schedule> best;
  for (const TileAxis& h : axes[0]) {
    for (const TileAxis& w : axes[1]) {
      const Tile tile = {h, w};
      if (tile.planes() == 1 || (wanted.starts_with("winograd-") && wanted != tile.name()))
        continue;
      if (!weights.fit(tile, request.desc.max_weight_bytes)) {
        obstacle = "its weights would pass max_weight_bytes, or the limit on sizes";
      } else if (const Schedule schedule(request, weights, tile); schedule.sum_block == 0) {
        obstacle = "its error would pass the bound, with these weights and this many channels";
      } else if (!best || schedule.slots < best->slots) {
        best = schedule;
      }
    }
  }
  return best ? best : refuse(obstacle);
}

}  // namespace tw
