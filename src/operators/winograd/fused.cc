// Winograd convolution.
//
// A tile of outputs is At ((Bt d B) * (G g Gt)) A, where d is the input under it and g a kernel.
// Each element of the product in the middle is a "plane": over all tiles and channels, a plane is
// one matrix product, and there are far fewer planes than a direct sum has taps and outputs.
//
// A block of tiles is transformed into scratch memory, and the guard looks at its input meanwhile.
// Then, for a few output channels at a time so that the products stay in cache, every plane is
// multiplied and the tiles are transformed back.
//
// In a volume the kernel's slices join the input channels. A block then takes the same tiles of
// several adjacent slices, so that each slice of the input is transformed once for all of them.
#include "src/operators/winograd/fused.h"

#include <algorithm>
#include <bit>

#include "src/operators/cost.h"
#include "src/operators/tensor.h"
#include "src/operators/winograd/int16_products.h"
#include "src/operators/winograd/products.h"
#include "src/operators/winograd/transforms.h"

namespace tw {
namespace {

// Strides that are a multiple of many cache lines would crowd a pass into a few sets.
size_t odd_floats(size_t floats) { return odd_lines(floats * sizeof(float)) / sizeof(float); }

class WinogradPlan final : public FilterPlan {
 public:
  WinogradPlan(const ConvRequest& request, const WinogradWeights& weights,
               const WinogradBlocking& blocking)
      : FilterPlan(request),
        element_(size_of(request.type)),
        lanes_(blocking.gemm->lanes),
        columns_(
            std::min(blocking.block_columns,
                     round_up(filter_.outputs,
                              blocking.int16 != nullptr ? blocking.int16->panel_columns : lanes_))),
        blocking_(blocking),
        transforms_(request.type, geometry_, epilogue_, blocking_, columns_, scratch_bytes),

        guard_(request, weights, blocking, scratch_bytes),
        direct_weights_(weights.packed().panels.panel(0, 0)) {
    const auto &h = tile().h, &w = tile().w;
    const auto describe = [&](const auto& products) {
      facts = {.algorithm = blocking.name(),
               .kernel = products.kernel_name(),
               .weight_bytes = products.weight_bytes(),
               .multiply_adds = 1.0 * blocking.tiles * tile().products() * blocking.slices *
                                filter_.inputs * extents.channels};
    };
    blocking.source == WeightSource::int16
        ? describe(int16_.emplace(weights, blocking_, scratch_bytes))
        : describe(floats_.emplace(weights, blocking_, scratch_bytes));
    computes_tiles = true;
    cost = {.slots = blocking.slots,
            .blocks = 1.0 * blocking.grid.pixels() / (blocking.block_runs * blocking.block_slices),
            .block_slots = blocking.block_slots,
            .input_slots = filter_.groups == 1
                               ? blocking.input_slots +
                                     sharing_slots(element_count(tensors.input()) * element_)
                               : 0};
    grain.images = blocking.block_slices;
    grain.channels = filter_.channel_grain(int16_ ? blocking.block_columns
                                           : blocking.source == WeightSource::cache
                                               ? blocking.gemm->panel_columns
                                               : weights.packed().kernel.panel_columns);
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
    runs_ = reserve<RunState>(scratch_bytes, blocking.block_runs * blocking.block_slices);
    int16_ ? reserve_rows() : reserve_planes();
    // With few channels, the images come from further away than the transformed input does.
    hints_images_ =
        floats_ && blocking.depth() <= 128 &&
        filter_.groups * blocking.slices * h.dilation * w.dilation == 1 &&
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
    Block block = {
        .all = {.images = region.images,
                .rows = in_runs(region.rows, grain.rows, blocking_.cell.rows),
                .columns = in_runs(region.columns, grain.columns, blocking_.cell.columns),
                .channels = {}}};
    if (shares_slices()) block.all.images.end = region.images.begin + 1;
    const Split runs = Split::at_most(block.all.pixels(), blocking_.block_runs),
                slices = Split::at_most(shares_slices() ? region.images.size() : 1,
                                        blocking_.block_slices);
    // A group's blocks follow one another, because they share its weights.
    filter_.for_each_group(region.channels, [&](size_t group, Range columns) {
      for (size_t i = 0; i < runs.parts(); ++i) {
        for (size_t j = 0; j < slices.parts(); ++j) {
          block.runs = runs[i], block.slices = slices[j];
          compute_block(operands, group, block, columns, scratch);
        }
      }
    });
  }

 private:
  using Operands = ProductDriver::Operands;

  struct Block {
    Region all;         // of the grid of runs
    Range runs = {};    // of those, in row-major order
    Range slices = {};  // added to their images
  };

  struct RunState {
    TileRun run;
    size_t first_row;  // of the planes
    Withheld withheld;
  };

  // Parts of the images, to prefetch while each plane is multiplied.
  struct Hints {
    const void* starts[kMaxPoints * kMaxPoints];
    size_t bytes;
  };

  const Tile& tile() const { return blocking_.tile; }
  bool shares_slices() const { return blocking_.block_slices > 1; }

  // Slices that are shared follow one another as further rows, so a segment is the same rows, one
  // slice later. Its stride then follows the block.
  void reserve_planes() {
    const size_t slice_rows = blocking_.block_runs * blocking_.run_tiles,
                 rows = slice_rows * blocking_.block_slices;
    const size_t vector =
        odd_floats((rows + (shares_slices() ? (blocking_.slices - 1) * slice_rows : 0)) * lanes_);
    const size_t segment = divide_up(blocking_.steps(), lanes_) * vector;
    input_strides_ = {.plane = odd_floats((shares_slices() ? 1 : blocking_.segments()) * segment),
                      .vector = vector,
                      .segment = segment,
                      .row = lanes_};
    sum_strides_.row = lanes_, sum_strides_.vector = odd_floats(rows * lanes_);
    sum_strides_.plane = odd_floats(columns_ / lanes_ * sum_strides_.vector);

    inputs_ = reserve<float>(scratch_bytes, tile().planes() * input_strides_.plane);
    sums_ = reserve<float>(scratch_bytes, tile().planes() * sum_strides_.plane);
  }

  // Products in int16 take plain rows, and keep the input of only one run as floats.
  void reserve_rows() {
    const size_t row = round_up(blocking_.steps(), lanes_), sum_row = odd_floats(columns_);
    input_strides_ = {.plane = odd_floats(blocking_.run_tiles * row), .vector = lanes_, .row = row};
    sum_strides_ = {.plane = odd_floats(blocking_.block_runs * blocking_.run_tiles * sum_row),
                    .vector = lanes_,
                    .row = sum_row};
    inputs_ = reserve<float>(scratch_bytes, tile().planes() * input_strides_.plane);
    sums_ = reserve<float>(scratch_bytes, tile().planes() * sum_strides_.plane);
  }

  TileRun run_at(const Block& block, size_t index) const {
    const Region& all = block.all;
    const size_t row = index / all.columns.size();
    return blocking_.run(all.images.begin + row / all.rows.size() + block.slices.begin,
                         all.rows.begin + row % all.rows.size(),
                         all.columns.begin + index % all.columns.size());
  }

  void compute_block(const Operands& operands, size_t group, const Block& block, Range channels,
                     std::byte* scratch) const {
    RunState* const states = runs_.in(scratch);
    size_t runs = 0, slice_rows = 0;
    for (size_t index = block.runs.begin; index < block.runs.end; ++index) {
      const TileRun run = run_at(block, index);
      if (run.tiles == 0) continue;
      states[runs].run = run, states[runs++].first_row = slice_rows;
      slice_rows += run.tiles;
    }
    if (runs == 0) return;
    for (size_t i = runs; i < runs * block.slices.size(); ++i) {
      states[i].run = states[i - runs].run, ++states[i].run.n;
      states[i].first_row = states[i - runs].first_row + slice_rows;
    }
    const std::span<RunState> all(states, runs * block.slices.size());

    BatchGemmArgs args = {};
    args.rows = slice_rows * block.slices.size();
    args.a = inputs_.in(scratch), args.a_strides = input_strides_;
    args.c = sums_.in(scratch), args.c_strides = sum_strides_;
    if (shares_slices()) args.a_strides.segment = slice_rows * lanes_;
    for (size_t i = 0; i < runs; ++i)
      transform_run(operands, group, all.subspan(i), runs, args.a_strides, channels, scratch);

    Hints hints;
    if (hints_images_) {
      list_hints(operands, all[0].run,
                 run_at(block, std::min(block.runs.end, block.all.pixels() - 1)), args.rows, hints);
      args.hints = hints.starts, args.hint_bytes = hints.bytes;
    }
    for (size_t column = channels.begin; column < channels.end; column += blocking_.block_columns) {
      const Range columns = {column, std::min(column + blocking_.block_columns, channels.end)};
      int16_ ? int16_->multiply(args.rows, columns, args.c, sum_strides_, scratch)
             : floats_->multiply(group, columns, args, scratch);
      args.hints = nullptr;
      const size_t channel = group * filter_.outputs + column;
      for (const RunState& state : all)
        transforms_.transform_output(
            operands, state.run, state.withheld, {channel, channel + columns.size()},
            args.c + state.first_row * sum_strides_.row, sum_strides_, scratch);
    }
  }

  // Transforms and checks the first of these runs, and the same in each later slice of the block.
  void transform_run(const Operands& operands, size_t group, std::span<RunState> states,
                     size_t slice_runs, const PlaneStrides& strides, Range channels,
                     std::byte* scratch) const {
    const size_t slices = blocking_.slices;
    const void* const input = advance(operands.input, group * filter_.inputs * element_);
    RunInput inputs[kMaxSlices];
    uint32_t energies[kMaxSlices];  // their bits are ordered as they are, with NaN above all
    for (size_t i = 0; i < states.size(); i += slice_runs) {
      RunState& state = states[i];
      for (size_t slice = 0; slice < slices; ++slice) {
        inputs[slice] = transforms_.input_of(input, state.run, slice, scratch);
        float* const planes =
            inputs_.in(scratch) + (int16_ ? 0 : state.first_row * lanes_) + slice * strides.segment;
        energies[slice] = i != 0 && slice + 1 < slices
                              ? energies[slice + 1]
                              : std::bit_cast<uint32_t>(transforms_.transform_input(
                                    state.run, inputs[slice], planes, strides,
                                    slices * strides.segment, scratch));
      }
      if (int16_)
        int16_->prepare(inputs_.in(scratch), strides, state.first_row, state.run.tiles, scratch);
      guard_.check(operands, group, state.run, {inputs, slices},
                   std::bit_cast<float>(*std::max_element(energies, energies + slices)), channels,
                   state.withheld, scratch);
    }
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

  size_t element_;  // bytes, in the tensors
  size_t lanes_;
  size_t columns_;  // output channels at a time, in whole vectors
  WinogradBlocking blocking_;
  TileTransforms transforms_;
  std::optional<PlaneProducts> floats_;  // it has one of these two
  std::optional<Int16Products> int16_;
  OutlierGuard guard_;
  const void* direct_weights_;
  bool hints_images_ = false;

  ScratchArray<RunState> runs_;
  ScratchArray<float> inputs_, sums_;  // the planes
  PlaneStrides input_strides_ = {}, sum_strides_ = {};
};

}  // namespace

std::unique_ptr<Plan> plan_winograd(const ConvRequest& request, const WinogradWeights& weights,
                                    const WinogradBlocking& blocking) {
  return std::make_unique<WinogradPlan>(request, weights, blocking);
}

}  // namespace tw
