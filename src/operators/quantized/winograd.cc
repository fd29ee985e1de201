// Winograd's F(4x4, 3x3) in integers, with a quarter of the products and the same sums.
//
// The transforms are scaled to integer matrices, so that transformed inputs and weights fit in
// int16. A block of tiles is transformed into 36 planes. Then, for one panel of output channels at
// a time, each plane is multiplied by its weights, and each tile is transformed back and narrowed.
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

// To transform one tile of a group.
double input_slots(const Filter& filter, size_t lanes) {
  return 260.0 * divide_up(filter.inputs, 2 * lanes);
}

// A block should stay in L2, yet each one reads all the weights.
size_t block_tiles(const ConvRequest& request, const IntegerWeights& weights,
                   const IntegerGemmKernel& gemm) {
  const size_t share = machine().l2_bytes / 2;
  const size_t tile_bytes =
      kPlanes * (sizeof(int16_t) * request.filter.inputs + sizeof(int32_t) * gemm.panel_columns);
  const size_t least = weights.winograd_layout(gemm).bytes() <= share ? 12 : 24;
  const size_t tiles = std::clamp<size_t>(share / 2 / tile_bytes, least, 48);
  return is_paired(gemm) ? round_up(tiles, gemm.lanes) : round_down(tiles, 6);
}

class IntegerWinogradPlan final : public FilterPlan {
 public:
  IntegerWinogradPlan(const ConvRequest& request, const IntegerWeights& weights,
                      const IntegerGemmKernel& gemm)
      : FilterPlan(request),
        given_(weights),
        gemm_(gemm),
        input_(*find_kernel<IntegerInputKernel>(
            [&](const IntegerInputKernel& k) { return k.src == request.type; })),
        output_(*find_kernel<IntegerOutputKernel>()),
        narrow_(Type::s32, request.type),
        bias_(weights.bias(value_shift(request.type, Type::s16))),
        weights_(weights.transformed(gemm)),
        dense_bytes_(dense_bytes(tensors.input())),
        steps_(divide_up(filter_.inputs, 2)),
        block_tiles_(std::min(block_tiles(request, weights, gemm), tile_count(geometry_))),
        chunks_(Split::at_most(steps_, sums_at_once(weights) ? steps_ : kExactChannels / 2)) {
    const double tiles = tile_count(geometry_);
    facts = {.algorithm = is_paired(gemm) ? "paired-winograd-4x4" : "winograd-4x4",
             .kernel = gemm_.name,
             .weight_bytes = weights_->bytes(filter_.groups),
             .multiply_adds = tiles * kPlanes * filter_.groups * filter_.inputs * filter_.outputs};
    grain = {.rows = 4, .columns = 4, .channels = filter_.channel_grain(gemm_.panel_columns)};
    cost = {.slots = integer_winograd_slots(request, weights, gemm),
            .blocks = tiles / block_tiles_,
            .block_slots = rereading_slots(facts.weight_bytes),
            .input_slots = filter_.groups == 1 ? tiles * input_slots(filter_, gemm_.lanes) : 0};

    input_row_ = round_up(filter_.inputs * sizeof(int16_t), input_.lanes * sizeof(float));
    if (input_row_ % 1024 == 0) input_row_ += kCacheLine;
    sum_row_ = gemm_.panel_columns * sizeof(int32_t);
    input_plane_ = odd_lines(block_tiles_ * input_row_);
    sum_plane_ = odd_lines(block_tiles_ * sum_row_);
    patch_ = reserve<std::byte>(scratch_bytes, kPlanes * filter_.inputs + kMaxVectorBytes);
    corners_ = reserve<Pixel>(scratch_bytes, block_tiles_);
    // The terms are found for whole vectors of rows.
    inputs_ = reserve<int16_t>(
        scratch_bytes,
        (kPlanes * input_plane_ + kMaxLanes * input_row_ + 2 * kMaxVectorBytes) / sizeof(int16_t));
    terms_ = reserve<int32_t>(scratch_bytes,
                              is_paired(gemm) ? kPlanes * round_up(block_tiles_, kMaxLanes) : 0);
    sums_ = reserve<int32_t>(scratch_bytes, kPlanes * sum_plane_ / sizeof(int32_t));
    outputs_ = reserve<int32_t>(
        scratch_bytes, (chunks_.parts() > 1 ? block_tiles_ : 1) * kOutputs * gemm_.panel_columns);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const size_t down_count = divide_up(region.rows.size(), 4),
                 across_count = divide_up(region.columns.size(), 4);
    const Split blocks =
        Split::at_most(region.images.size() * down_count * across_count, block_tiles_);
    // A group's blocks follow one another, because they share its weights.
    filter_.for_each_group(region.channels, [&](size_t group, Range columns) {
      for (size_t block = 0; block < blocks.parts(); ++block) {
        const Range tiles = blocks[block];
        for (size_t tile = tiles.begin; tile < tiles.end; ++tile) {
          corners_.in(scratch)[tile - tiles.begin] = {
              .n = region.images.begin + tile / across_count / down_count,
              .y = region.rows.begin + tile / across_count % down_count * 4,
              .x = region.columns.begin + tile % across_count * 4};
          transform_input(buffers.inputs[kInput], group, tile - tiles.begin, scratch);
        }
        for (size_t column = columns.begin; column < columns.end; column += gemm_.panel_columns)
          run_panel(buffers.outputs[kOutput], group, column, column == columns.begin, tiles.size(),
                    scratch);
      }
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

  void run_panel(void* output, size_t group, size_t column, bool is_first, size_t tiles,
                 std::byte* scratch) const {
    const size_t width = weights_->width(column), channel = group * filter_.outputs + column;
    const ImageStrides& strides = geometry_.output;
    const size_t plane_steps = weights_->rows() / kPlanes / 2;
    for (size_t chunk = 0; chunk < chunks_.parts(); ++chunk) {
      const Range steps = chunks_[chunk];
      for (size_t plane = 0; plane < kPlanes; ++plane) {
        const bool ends = plane + 1 == kPlanes && column + width >= filter_.outputs;
        int32_t* const terms = is_paired(gemm_)
                                   ? terms_.in(scratch) + plane * round_up(block_tiles_, kMaxLanes)
                                   : nullptr;
        const IntegerGemmArgs args = {
            .rows = tiles,
            .columns = width,
            .steps = steps.size(),
            .a = advance(inputs_.in(scratch), plane * input_plane_ + 4 * steps.begin),
            .a_stride = input_row_,
            .b = weights_->panel(group, column),
            .b_first_step = plane * plane_steps + steps.begin,
            .b_steps = kPlanes * plane_steps,
            .c = advance(sums_.in(scratch), plane * sum_plane_),
            .c_stride = sum_row_,
            .b_ahead = ends ? 0 : 4 * plane_steps * width,
            .row_terms = terms};
        if (is_first && terms != nullptr) gemm_.find_row_terms(args, terms);
        gemm_.run(args);
      }
      for (size_t tile = 0; tile < tiles; ++tile) {
        int32_t* outputs =
            advance(outputs_.in(scratch), chunks_.parts() > 1 ? tile * kOutputs * sum_row_ : 0);
        const int32_t* const sums = advance(sums_.in(scratch), tile * sum_row_);
        const auto [n, y, x] = corners_.in(scratch)[tile];
        const NarrowArgs to = {
            .src = outputs,
            .dst = strides.at(advance(output, channel), n, y, x),
            .count = std::min(width, filter_.outputs - column),
            .inner = {std::min<size_t>(geometry_.w.output - x, 4), sum_row_, strides.pixel},
            .outer = {std::min<size_t>(geometry_.h.output - y, 4), 4 * sum_row_, strides.row},
            .epilogue = epilogue_.at(channel),
            .integer_bias = &bias_[channel],
            .wide_bias = given_.wide_bias(channel)};
        if (chunks_.parts() == 1 && to.wide_bias == nullptr) {
          output_.requantize(sums, sum_plane_, to);
          continue;
        }
        output_.run(sums, sum_plane_, width, outputs, sum_row_, chunk != 0);
        if (chunk + 1 == chunks_.parts()) narrow_(to);
      }
    }
  }

  const IntegerWeights& given_;
  const IntegerGemmKernel& gemm_;
  const IntegerInputKernel& input_;
  const IntegerOutputKernel& output_;
  Narrower narrow_;
  std::vector<int32_t> bias_;
  std::shared_ptr<const Panels> weights_;
  size_t dense_bytes_;  // of the input; 0 if it has gaps
  size_t steps_;        // pairs of input channels
  size_t block_tiles_;
  Split chunks_;

  // Scratch arrays, and their strides in bytes.
  ScratchArray<std::byte> patch_;
  ScratchArray<Pixel> corners_;    // the first output of each tile
  ScratchArray<int16_t> inputs_;   // [plane][tile][input channel]
  ScratchArray<int32_t> terms_;    // [plane][tile]
  ScratchArray<int32_t> sums_;     // [plane][tile][output channel of a panel]
  ScratchArray<int32_t> outputs_;  // [tile][pixel][output channel of a panel]
  size_t input_row_ = 0, input_plane_ = 0, sum_row_ = 0, sum_plane_ = 0;
};

}  // namespace

bool sums_at_once(const IntegerWeights& weights) {
  return weights.centred().loosest_bound / 255 * 128 < 1 << 25;
}

double integer_winograd_slots(const ConvRequest& request, const IntegerWeights& weights,
                              const IntegerGemmKernel& gemm) {
  const Filter& filter = request.filter;
  const size_t lanes = gemm.lanes;
  const double tiles = 1.0 * filter.groups * tile_count(request.geometry),
               blocks =
                   divide_up(tile_count(request.geometry), block_tiles(request, weights, gemm));
  const double vectors = divide_up(filter.outputs, lanes),
               chunks = sums_at_once(weights) ? 1 : divide_up(filter.inputs, kExactChannels);
  const double products = tiles / blocks * vectors * kPlanes *
                          (gemm.step_slots * divide_up(filter.inputs, 2) + 3 * chunks);
  const double terms =
      is_paired(gemm) ? kPlanes * (6 + 1.5 * (1.0 * filter.inputs / lanes + vectors)) : 0;
  const double transforms =
      tiles * (input_slots(filter, lanes) + terms + vectors * (200 * chunks + 80) + 100);
  const double bytes = weights.winograd_layout(gemm).bytes(filter.groups);
  return transforms + overlapped(products, weight_slots(bytes, request.options)) +
         (blocks - 1) * overlapped(products, streaming_slots(bytes));
}

std::unique_ptr<Plan> plan_integer_winograd(const ConvRequest& request,
                                            const IntegerWeights& weights,
                                            const IntegerGemmKernel& gemm) {
  return std::make_unique<IntegerWinogradPlan>(request, weights, gemm);
}

}  // namespace tw
