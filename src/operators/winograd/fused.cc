// Winograd convolution.
//
// A tile of outputs is At ((Bt d B) * (G g Gt)) A, where d is the input under it and g a kernel.
// Each element of the product in the middle is a "plane": over all tiles and channels, a plane is
// one matrix product, and there are far fewer planes than a direct sum has taps and outputs.
//
// A block of tiles is transformed into scratch memory, and the guard looks at its input meanwhile.
// Then, for a few output channels at a time so that the products stay in cache, every plane is
// multiplied and the tiles are transformed back. Tensors of f16 are converted a run at a time.
#include "src/operators/winograd/fused.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <vector>

#include "src/operators/cost.h"
#include "src/operators/tensor.h"
#include "src/operators/winograd/guard.h"

namespace tw {
namespace {

constexpr size_t kFloat = sizeof(float);

// The same rows of B, and columns of A, in evenly spaced planes.
struct PlaneProduct {
  size_t first_plane, planes, plane_step;
  Range depth;
  bool accumulate;
};

// The last row and the last column of planes may have fewer phases than the rest.
std::vector<PlaneProduct> list_products(const Tile& tile, size_t inputs) {
  const auto &h = tile.h, &w = tile.w;
  const auto whole_points = [](const TileAxis& axis) {
    return axis.points() - (axis.phases_at(axis.points() - 1) == axis.phases ? 0 : 1);
  };
  std::vector<PlaneProduct> products;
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

class WinogradPlan final : public FilterPlan {
 public:
  WinogradPlan(const ConvRequest& request, const WinogradWeights& weights,
               const WinogradBlocking& blocking)
      : FilterPlan(request),
        element_(size_of(request.type)),
        blocking_(blocking),
        gemm_(*find_kernel<BatchGemmKernel>([&](const BatchGemmKernel& k) {
          return k.panel_columns == blocking.panel_columns && k.isa == weights.packed().kernel.isa;
        })),
        products_(list_products(tile(), filter_.inputs)),
        guard_(request, weights, blocking, scratch_bytes),
        direct_weights_(weights.packed().panels.panel(0, 0)),
        weights_(weights.transformed(tile())) {
    const auto &h = tile().h, &w = tile().w;
    facts = {.algorithm = tile().name(),
             .kernel = gemm_.name,
             .weight_bytes = weights.bytes(tile()),
             .multiply_adds =
                 1.0 * blocking.tiles * tile().products() * filter_.inputs * extents.channels};
    cost = {.slots = blocking.slots,
            .blocks = 1.0 * blocking.grid.pixels() / blocking.block_runs,
            .block_slots = rereading_slots(facts.weight_bytes),
            .input_slots = filter_.groups == 1
                               ? blocking.input_slots +
                                     sharing_slots(element_count(tensors.input()) * element_)
                               : 0};
    grain.channels = filter_.channel_grain(gemm_.panel_columns);
    // Regions count runs if the cells of a dilation are too few to share out.
    constexpr size_t kFewestCells = 64;
    computes_boxes = blocking.cell.pixels() == 1 ||
                     blocking.grid.pixels() >= kFewestCells * blocking.cell.pixels();
    if (computes_boxes) {
      grain.rows = h.outputs * h.dilation,
      grain.columns = blocking.run_tiles * w.outputs * w.dilation;
    } else {
      extents.rows = blocking.grid.rows, extents.columns = blocking.grid.columns;
    }
    reserve_scratch();
    if (request.type != Type::f32) reserve_conversions(request.type);
    // With few channels, the images come from further away than the transformed input does.
    hints_images_ =
        blocking.depth() <= 128 && filter_.groups == 1 && h.dilation * w.dilation == 1 &&
        span_bytes(tensors.input()) + span_bytes(tensors.output()) > 4 * machine().l2_bytes;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const Operands operands = {.input = buffers.inputs[kInput],
                               .right = direct_weights_,
                               .output = buffers.outputs[kOutput],
                               .residual = residual(buffers)};
    const auto in_runs = [&](Range outputs, size_t span, size_t phases) {
      return computes_boxes
                 ? Range{outputs.begin / span * phases, divide_up(outputs.end, span) * phases}
                 : outputs;
    };
    const Region runs = {.images = region.images,
                         .rows = in_runs(region.rows, grain.rows, blocking_.cell.rows),
                         .columns = in_runs(region.columns, grain.columns, blocking_.cell.columns),
                         .channels = {}};
    const Split blocks = Split::at_most(runs.pixels(), blocking_.block_runs);
    // A group's blocks follow one another, because they share its weights.
    filter_.for_each_group(region.channels, [&](size_t group, Range columns) {
      for (size_t block = 0; block < blocks.parts(); ++block)
        run_block(operands, group, runs, blocks[block], columns, scratch);
    });
  }

 private:
  using Operands = ProductDriver::Operands;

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

  const Tile& tile() const { return blocking_.tile; }

  void reserve_scratch() {
    const auto &h = tile().h, &w = tile().w;
    const size_t run_tiles = blocking_.run_tiles, block_tiles = blocking_.block_runs * run_tiles;
    // A pass writes up to a vector past its channels, which must not reach the next tile's row.
    const size_t depth = blocking_.depth();
    input_row_ = filter_.inputs % gemm_.lanes == 0
                     ? depth
                     : round_up(depth, gemm_.lanes) + (tile().phases() > 1 ? gemm_.lanes : 0);
    // Rows a multiple of 1 KiB apart would crowd a register tile's into the same cache sets.
    if (input_row_ % 256 == 0) input_row_ += kCacheLine / kFloat;
    input_plane_ = plane_floats(block_tiles * input_row_);
    product_row_ = std::min(blocking_.block_columns, round_up(filter_.outputs, gemm_.lanes));
    product_plane_ = plane_floats(block_tiles * product_row_);
    const size_t run_columns = run_tiles * w.outputs;
    between_row_ = plane_floats(
        std::max(input_columns(run_tiles) * filter_.inputs, run_columns * product_row_));

    runs_ = reserve<RunState>(scratch_bytes, blocking_.block_runs);
    between_ = reserve<float>(scratch_bytes, h.points() * between_row_);
    inputs_ = reserve<float>(scratch_bytes, tile().planes() * input_plane_);
    sums_ = reserve<float>(scratch_bytes, tile().planes() * product_plane_);
  }

  void reserve_conversions(Type type) {
    const auto &h = tile().h, &w = tile().w;
    widen_.emplace(type, Type::f32);
    narrow_.emplace(Type::f32, type);
    const size_t columns = blocking_.run_tiles * w.outputs;
    converted_row_ =
        plane_floats(std::max(w.reach(columns) * filter_.inputs, columns * product_row_));
    converted_ = reserve<float>(scratch_bytes, h.reach(h.outputs) * converted_row_);
  }

  TileRun run_at(const Region& runs, size_t index) const {
    const size_t row = index / runs.columns.size();
    return blocking_.run(runs.images.begin + row / runs.rows.size(),
                         runs.rows.begin + row % runs.rows.size(),
                         runs.columns.begin + index % runs.columns.size());
  }

  // A run's input as floats.
  RunInput input_of(const void* group_input, const TileRun& run, std::byte* scratch) const {
    RunInput input(geometry_, tile(), group_input, run);
    if (!widen_ || input.rows.empty() || input.columns.empty()) return input;
    const RunInput given = input;
    input.first = converted_.in(scratch);
    input.row_stride = converted_row_ * kFloat, input.column_stride = filter_.inputs * kFloat;
    (*widen_)({.src = advance(given.first, given.rows.begin * given.row_stride +
                                               given.columns.begin * given.column_stride),
               .dst = const_cast<float*>(input.at(input.rows.begin, input.columns.begin)),
               .count = filter_.inputs,
               .inner = {input.columns.size(), given.column_stride, input.column_stride},
               .outer = {input.rows.size(), given.row_stride, input.row_stride}});
    return input;
  }

  // The positions that the horizontal pass reads for this many tiles, padding included.
  size_t input_columns(size_t tiles) const {
    const TileAxis& w = tile().w;
    return (tiles * w.outputs + w.taps - 2) * w.stride + w.phases;
  }

  void run_block(const Operands& operands, size_t group, const Region& runs, Range block,
                 Range channels, std::byte* scratch) const {
    RunState* const first = runs_.in(scratch);
    RunState* last = first;
    size_t tiles = 0;
    for (size_t index = block.begin; index < block.end; ++index) {
      const TileRun run = run_at(runs, index);
      if (run.tiles == 0) continue;
      last->run = run;
      last->first_tile = tiles;
      const RunInput input =
          input_of(advance(operands.input, group * filter_.inputs * element_), run, scratch);
      const float energy = transform_input(*last, input, scratch);
      guard_.check(operands, group, run, input, energy, channels, last->withheld, scratch);
      tiles += run.tiles;
      ++last;
    }
    if (tiles == 0) return;
    for (size_t column = channels.begin; column < channels.end; column += blocking_.block_columns) {
      const Range columns = {column, std::min(column + blocking_.block_columns, channels.end)};
      Hints hints;
      const bool hinted = hints_images_ && column == channels.begin;
      if (hinted)
        list_hints(operands, first->run, run_at(runs, std::min(block.end, runs.pixels() - 1)),
                   tiles, hints);
      multiply(group, tiles, columns, hinted ? &hints : nullptr, scratch);
      const size_t channel = group * filter_.outputs + column;
      for (const RunState* state = first; state != last; ++state)
        transform_output(operands, *state, {channel, channel + columns.size()}, scratch);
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
  void list_hints(const Operands& operands, const TileRun& run, const TileRun& next, size_t tiles,
                  Hints& hints) const {
    const auto &h = tile().h, &w = tile().w;
    const ImageStrides &input = geometry_.input, &output = geometry_.output;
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
      add_row(output.at(operands.output, run.n, run.y + i, run.x), output_bytes);
    const Range rows = inside(down.start(next.y), 1, input_rows, down.input);
    for (size_t i = rows.begin; i < rows.end; ++i) {
      add_row(input.at(operands.input, next.n, down.start(next.y) + i, next.x * w.stride),
              input_bytes);
    }
    std::fill(hints.starts + plane, hints.starts + planes, operands.output);
  }

  void multiply(size_t group, size_t tiles, Range columns, const Hints* hints,
                std::byte* scratch) const {
    const size_t depth = blocking_.depth();
    for (const PlaneProduct& product : products_) {
      gemm_.run({
          .planes = product.planes,
          .rows = tiles,
          .columns = round_up(columns.size(), gemm_.lanes),
          .depth = product.depth.size(),
          .sum_block = blocking_.sum_block,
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
  void transform_output(const Operands& operands, const RunState& state, Range channels,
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

    const ImageStrides &output = geometry_.output, &residual = geometry_.residual;
    const auto store = [&](Range columns, uint32_t rows) {
      const size_t x = run.x + columns.begin * w.dilation, shift = channels.begin * element_;
      const PassArgs args = {
          .src = between_.in(scratch) + columns.begin * product_row_,
          .src_strides = {between_row_ * kFloat, pixel},
          .dst = output.at(advance(operands.output, shift), run.n, run.y, x),
          .dst_strides = {h.dilation * output.row, w.dilation * output.pixel},
          .blocks = 1,
          .lines = columns.size(),
          .channels = channels.size(),
          .live_points = rows,
          .epilogue = epilogue_.at(channels.begin),
          .residual = operands.residual != nullptr
                          ? residual.at(advance(operands.residual, shift), run.n, run.y, x)
                          : nullptr,
          .residual_strides = {h.dilation * residual.row, w.dilation * residual.pixel},
      };
      narrow_ ? store_narrowed(args, channels.begin, scratch) : void(h.store_output->run(args));
    };
    if (!state.withheld.any) return store({0, run.columns}, (1U << run.rows) - 1);
    for (size_t j = 0; j < run.columns; ++j) {
      uint32_t rows = 0;
      for (size_t i = 0; i < run.rows; ++i) rows |= (~state.withheld.rows[i] >> j & 1) << i;
      if (rows != 0) store({j, j + 1}, rows);
    }
  }

  // Does what the last pass would, for an output of f16.
  void store_narrowed(const PassArgs& wanted, size_t channel, std::byte* scratch) const {
    PassArgs pass = wanted;
    pass.dst = converted_.in(scratch),
    pass.dst_strides = {converted_row_ * kFloat, product_row_ * kFloat};
    pass.live_points = ~0U, pass.epilogue = epilogue_.before_narrowing(channel),
    pass.residual = nullptr;
    tile().h.store_output->run(pass);
    for (uint32_t left = wanted.live_points; left != 0;) {
      const size_t row = std::countr_zero(left), rows = std::countr_one(left >> row);
      (*narrow_)({.src = advance(pass.dst, row * pass.dst_strides.point),
                  .dst = advance(wanted.dst, row * wanted.dst_strides.point),
                  .count = wanted.channels,
                  .inner = {wanted.lines, pass.dst_strides.line, wanted.dst_strides.line},
                  .outer = {rows, pass.dst_strides.point, wanted.dst_strides.point},
                  .epilogue = epilogue_.when_narrowing(),
                  .residual = wanted.residual != nullptr
                                  ? advance(wanted.residual, row * wanted.residual_strides.point)
                                  : nullptr,
                  .residual_inner = wanted.residual_strides.line,
                  .residual_outer = wanted.residual_strides.point});
      left &= ~0U << (row + rows);
    }
  }

  size_t element_;  // bytes, in the tensors
  WinogradBlocking blocking_;
  const BatchGemmKernel& gemm_;
  std::vector<PlaneProduct> products_;
  OutlierGuard guard_;
  const void* direct_weights_;
  std::shared_ptr<const Panels> weights_;
  std::optional<Widener> widen_;
  std::optional<Narrower> narrow_;
  bool hints_images_ = false;

  // Scratch arrays, and their strides in floats.
  ScratchArray<RunState> runs_;
  ScratchArray<float> between_;    // [point of the height][column][channel], between the two passes
  ScratchArray<float> inputs_;     // [plane][tile][phase][input channel]
  ScratchArray<float> sums_;       // [plane][tile][output channel]
  ScratchArray<float> converted_;  // [row][column][channel]: a run's input, or its output
  size_t converted_row_ = 0, between_row_ = 0, input_row_ = 0, input_plane_ = 0, product_row_ = 0,
         product_plane_ = 0;
};

}  // namespace

std::unique_ptr<Plan> plan_winograd(const ConvRequest& request, const WinogradWeights& weights,
                                    const WinogradBlocking& blocking) {
  return std::make_unique<WinogradPlan>(request, weights, blocking);
}

}  // namespace tw
