#include "src/operators/winograd/blocking.h"

#include <algorithm>
#include <string_view>

#include "src/operators/cost.h"

namespace tw {
namespace {

// The cost model's constants are rounded and adjusted from a least-squares fit to the times of
// many tiles on 220 random shapes, on AVX2.

// To make one vector of transformed weights, between the multiply-adds of a product.
constexpr double kStagingSlots = 4.5;

// To add one vector of sums to those of the earlier blocks.
constexpr double kFlushSlots = 1.8;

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
  const double slices = 1 + (s.slices - 1.0) / s.block_slices;
  return h.phases * slices * (passes + calls) +
         (filter.inputs < 8 ? kGuardSlots * tiles * h.outputs * w.outputs : 0);
}

double output_transform_slots(const WinogradBlocking& s, const Filter& filter, size_t lanes) {
  const auto &h = s.tile.h, &w = s.tile.w;
  return 1.0 * s.tiles * divide_up(filter.outputs, lanes) *
         (h.points() * pass_slots(*w.transform_output) + w.outputs * pass_slots(*h.store_output));
}

// The products of one block, for one vector of output channels.
double product_slots(const WinogradBlocking& s, const Filter& filter, double rows) {
  const double depth = 1.0 * s.tile.products() * s.slices * filter.inputs;
  if (s.source == WeightSource::int16) {
    // Rows and sums pass through L2, and each call of the kernel is short.
    constexpr double kRowSlots = 50, kColumnSlots = 0.3;
    const size_t columns = round_up(filter.outputs, s.int16->panel_columns);
    const double row = prepared_row_slots(*s.int16, s.depth(), columns) -
                       preparing_slots(*s.int16, s.depth()) + kRowSlots + kColumnSlots * columns;
    return rows * s.tile.planes() * row / divide_up(filter.outputs, s.gemm->lanes);
  }
  const double flushes = s.tile.planes() * divide_up(s.depth(), s.sum_block);
  if (s.source == WeightSource::registers) {
    // For each step: a register tile's own transform, and that of a pair of rows from the taps.
    constexpr double kTileSlots = 5, kPairSlots = 2, kRowPairSlots = 20;
    const auto &h = s.tile.h, &w = s.tile.w;
    const double register_tiles = h.points() * std::ceil(rows / s.tap_gemm->max_rows);
    return rows * (depth + kFlushSlots * flushes) +
           s.depth() *
               (register_tiles * (kTileSlots + kPairSlots * w.pairs()) + kRowPairSlots * h.pairs());
  }
  // A register tile takes as long with fewer sums than the FMA pipelines hold.
  const size_t vectors = divide_up(std::min(filter.outputs, s.panel_columns), s.gemm->lanes);
  const double multiplying = std::max(rows, 5.0 / vectors) * (1.1 * depth + kFlushSlots * flushes);
  return multiplying + (s.source == WeightSource::staging ? kStagingSlots * depth : 0);
}

void estimate(WinogradBlocking& s, const ConvRequest& request) {
  const Filter& filter = request.filter;
  const size_t lanes = s.gemm->lanes;
  const double vectors = divide_up(filter.outputs, lanes), blocks = s.blocks();
  const double block = filter.groups * vectors * product_slots(s, filter, s.tiles / blocks);
  const double products = 1.0 * s.tile.products() * s.slices * filter.inputs;
  const bool fast = s.source == WeightSource::int16,
             cached = s.source == WeightSource::cache || fast;
  const double bytes = (cached ? products : filter.depth()) * vectors * lanes *
                       (fast ? sizeof(int16_t) : sizeof(float));
  s.input_slots = input_transform_slots(s, filter, lanes);
  if (fast) s.input_slots += s.tiles * s.tile.planes() * preparing_slots(*s.int16, s.depth());
  s.block_slots = rereading_slots(filter.groups * bytes) +
                  (cached ? 0 : kStagingSlots * filter.groups * vectors * products);
  // Only int16 may keep several times a large layer's weights. It must still gain when other cores
  // take most of the bus.
  const double contention = fast ? 2.5 : 1;
  s.slots = filter.groups * (s.input_slots + output_transform_slots(s, filter, lanes)) +
            overlapped(block, contention * weight_slots(filter.groups * bytes, request.options)) +
            (blocks - 1) * overlapped(block, filter.groups * streaming_slots(bytes));
}

// A caller who says that the weights stay in cache has few of them.
size_t cache_limit(const PlanOptions& options) {
  return machine().weight_cache_bytes * (options.warm_weights ? 8 : 1);
}

// In a network, larger weights come from memory, and staging them is then about as fast.
size_t most_cached_bytes(const PlanOptions& options) {
  constexpr size_t kInNetworks = size_t{4} << 20;
  return std::min({options.max_weight_bytes, cache_limit(options) / 2,
                   options.warm_weights ? SIZE_MAX : kInNetworks});
}

// The tile with the fewest products for each output, of those that int16 is accurate enough for.
std::optional<Tile> int16_tile(const Filter& filter, const WinogradWeights& weights,
                               size_t most_planes) {
  const auto share = [](const Tile& tile) {
    return 1.0 * tile.planes() / (tile.h.outputs * tile.w.outputs);
  };
  std::optional<Tile> best;
  for (const TileAxis& h : weights.axes()[0]) {
    for (const TileAxis& w : weights.axes()[1]) {
      const Tile tile = {h, w};
      if (tile.planes() != 1 && tile.planes() <= most_planes &&
          tile.phases() * filter.groups * filter.window.z.kernel == 1 &&
          tile.amplification() * int16_error(filter.inputs) <= kMostFastError &&
          (!best || share(tile) < share(*best)))
        best.emplace(tile);
    }
  }
  return best;
}

// Each tile keeps its own weights, so a layer has just two: the largest, and for small images one
// whose weights are no larger than those that were given.
std::optional<WinogradBlocking> choose_int16_blocking(const ConvRequest& request,
                                                      const WinogradWeights& weights,
                                                      const BatchGemmKernel& gemm) {
  const Filter& filter = request.filter;
  const PreparedKernel& kernel = int16_kernel();
  const std::string& wanted = request.options.algorithm;
  std::optional<WinogradBlocking> best;
  for (const size_t most_planes : {SIZE_MAX, 2 * filter.taps()}) {
    const std::optional<Tile> tile = int16_tile(filter, weights, most_planes);
    if (!tile ||
        !PreparedPanels::layout(kernel, filter.inputs,
                                tile->planes() * round_up(filter.outputs, kernel.panel_columns))
             .fits(1, request.options.max_weight_bytes))
      continue;
    WinogradBlocking blocking(request, weights, gemm, *tile);
    blocking.int16 = &kernel;
    blocking.take_weights_from(WeightSource::int16, request);
    const bool is_wanted = !wanted.starts_with("int16-winograd-") || wanted == blocking.name();
    if (is_wanted && (!best || blocking.slots < best->slots)) best.emplace(blocking);
  }
  return best && weights.balance() && suits_int16(*weights.balance()) ? best : std::nullopt;
}

bool is_plain_3x3(const Tile& tile) {
  return tile.h.kernel == 3 && tile.w.kernel == 3 && tile.phases() == 1;
}

}  // namespace

WinogradBlocking::WinogradBlocking(const ConvRequest& request, const WinogradWeights& weights,
                                   const BatchGemmKernel& kernel, const Tile& chosen)
    : tile(chosen),
      gemm(&kernel),
      inputs(request.filter.inputs),
      slices(request.geometry.z.kernel),
      height(request.geometry.h.output),
      width(request.geometry.w.output),
      panel_columns(std::min(kernel.staged_columns, weights.packed().kernel.panel_columns)),
      block_columns(round_up(std::min<size_t>(request.filter.outputs, 64),
                             weights.packed().kernel.panel_columns)) {
  const auto &h = tile.h, &w = tile.w;
  const size_t phase_rows = divide_up(divide_up(height, h.dilation), h.outputs);
  const size_t tile_columns = divide_up(divide_up(width, w.dilation), w.outputs);

  // Longer runs share more. But what lies between their two passes should stay in L1, beside the
  // input and the planes, and the more so the wider the vectors that wait for it.
  const size_t between_bytes =
      h.points() * w.outputs * sizeof(float) * std::max(w.stride * inputs, block_columns / 2);
  const size_t fitting = machine().l1_bytes / between_bytes,
               wanted =
                   std::max({4 * fitting / kernel.lanes, std::min<size_t>(fitting, 2), size_t{1}});
  const size_t reachable_tiles = (kMaxReach - w.kernel + w.stride) / (w.outputs * w.stride);
  run_tiles = Split::at_most(tile_columns, std::min(wanted, reachable_tiles)).largest();
  const size_t phase_columns = divide_up(tile_columns, run_tiles);
  cell = {.rows = std::min(h.dilation, height), .columns = std::min(w.dilation, width)};
  grid = {.images = request.geometry.batch,
          .rows = cell.rows * phase_rows,
          .columns = cell.columns * phase_columns};
  tiles = grid.images * grid.rows * cell.columns * tile_columns;

  const double bytes = 1.0 * request.filter.groups * tile.planes() * depth() *
                       round_up(request.filter.outputs, kernel.lanes) * sizeof(float);
  weight_bytes = bytes <= kMaxBytes ? static_cast<size_t>(bytes) : SIZE_MAX;
}

void WinogradBlocking::take_weights_from(WeightSource chosen, const ConvRequest& request) {
  source = chosen, cache_bytes = cache_limit(request.options);
  sum_block = tile.sum_block(depth());
  // A staged part should stay in L2 beside the next, and the sums.
  constexpr size_t kLongestStaged = 64;
  if (source != WeightSource::cache) sum_block = std::min(sum_block, kLongestStaged);
  if (source == WeightSource::registers) sum_block = std::min(sum_block, steps());
  // Products in int16 are so short that they need more columns for each row that they fetch.
  constexpr size_t kInt16Columns = 128;
  if (source == WeightSource::int16)
    block_columns = round_up(std::min(request.filter.outputs, kInt16Columns), int16->panel_columns);

  // A block should stay in L2, yet each one reads or transforms all the weights.
  constexpr size_t kMaxBlockBytes = size_t{7} << 20, kMostTiles = 96;
  const Axis& z = request.geometry.z;
  const bool shares_slices = slices > 1 && z.stride * z.dilation * tile.h.phases == 1;
  const size_t tile_bytes =
      tile.planes() * sizeof(float) *
      ((shares_slices ? 2 : segments()) * round_up(steps(), kMaxLanes) + block_columns + kMaxLanes);
  const size_t l2_share = machine().l2_bytes / 2;
  const size_t least_tiles = source == WeightSource::int16                      ? kMostTiles
                             : source != WeightSource::cache || shares_slices   ? 64
                             : weight_bytes / request.filter.groups <= l2_share ? 12
                                                                                : 24;
  const size_t block_tiles = std::min(std::clamp(l2_share / tile_bytes, least_tiles, kMostTiles),
                                      kMaxBlockBytes / tile_bytes);
  const size_t runs = std::clamp<size_t>(block_tiles / run_tiles, 1, grid.pixels());
  block_slices = shares_slices ? Split::at_most(grid.images, runs).largest() : 1;
  block_runs = runs / block_slices;
  estimate(*this, request);
}

std::string WinogradBlocking::name() const {
  return (source == WeightSource::int16 ? "int16-" : "") + tile.name();
}

size_t WinogradBlocking::blocks() const {
  return block_slices == 1 ? divide_up(grid.pixels(), block_runs)
                           : divide_up(grid.images, block_slices) *
                                 divide_up(grid.rows * grid.columns, block_runs);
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
  const auto& axes = weights.axes();
  if (axes[0].size() * axes[1].size() <= 1 || request.geometry.z.kernel > kMaxSlices)
    return refuse(obstacle);
  if (!weights.packed().lanes_are_outputs()) return refuse("there are too few output channels");
  const WeightStatistics& statistics = weights.statistics();
  if (!statistics.tame)
    return refuse("the weights are not finite, or too large or small to transform");
  if (statistics.written && wanted == "auto") return std::nullopt;

  const Isa isa = weights.packed().kernel.isa;
  const auto& gemm = *find_kernel<BatchGemmKernel>([&](const auto& k) { return k.isa == isa; });
  const auto tap_gemms = find_kernels<TapGemmKernel>([&](const auto& k) { return k.isa == isa; });
  const Filter& filter = request.filter;
  const double vector_products = 1.0 * filter.groups * divide_up(filter.outputs, gemm.lanes) *
                                 request.geometry.z.kernel * filter.inputs;
  std::optional<WinogradBlocking> best;
  const auto consider = [&](WinogradBlocking& blocking, WeightSource source) {
    blocking.take_weights_from(source, request);
    if (!best || blocking.slots < best->slots) best.emplace(blocking);
  };
  const bool forces_int16 = wanted.starts_with("int16");
  const std::optional<WinogradBlocking> fast =
      forces_int16 || (request.options.fast && wanted == "auto")
          ? choose_int16_blocking(request, weights, gemm)
          : std::nullopt;
  if (forces_int16)
    return fast ? fast
                : refuse(
                      "int16 has at most two tiles for a layer, and none with strides, groups, "
                      "slices or too many weights");
  // Large tiles are usually best, and then rule out most others by their arithmetic alone.
  for (size_t down = axes[0].size(); down-- > 0;) {
    for (size_t across = axes[1].size(); across-- > 0;) {
      const TileAxis &h = axes[0][down], &w = axes[1][across];
      const Tile tile = {h, w};
      if (tile.planes() == 1 || (wanted.starts_with("winograd-") && wanted != tile.name()))
        continue;
      WinogradBlocking blocking(request, weights, gemm, tile);
      if (best && 1.1 * vector_products * tile.products() * blocking.tiles > best->slots) continue;
      if (tile.sum_block(blocking.depth()) == 0) {
        obstacle = "its error would pass the bound, with these weights and this many channels";
        continue;
      }
      if (blocking.weight_bytes <= most_cached_bytes(request.options))
        consider(blocking, WeightSource::cache);
      consider(blocking, WeightSource::staging);
      const auto tap_gemm = std::ranges::find(tap_gemms, w.points(), &TapGemmKernel::points);
      if (!is_plain_3x3(tile) || tap_gemm == tap_gemms.end()) continue;
      blocking.tap_gemm = *tap_gemm;
      consider(blocking, WeightSource::registers);
    }
  }
  if (fast && (!best || kLeastFastGain * fast->slots < best->slots)) return fast;
  return best ? best : refuse(obstacle);
}

}  // namespace tw
