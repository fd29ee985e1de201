#include "src/operators/winograd/schedule.h"

#include <algorithm>
#include <string_view>

#include "src/operators/conv/cost.h"

namespace tw {
double knob(const char* name, double otherwise) {
  const char* v = getenv(name);
  return v ? atof(v) : otherwise;
}
namespace {

// Slots for one vector of channels through a pass: its arithmetic, and the loads and stores that do
// not hide under it.
double pass_slots(const PassKernel& pass) {
  return 0.8 * pass.operations + (pass.role == Role::load ? 1.2 : 0.5) * pass.inputs +
         1.5 * pass.outputs + 2;
}

double estimate(const Schedule& s, const ConvRequest& request, const WinogradWeights& weights) {
  const Filter& filter = request.filter;
  const auto &h = s.tile.h, &w = s.tile.w;
  const size_t lanes = weights.packed().kernel.lanes;
  const double out_vectors = divide_up(filter.outputs, lanes);
  const double tiles = s.tiles, runs = s.runs, blocks = s.blocks.parts();

  const double columns =
      tiles * w.outputs * w.stride + runs * (w.reach(1) - std::min(w.stride, w.kernel));
  const double input = h.phases * (columns * filter.inputs / lanes * pass_slots(*h.load_input) +
                                   tiles * h.points() * divide_up(w.phases * filter.inputs, lanes) *
                                       pass_slots(*w.transform_input));
  const double output =
      tiles * out_vectors *
      (h.points() * pass_slots(*w.transform_output) + w.outputs * pass_slots(*h.store_output));
  // A register tile takes as long with fewer sums than the FMA pipeline holds.
  const double panel_vectors = std::min<double>(out_vectors, s.panel_columns / lanes);
  const double rows = std::max(tiles, blocks * 6 / panel_vectors);
  const double flushes = s.tile.planes() * divide_up(s.depth(), s.sum_block);
  const double products =
      rows * out_vectors * (1.03 * s.tile.products() * filter.inputs + 2 * flushes);
  constexpr double kRunSlots = 400, kPlaneSlots = 20;
  const double overhead =
      runs * kRunSlots + blocks * s.tile.planes() * kPlaneSlots * out_vectors / panel_vectors;

  const double bytes =
      1.0 * s.tile.products() * filter.inputs * out_vectors * lanes * sizeof(float);
  const double block_products = products / blocks;
  const double first_block =
      overlapped(filter.groups * block_products, weight_slots(filter.groups * bytes, request.desc));
  const double later_block = filter.groups * overlapped(block_products, streaming_slots(bytes));
  return filter.groups * (input + output + overhead) + first_block + (blocks - 1) * later_block;
}

}  // namespace

Schedule::Schedule(const ConvRequest& request, const WinogradWeights& weights, const Tile& chosen)
    : tile(chosen),
      inputs(request.filter.inputs),
      height(request.geometry.h.output),
      width(request.geometry.w.output),
      sum_block(tile.sum_block(depth())),
      panel_columns(weights.packed().kernel.panel_columns) {
  auto &h = tile.h, &w = tile.w;
  if (getenv("K_SUM")) sum_block = knob("K_SUM", 0);
  tile_rows = divide_up(divide_up(height, h.lattices), h.outputs);
  const size_t tile_columns = divide_up(divide_up(width, w.lattices), w.outputs);

  // What lies between the two passes of a run should stay in L1.
  const size_t between_floats = knob("K_L1", 16384) / sizeof(float);
  const size_t tile_floats = h.points() * w.outputs * w.stride;
  const size_t fitting_channels =
      std::max(round_down(between_floats / tile_floats, kMaxLanes), kMaxLanes);
  channel_chunk = inputs <= 2 * fitting_channels ? inputs : fitting_channels;
  block_columns = std::min(round_up(knob("K_NB", 64), panel_columns),
                           round_up(request.filter.outputs, panel_columns));
  const size_t run_floats =
      std::max(tile_floats * channel_chunk,
               h.points() * w.outputs * std::min(block_columns, request.filter.outputs) / 2);
  const size_t reachable_tiles = (kMaxReach - w.kernel + w.stride) / (w.outputs * w.stride);
  row_runs = Split::at_most(tile_columns,
                            std::clamp<size_t>(between_floats / run_floats, 1, reachable_tiles));
  const size_t lattice_rows = request.geometry.batch * std::min(h.lattices, height) * tile_rows *
                              std::min(w.lattices, width);
  runs = lattice_rows * row_runs.parts();
  tiles = lattice_rows * tile_columns;

  // A block should stay in L2, yet each one reads all the weights.
  const size_t tile_bytes = tile.planes() * (depth() + block_columns) * sizeof(float);
  const size_t cached_tiles = machine().l2_bytes / 2 / tile_bytes;
  const size_t weight_bytes = weights.bytes(tile) / request.filter.groups;
  const size_t least_tiles = weight_bytes <= machine().l2_bytes / 2   ? 6
                             : weight_bytes <= machine().l3_bytes / 2 ? 18
                                                                      : 48;
  constexpr size_t kMaxBlockBytes = size_t{7} << 20;
  const size_t block_tiles = knob("K_T", std::min(std::clamp<size_t>(cached_tiles, least_tiles, 96),
                                                  kMaxBlockBytes / tile_bytes));
  blocks = Split::at_most(runs, std::max<size_t>(block_tiles / row_runs.largest(), 1));
  task_panels = Split(divide_up(request.filter.outputs, panel_columns), 1);
  slots = sum_block != 0 && runs != 0 ? estimate(*this, request, weights) : 0;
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
  std::optional<Schedule> best;
  const char* obstacle = "there is no such tile for this kernel, stride and dilation";
  const std::vector<TileAxis> widths = tile_axes(request.filter.window, 1);
  for (const TileAxis& h : tile_axes(request.filter.window, 0)) {
    for (const TileAxis& w : widths) {
      const Tile tile = {h, w};
      if (tile.planes() == 1 || (wanted.size() > 8 && wanted != tile.name())) continue;
      if (!weights.packed().lanes_are_outputs()) {
        obstacle = "there are too few output channels";
      } else if (weights.bytes(tile) > request.desc.max_weight_bytes) {
        obstacle = "its weights would pass max_weight_bytes";
      } else if (const Schedule schedule(request, weights, tile); schedule.sum_block == 0) {
        obstacle = "its error would pass the bound at this many channels";
      } else if (!best || schedule.slots < best->slots) {
        best = schedule;
      }
    }
  }
  if (best && !weights.statistics().tame) {
    best.reset();
    obstacle = "the weights are not finite, or too large or small to transform";
  }
  if (!best && wanted != "auto")
    unsupported("algorithm is \"%.40s\": %s", request.desc.algorithm, obstacle);
  return best;
}

}  // namespace tw
