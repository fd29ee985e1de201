#include "src/operators/winograd/fused.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "src/dispatch/machine.h"
#include "src/operators/winograd/guard.h"

namespace tw {
namespace {

constexpr size_t kFloat = sizeof(float);

// The same rows of B, and columns of A, in evenly spaced planes.
struct Product {
  size_t first_plane, planes, plane_step;
  Range depth;
  bool accumulate;
};

// The last row and the last column of planes may have fewer phases than the rest.
std::vector<Product> list_products(const Tile& tile, size_t inputs) {
  const auto &h = tile.h, &w = tile.w;
  const auto whole_points = [](const TileAxis& axis) {
    return axis.points() - (axis.phases_at(axis.points() - 1) == axis.phases ? 0 : 1);
  };
  std::vector<Product> products;
  const size_t phase_row = w.phases * inputs;
  const size_t rows = whole_points(h), columns = whole_points(w);
  if (columns == w.points()) {
    products.push_back({0, rows * columns, 1, {0, h.phases * phase_row}, false});
  }
  for (size_t i = columns == w.points() ? rows : 0; i < h.points(); ++i) {
    products.push_back({i * w.points(), columns, 1, {0, h.phases_at(i) * phase_row}, false});
  }
  for (size_t phase = 0; columns != w.points() && phase < h.phases; ++phase) {
    const size_t first = phase * phase_row;
    products.push_back({columns,
                        phase < h.phases_at(h.points() - 1) ? h.points() : rows,
                        w.points(),
                        {first, first + w.phases_at(columns) * inputs},
                        phase != 0});
  }
  return products;
}

// An odd number of cache lines, so that a tile's values in each plane fall in different sets.
size_t plane_floats(size_t floats) {
  constexpr size_t kLine = kCacheLine / kFloat;
  return (divide_up(floats + kMaxLanes, kLine) | 1) * kLine;
}

class WinogradPlan final : public Plan {
 public:
  WinogradPlan(const ConvRequest& request, const WinogradWeights& weights, const Schedule& schedule)
      : Plan(request.tensors),
        filter_(request.filter),
        geometry_(request.geometry),
        schedule_(schedule),
        gemm_(*find_kernel<BatchGemmKernel>([&](const BatchGemmKernel& k) {
          return k.panel_columns == schedule.panel_columns && k.isa == weights.packed().kernel.isa;
        })),
        products_(list_products(tile(), filter_.inputs)),
        guard_(request, weights, tile(), scratch_bytes),
        weights_(weights.transformed(tile())) {
    algorithm = tile().name();
    kernel = gemm_.name;
    weight_bytes = weights.bytes(tile());
    multiply_adds =
        schedule.tiles * tile().products() * filter_.groups * filter_.inputs * filter_.outputs;
    threads = threads_for(schedule.slots, request.desc.max_threads);
    schedule_.divide(request, threads);

    const auto &h = tile().h, &w = tile().w;
    const size_t run_tiles = schedule_.row_runs.largest();
    const size_t block_tiles = schedule_.blocks.largest() * run_tiles;
    // A pass writes up to a vector past its channels, which must not reach the next tile's row.
    const size_t depth = schedule.depth();
    input_row_ = filter_.inputs % gemm_.lanes == 0
                     ? depth
                     : round_up(depth, gemm_.lanes) + (tile().phases() > 1 ? gemm_.lanes : 0);
    // Rows a multiple of 1 KiB apart would crowd a register tile's into the same cache sets.
    if (input_row_ % 256 == 0) input_row_ += kCacheLine / kFloat;
    input_plane_ = plane_floats(block_tiles * input_row_);
    product_row_ = std::min(schedule.block_columns, round_up(filter_.outputs, gemm_.lanes));
    product_plane_ = plane_floats(block_tiles * product_row_);
    const size_t run_columns = run_tiles * w.outputs;
    between_row_ = plane_floats(
        std::max(input_columns(run_tiles) * schedule.channel_chunk, run_columns * product_row_));

    runs_ = reserve<RunState>(scratch_bytes, schedule_.blocks.largest());
    between_ = reserve<float>(scratch_bytes, h.points() * between_row_);
    inputs_ = reserve<float>(scratch_bytes, tile().planes() * input_plane_);
    sums_ = reserve<float>(scratch_bytes, tile().planes() * product_plane_);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t parts = schedule_.task_panels.parts();
    workers.for_each(filter_.groups * schedule_.blocks.parts() * parts,
                     [&](size_t task, std::byte* scratch) {
                       // A group's blocks follow one another, because they share its weights.
                       const size_t block = task / parts;
                       const Range panels = schedule_.task_panels[task % parts];
                       run_block(GroupBuffers(buffers, filter_, block / schedule_.blocks.parts()),
                                 schedule_.blocks[block % schedule_.blocks.parts()],
                                 {panels.begin * gemm_.panel_columns,
                                  std::min(panels.end * gemm_.panel_columns, filter_.outputs)},
                                 scratch);
                     });
  }

 private:
  struct RunState {
    TileRun run;
    size_t first_tile;  // within the block
    Withheld withheld;
  };

  const Tile& tile() const { return schedule_.tile; }

  // The positions that the horizontal pass reads for this many tiles, padding included.
  size_t input_columns(size_t tiles) const {
    const TileAxis& w = tile().w;
    return (tiles * w.outputs + w.taps - 2) * w.stride + w.phases;
  }

  void run_block(const GroupBuffers& buffers, Range runs, Range channels,
                 std::byte* scratch) const {
    RunState* const first = runs_.in(scratch);
    RunState* last = first;
    size_t tiles = 0;
    for (size_t index = runs.begin; index < runs.end; ++index) {
      const TileRun run = schedule_.run(index);
      if (run.tiles == 0) continue;
      last->run = run;
      last->first_tile = tiles;
      const RunInput input(geometry_, tile(), buffers.input, run);
      const float energy = transform_input(*last, input, scratch);
      guard_.check(buffers, run, input, energy, channels, last->withheld, scratch);
      tiles += run.tiles;
      ++last;
    }
    if (tiles == 0) return;
    for (size_t column = channels.begin; column < channels.end; column += schedule_.block_columns) {
      const Range columns = {column, std::min(column + schedule_.block_columns, channels.end)};
      multiply(buffers.group, tiles, columns, scratch);
      for (const RunState* state = first; state != last; ++state) {
        transform_output(buffers, *state, columns, scratch);
      }
    }
  }

  // Bt d B. The vertical pass goes first, over whole rows of the run, so that it reads memory in
  // order and overlapping tiles share it. Returns the energy that it measured.
  float transform_input(const RunState& state, const RunInput& input, std::byte* scratch) const {
    const auto &h = tile().h, &w = tile().w;
    const size_t inputs = filter_.inputs, columns = input_columns(state.run.tiles);
    float* const between = between_.in(scratch);
    uint32_t energy_bits = 0;  // ordered as the values are, with NaN above all
    for (size_t phase = 0; phase < h.phases; ++phase) {
      const Range live = inside(static_cast<ptrdiff_t>(phase - input.rows.begin), h.stride,
                                h.points(), input.rows.size());
      float* const planes =
          inputs_.in(scratch) + state.first_tile * input_row_ + phase * w.phases * inputs;
      // Chunks go last to first, and phases first to last, so that whatever a partial vector
      // writes past its channels is overwritten later.
      size_t end = inputs;
      for (size_t channel = last_chunk_; end != 0;
           end = channel, channel -= schedule_.channel_chunk) {
        const size_t chunk = end - channel;
        const bool flat = input.column_stride == chunk * kFloat;
        const float energy = h.load_input->run({
            .src = advance(input.at(phase, input.columns.begin), channel * kFloat),
            .src_strides = {h.stride * input.row_stride, input.column_stride},
            .dst = between + input.columns.begin * chunk,
            .dst_strides = {between_row_ * kFloat, chunk * kFloat},
            .blocks = 1,
            .lines = flat ? 1 : input.columns.size(),
            .channels = flat ? input.columns.size() * chunk : chunk,
            .live_points = static_cast<uint32_t>(bits(live)),
        });
        energy_bits = std::max(energy_bits, std::bit_cast<uint32_t>(energy));
        for (size_t i = 0; input.columns.size() != columns && i < h.points(); ++i) {
          float* row = between + i * between_row_;
          std::fill(row, row + input.columns.begin * chunk, 0.0F);
          std::fill(row + input.columns.end * chunk, row + columns * chunk, 0.0F);
        }

        // With all channels at hand, the phases of the width are adjacent, and one pass takes all.
        const size_t phases_at_once = chunk == inputs ? w.phases : 1;
        for (size_t column = 0; column < w.phases; column += phases_at_once) {
          w.transform_input->run({
              .src = between + column * chunk,
              .src_strides = {w.stride * chunk * kFloat, w.outputs * w.stride * chunk * kFloat,
                              between_row_ * kFloat},
              .dst = planes + column * inputs + channel,
              .dst_strides = {input_plane_ * kFloat, input_row_ * kFloat,
                              w.points() * input_plane_ * kFloat},
              .blocks = h.points(),
              .lines = state.run.tiles,
              .channels = phases_at_once * chunk,
          });
        }
      }
    }
    return std::bit_cast<float>(energy_bits);
  }

  void multiply(size_t group, size_t tiles, Range columns, std::byte* scratch) const {
    const size_t depth = schedule_.depth();
    for (const Product& product : products_) {
      gemm_.run({
          .planes = product.planes,
          .rows = tiles,
          .columns = round_up(columns.size(), gemm_.lanes),
          .depth = product.depth.size(),
          .sum_block = schedule_.sum_block,
          .accumulate = product.accumulate,
          .a = inputs_.in(scratch) + product.first_plane * input_plane_ + product.depth.begin,
          .a_row_stride = input_row_,
          .a_plane_stride = product.plane_step * input_plane_,
          .b = weights_->view(group, columns.begin,
                              product.first_plane * depth + product.depth.begin),
          .b_plane_rows = product.plane_step * depth,
          .c = sums_.in(scratch) + product.first_plane * product_plane_,
          .c_row_stride = product_row_,
          .c_plane_stride = product.plane_step * product_plane_,
      });
    }
  }

  // At m A, the vertical pass last, so that it writes memory in order.
  void transform_output(const GroupBuffers& buffers, const RunState& state, Range channels,
                        std::byte* scratch) const {
    const auto &h = tile().h, &w = tile().w;
    const TileRun& run = state.run;
    const size_t pixel = product_row_ * kFloat;
    w.transform_output->run({
        .src = sums_.in(scratch) + state.first_tile * product_row_,
        .src_strides = {product_plane_ * kFloat, pixel, w.points() * product_plane_ * kFloat},
        .dst = between_.in(scratch),
        .dst_strides = {pixel, w.outputs * pixel, between_row_ * kFloat},
        .blocks = h.points(),
        .lines = run.tiles,
        .channels = channels.size(),
    });

    const auto store = [&](Range columns, uint32_t rows) {
      const ImageStrides &output = geometry_.output, &residual = geometry_.residual;
      const size_t x = run.x + columns.begin * w.lattices;
      h.store_output->run({
          .src = between_.in(scratch) + columns.begin * product_row_,
          .src_strides = {between_row_ * kFloat, pixel},
          .dst = output.at(buffers.output + channels.begin, run.n, run.y, x),
          .dst_strides = {h.lattices * output.row, w.lattices * output.pixel},
          .blocks = 1,
          .lines = columns.size(),
          .channels = channels.size(),
          .live_points = rows,
          .bias = buffers.bias != nullptr ? buffers.bias + channels.begin : nullptr,
          .residual = buffers.residual != nullptr
                          ? residual.at(buffers.residual + channels.begin, run.n, run.y, x)
                          : nullptr,
          .residual_strides = {h.lattices * residual.row, w.lattices * residual.pixel},
          .clamp = filter_.clamp,
      });
    };
    if (!state.withheld.any) return store({0, run.columns}, (1U << run.rows) - 1);
    for (size_t j = 0; j < run.columns; ++j) {
      uint32_t rows = 0;
      for (size_t i = 0; i < run.rows; ++i) rows |= (~state.withheld.rows[i] >> j & 1) << i;
      if (rows != 0) store({j, j + 1}, rows);
    }
  }

  const Filter& filter_;
  Geometry geometry_;
  Schedule schedule_;
  const BatchGemmKernel& gemm_;
  std::vector<Product> products_;
  Guard guard_;
  std::shared_ptr<const Panels> weights_;
  size_t last_chunk_ = round_down(filter_.inputs - 1, schedule_.channel_chunk);

  // Scratch arrays, and their strides in floats.
  Slot<RunState> runs_;
  Slot<float> between_;  // [point of the height][column][channel], between the two passes
  Slot<float> inputs_;   // [plane][tile][phase][input channel]
  Slot<float> sums_;     // [plane][tile][output channel]
  size_t between_row_ = 0, input_row_ = 0, input_plane_ = 0, product_row_ = 0, product_plane_ = 0;
};

}  // namespace

std::unique_ptr<Plan> plan_winograd(const ConvRequest& request, const WinogradWeights& weights,
                                    const Schedule& schedule) {
  return std::make_unique<WinogradPlan>(request, weights, schedule);
}

}  // namespace tw
