// F(4x4, 3x3) in 16-bit integers, with a quarter of the products and the same sums.
#include <algorithm>
#include <cstring>
#include <functional>

#include "src/operators/cost.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

constexpr size_t kPlanes = 36, kOutputs = 16;

// The output transform is exact within 2^25, which 9 * 128 * 128 times this many channels is.
constexpr size_t kExactChannels = 226;

size_t tile_count(const Geometry& geometry) {
  return geometry.batch * divide_up(geometry.h.output, 4) * divide_up(geometry.w.output, 4);
}

// A block should stay in L2, yet each one reads all the weights.
size_t block_count(const ConvRequest& request, const IntegerWeights& weights) {
  const size_t share = machine().l2_bytes / 2;
  const size_t tile_bytes = kPlanes * (sizeof(int16_t) * request.filter.inputs +
                                       sizeof(int32_t) * weights.winograd_kernel.panel_columns);
  const size_t least = weights.winograd_layout().bytes() <= share ? 12 : 24;
  return divide_up(tile_count(request.geometry),
                   round_down(std::clamp<size_t>(share / 2 / tile_bytes, least, 48), 6));
}

class IntegerWinogradPlan final : public Plan {
 public:
  IntegerWinogradPlan(const ConvRequest& request, const IntegerWeights& weights)
      : Plan(request.tensors),
        filter_(request.filter),
        geometry_(request.geometry),
        narrowing_(request.narrowing),
        gemm_(weights.winograd_kernel),
        input_(*find_kernel<IntegerInputKernel>(
            [&](const IntegerInputKernel& k) { return k.src == narrowing_.type; })),
        output_(*find_kernel<IntegerOutputKernel>()),
        narrow_(narrowing_.kernel_from(Type::s32)),
        bias_(weights.bias(code_shift(narrowing_.type, Type::s16))),
        weights_(weights.transformed()),
        dense_bytes_(is_dense(tensors.input) ? span_bytes(tensors.input) : 0),
        steps_(divide_up(filter_.inputs, 2)),
        chunks_(Split::at_most(steps_, kExactChannels / 2)) {
    algorithm = "winograd-4x4";
    kernel = gemm_.name;
    weight_bytes = weights_->bytes(filter_.groups);
    const size_t tiles = tile_count(geometry_),
                 panels = divide_up(filter_.outputs, gemm_.panel_columns);
    multiply_adds = 1.0 * tiles * kPlanes * filter_.groups * filter_.inputs * filter_.outputs;
    use_threads(integer_winograd_slots(request, weights), request.desc.max_threads);
    const TaskGrid grid =
        share_out({block_count(request, weights), 1}, {tiles, panels}, filter_.groups, threads,
                  tiles < 24 * threads && filter_.outputs >= 128);
    blocks_ = Split(tiles, grid.pixel_parts);
    task_panels_ = Split(panels, grid.channel_parts);

    input_row_ = round_up(filter_.inputs * sizeof(int16_t), input_.lanes * sizeof(float));
    if (input_row_ % 1024 == 0) input_row_ += kCacheLine;
    sum_row_ = gemm_.panel_columns * sizeof(int32_t);
    input_plane_ = odd_lines(blocks_.largest() * input_row_);
    sum_plane_ = odd_lines(blocks_.largest() * sum_row_);
    patch_ = reserve<std::byte>(scratch_bytes, kPlanes * filter_.inputs + kMaxVectorBytes);
    corners_ = reserve<Pixel>(scratch_bytes, blocks_.largest());
    inputs_ = reserve<int16_t>(scratch_bytes, kPlanes * input_plane_ / sizeof(int16_t));
    sums_ = reserve<int32_t>(scratch_bytes, kPlanes * sum_plane_ / sizeof(int32_t));
    outputs_ = reserve<int32_t>(scratch_bytes, (chunks_.parts() > 1 ? blocks_.largest() : 1) *
                                                   kOutputs * gemm_.panel_columns);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t parts = task_panels_.parts();
    const size_t down = divide_up(geometry_.h.output, 4), across = divide_up(geometry_.w.output, 4);
    workers.for_each(
        filter_.groups * blocks_.parts() * parts, [&](size_t task, std::byte* scratch) {
          const size_t group = task / parts / blocks_.parts();
          const Range tiles = blocks_[task / parts % blocks_.parts()],
                      panels = task_panels_[task % parts];
          for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
            corners_.in(scratch)[tile - tiles.begin] = {
                tile / across / down, tile / across % down * 4, tile % across * 4};
            transform_input(buffers.input, group, tile - tiles.begin, scratch);
          }
          for (size_t panel = panels.begin; panel < panels.end; ++panel)
            run_panel(buffers.output, group, panel * gemm_.panel_columns, tiles.size(), scratch);
        });
  }

 private:
  // A tile that meets the padding is first copied, with that filled in.
  void transform_input(const void* input, size_t group, size_t tile, std::byte* scratch) const {
    const auto &h = geometry_.h, &w = geometry_.w;
    const Pixel corner = corners_.in(scratch)[tile];
    ImageStrides strides = geometry_.input;
    const void* src = strides.at(advance(input, group * filter_.inputs), corner.n,
                                 h.start(corner.y), w.start(corner.x));
    const Range rows = inside(h.start(corner.y), 1, 6, h.input),
                columns = inside(w.start(corner.x), 1, 6, w.input);
    // Few channels are read as a whole vector wherever that stays inside the input.
    const size_t whole = std::max(filter_.inputs, 2 * input_.lanes);
    bool has_room =
        std::less_equal()(strides.at(advance(src, whole), 0, 5, 5), advance(input, dense_bytes_));
    if (rows.size() * columns.size() != kPlanes) {
      const ImageStrides dense = {0, 6 * filter_.inputs, filter_.inputs};
      const size_t run = strides.pixel == dense.pixel ? columns.size() : 1;
      std::memset(patch_.in(scratch), filter_.input.zero_point, kPlanes * filter_.inputs);
      for (size_t y = rows.begin; y < rows.end; ++y) {
        for (size_t x = columns.begin; x < columns.end; x += run)
          std::memcpy(dense.at(patch_.in(scratch), 0, y, x), strides.at(src, 0, y, x),
                      run * dense.pixel);
      }
      src = patch_.in(scratch), strides = dense, has_room = true;
    }
    input_.run(src, strides.row, strides.pixel, has_room ? whole : filter_.inputs,
               advance(inputs_.in(scratch), tile * input_row_), input_plane_);
  }

  void run_panel(void* output, size_t group, size_t column, size_t tiles,
                 std::byte* scratch) const {
    const size_t width = weights_->width(column), channel = group * filter_.outputs + column;
    const ImageStrides& strides = geometry_.output;
    for (size_t chunk = 0; chunk < chunks_.parts(); ++chunk) {
      const Range steps = chunks_[chunk];
      for (size_t plane = 0; plane < kPlanes; ++plane) {
        const bool ends = plane + 1 == kPlanes && column + width >= filter_.outputs;
        gemm_.run({tiles, width, steps.size(),
                   advance(inputs_.in(scratch), plane * input_plane_ + 4 * steps.begin), input_row_,
                   weights_->panel(group, column), plane * steps_ + steps.begin, kPlanes * steps_,
                   advance(sums_.in(scratch), plane * sum_plane_), sum_row_,
                   ends ? 0 : 4 * steps_ * width});
      }
      for (size_t tile = 0; tile < tiles; ++tile) {
        int32_t* outputs =
            advance(outputs_.in(scratch), chunks_.parts() > 1 ? tile * kOutputs * sum_row_ : 0);
        output_.run(advance(sums_.in(scratch), tile * sum_row_), sum_plane_, width, outputs,
                    sum_row_, chunk != 0);
        if (chunk + 1 != chunks_.parts()) continue;
        const auto [n, y, x] = corners_.in(scratch)[tile];
        narrowing_.run(
            narrow_, channel,
            {.src = outputs,
             .dst = strides.at(advance(output, channel), n, y, x),
             .count = std::min(width, filter_.outputs - column),
             .inner = {std::min<size_t>(geometry_.w.output - x, 4), sum_row_, strides.pixel},
             .outer = {std::min<size_t>(geometry_.h.output - y, 4), 4 * sum_row_, strides.row},
             .bias = &bias_[channel]});
      }
    }
  }

  const Filter& filter_;
  Geometry geometry_;
  Narrowing narrowing_;
  const IntegerGemmKernel& gemm_;
  const IntegerInputKernel& input_;
  const IntegerOutputKernel& output_;
  const NarrowKernel& narrow_;
  std::vector<int32_t> bias_;
  std::shared_ptr<const Panels> weights_;
  size_t dense_bytes_;  // of the input; 0 if it has gaps
  size_t steps_;        // pairs of input channels
  Split chunks_, blocks_, task_panels_;

  // Scratch arrays, and their strides in bytes.
  Slot<std::byte> patch_;
  Slot<Pixel> corners_;    // the first output of each tile
  Slot<int16_t> inputs_;   // [plane][tile][input channel]
  Slot<int32_t> sums_;     // [plane][tile][output channel of a panel]
  Slot<int32_t> outputs_;  // [tile][pixel][output channel of a panel]
  size_t input_row_ = 0, input_plane_ = 0, sum_row_ = 0, sum_plane_ = 0;
};

}  // namespace

double integer_winograd_slots(const ConvRequest& request, const IntegerWeights& weights) {
  const Filter& filter = request.filter;
  const size_t lanes = weights.winograd_kernel.lanes;
  const double tiles = 1.0 * filter.groups * tile_count(request.geometry),
               blocks = block_count(request, weights);
  const double vectors = divide_up(filter.outputs, lanes),
               chunks = divide_up(filter.inputs, kExactChannels);
  const double products =
      tiles / blocks * vectors * kPlanes *
      (step_slots(weights.winograd_kernel) * divide_up(filter.inputs, 2) + 3 * chunks);
  const double transforms =
      tiles * (260.0 * divide_up(filter.inputs, 2 * lanes) + vectors * (200 * chunks + 130) + 100);
  const double bytes = weights.winograd_layout().bytes(filter.groups);
  return transforms + overlapped(products, weight_slots(bytes, request.desc)) +
         (blocks - 1) * overlapped(products, streaming_slots(bytes));
}

std::unique_ptr<Plan> plan_integer_winograd(const ConvRequest& request,
                                            const IntegerWeights& weights) {
  return std::make_unique<IntegerWinogradPlan>(request, weights);
}

}  // namespace tw
