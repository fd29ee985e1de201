#include "src/operators/winograd/fused.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "src/dispatch/machine.h"
#include "src/operators/tensor.h"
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

size_t plane_floats(size_t floats) { return odd_lines((floats + kMaxLanes) * kFloat) / kFloat; }

class WinogradPlan final : public Plan {
 public:
  WinogradPlan(const ConvRequest& request, const WinogradWeights& weights, const Schedule& schedule)
      : Plan(request.tensors),
        filter_(request.filter),
        geometry_(request.geometry),
        clamp_(request.narrowing.clamp),
        schedule_(schedule),
        gemm_(*find_kernel<BatchGemmKernel>([&](const BatchGemmKernel& k) {
          return k.panel_columns == schedule.panel_columns && k.isa == weights.packed().kernel.isa;
        })),
        products_(list_products(tile(), filter_.inputs)),
        guard_(request, weights, schedule, scratch_bytes),
        weights_(weights.transformed(tile())) {
    algorithm = tile().name();
    kernel = gemm_.name;
    grain = {tile().h.outputs * tile().h.lattices, tile().w.outputs * tile().w.lattices};
    weight_bytes = weights.bytes(tile());
    multiply_adds = 1.0 * schedule.tiles * tile().products() * filter_.groups * filter_.inputs *
                    filter_.outputs;
    use_threads(schedule.slots, request.desc.max_threads);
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
        std::max(input_columns(run_tiles) * filter_.inputs, run_columns * product_row_));

    // With few channels, the images come from further away than the transformed input does.
    hints_images_ = depth <= 128 && filter_.groups * h.lattices * w.lattices == 1 &&
                    span_bytes(tensors.input) + span_bytes(tensors.output) > 4 * machine().l2_bytes;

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

  // Parts of the images, to prefetch while each plane is multiplied.
  struct Hints {
    const void* starts[kMaxPoints * kMaxPoints];
    size_t bytes;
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
      Hints hints;
      const bool hinted = hints_images_ && column == channels.begin;
      if (hinted)
        list_hints(buffers, first->run, schedule_.run(std::min(runs.end, schedule_.runs - 1)),
                   tiles, hints);
      multiply(buffers.group, tiles, columns, hinted ? &hints : nullptr, scratch);
      for (const RunState* state = first; state != last; ++state) {
        transform_output(buffers, *state, columns, scratch);
      }
    }
  }

  // Bt d B. The vertical pass goes first, over whole rows of the run, so that it reads memory in
  // order and overlapping tiles share it. Returns the energy that it measured.
  float transform_input(const RunState& state, const RunInput& input, std::byte* scratch) const {
    const auto &h = tile().h, &w = tile().w;
    const size_t inputs = filter_.inputs, pixel = inputs * kFloat,
                 columns = input_columns(state.run.tiles);
    float* const between = between_.in(scratch);
    uint32_t energy_bits = 0;  // ordered as the values are, with NaN above all
    for (size_t phase = 0; phase < h.phases; ++phase) {
      const Range live = inside(static_cast<ptrdiff_t>(phase - input.rows.begin), h.stride,
                                h.points(), input.rows.size());
      float* const planes =
          inputs_.in(scratch) + state.first_tile * input_row_ + phase * w.phases * inputs;
      const bool flat = input.column_stride == pixel;
      const float energy =
          input.columns.empty()
              ? 0
              : h.load_input->run({
                    .src = input.at(phase, input.columns.begin),
                    .src_strides = {h.stride * input.row_stride, input.column_stride},
                    .dst = between + input.columns.begin * inputs,
                    .dst_strides = {between_row_ * kFloat, pixel},
                    .blocks = 1,
                    .lines = flat ? 1 : input.columns.size(),
                    .channels = flat ? input.columns.size() * inputs : inputs,
                    .live_points = static_cast<uint32_t>(bits(live)),
                });
      energy_bits = std::max(energy_bits, std::bit_cast<uint32_t>(energy));
      for (const Range padding : {Range{0, input.columns.begin}, {input.columns.end, columns}}) {
        for (size_t i = 0; !padding.empty() && i < h.points(); ++i) {
          std::memset(between + i * between_row_ + padding.begin * inputs, 0,
                      padding.size() * pixel);
        }
      }

      // The phases of the width are adjacent pixels, so they pass as one. What a partial vector
      // writes past them, the next phase of the height overwrites.
      w.transform_input->run({
          .src = between,
          .src_strides = {w.stride * pixel, w.outputs * w.stride * pixel, between_row_ * kFloat},
          .dst = planes,
          .dst_strides = {input_plane_ * kFloat, input_row_ * kFloat,
                          w.points() * input_plane_ * kFloat},
          .blocks = h.points(),
          .lines = state.run.tiles,
          .channels = w.phases * inputs,
      });
    }
    return std::bit_cast<float>(energy_bits);
  }

  // Spreads the rows of this block's output, then those of the next one's input, over the planes.
  void list_hints(const GroupBuffers& buffers, const TileRun& run, const TileRun& next,
                  size_t tiles, Hints& hints) const {
    const auto &h = tile().h, &w = tile().w;
    const auto& [batch, down, across, input, output, residual] = geometry_;
    const size_t columns = std::min(tiles * w.outputs, across.output);
    const size_t output_bytes = columns * output.pixel,
                 input_bytes = columns * w.stride * input.pixel;
    const size_t input_rows = h.reach(h.outputs), planes = tile().planes();
    hints.bytes = (h.outputs * output_bytes + input_rows * input_bytes) / planes + 1;

    size_t plane = 0, skipped = 0;
    const auto add_row = [&](const void* row, size_t bytes) {
      for (; skipped < bytes && plane < planes; skipped += hints.bytes)
        hints.starts[plane++] = advance(row, skipped);
      skipped -= std::min(skipped, bytes);
    };
    for (size_t i = 0; i < run.rows; ++i)
      add_row(output.at(buffers.output, run.n, run.y + i, run.x), output_bytes);
    const Range rows = inside(down.start(next.y), 1, input_rows, down.input);
    for (size_t i = rows.begin; i < rows.end; ++i) {
      add_row(input.at(buffers.input, next.n, down.start(next.y) + i, next.x * w.stride),
              input_bytes);
    }
    std::fill(hints.starts + plane, hints.starts + planes, buffers.output);
  }

  void multiply(size_t group, size_t tiles, Range columns, const Hints* hints,
                std::byte* scratch) const {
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
          .hints = hints != nullptr && product.plane_step == 1 ? hints->starts + product.first_plane
                                                               : nullptr,
          .hint_bytes = hints != nullptr ? hints->bytes : 0,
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
          .clamp = clamp_,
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
  Clamp clamp_;
  Schedule schedule_;
  const BatchGemmKernel& gemm_;
  std::vector<Product> products_;
  Guard guard_;
  std::shared_ptr<const Panels> weights_;
  bool hints_images_ = false;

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
