#include "src/operators/quantized/direct.h"

#include <algorithm>

#include "src/operators/cost.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// Rows a multiple of 1 KiB apart would crowd a register tile's into the same cache sets.
size_t spread_out(size_t row_bytes) {
  return row_bytes % 1024 == 0 ? row_bytes + kCacheLine : row_bytes;
}

class IntegerDirectPlan final : public IntegerProductPlan {
 public:
  IntegerDirectPlan(const ConvRequest& request, const IntegerWeights& weights)
      : IntegerProductPlan(request, weights),
        narrow_(Type::s32, request.type),
        bias_(weights.bias(shift_)) {}

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    multiply(buffers, region, filter_.input.zero_point, scratch);
  }

 private:
  void write(const Buffers& buffers, const Sums& sums, std::byte*) const override {
    const auto [n, y, x] = sums.pixel;
    const size_t channel = sums.channels.begin;
    narrow_({.src = sums.first,
             .dst = geometry_.output.at(advance(buffers.outputs[kOutput], channel), n, y, x),
             .count = sums.channels.size(),
             .inner = {sums.pixels, kBlockColumns * sizeof(int32_t), geometry_.output.pixel},
             .epilogue = epilogue_.at(channel),
             .integer_bias = &bias_[channel]});
  }

  Narrower narrow_;
  std::vector<int32_t> bias_;
};

}  // namespace

IntegerProductPlan::IntegerProductPlan(const ConvRequest& request, const IntegerWeights& weights)
    : FilterPlan(request),
      weights_(weights),
      shift_(value_shift(request.type, weights.kernel.a)),
      row_bytes_(spread_out(weights.panels->rows() * size_of(weights.kernel.a))),
      may_read_in_place_(geometry_.pointwise && request.type == weights.kernel.a &&
                         weights.panels->rows() == filter_.depth()),
      gatherer_(geometry_, dense_bytes(tensors.input()),
                {.src = request.type,
                 .dst = weights.kernel.a,
                 .channels = filter_.inputs,
                 .row_bytes = row_bytes_,
                 .shift = shift_}) {
  const IntegerGemmKernel& gemm = weights.kernel;
  const Panels& panels = *weights.panels;
  facts.kernel = gemm.name;
  // A strip's sums and short rows stay in L1, unless the weights are worth a taller one.
  const bool heavy = panels.bytes() > machine().l2_bytes / 2;
  strip_rows_ = round_down(
      std::clamp<size_t>((heavy ? machine().l2_bytes : machine().l1_bytes) / 2 / row_bytes_, 24,
                         heavy ? kMostStripRows : 48),
      gemm.max_rows);
  const size_t rows = std::min(strip_rows_, geometry_.pixels());
  rows_ = reserve<std::byte>(
      scratch_bytes, checked_product({rows, row_bytes_}, "the workspace") + kMaxVectorBytes);
  sums_ = reserve<int32_t>(scratch_bytes, rows * kBlockColumns);
  grain.channels = filter_.channel_grain(gemm.panel_columns);
  cost = {.slots = integer_direct_slots(request, weights),
          .blocks = 1.0 * geometry_.pixels() / rows,
          .block_slots = rereading_slots(panels.bytes(filter_.groups)),
          .input_slots =
              filter_.groups == 1 ? sharing_slots(1.0 * geometry_.pixels() * filter_.depth()) : 0};
}

void IntegerProductPlan::multiply(const Buffers& buffers, const Region& region, int zero_point,
                                  std::byte* scratch) const {
  const WindowGatherer gatherer = gatherer_.with_zero_point(zero_point);
  const PixelWalk walk(geometry_, region);
  const auto strips = GrainSplit::at_most({0, walk.count()}, weights_.kernel.max_rows, strip_rows_);
  int32_t row_terms[kMostStripRows];
  for (size_t strip = 0; strip < strips.parts(); ++strip) {
    const Pixel first = walk.at(strips[strip].begin);
    const size_t count = strips[strip].size();
    // Groups vary faster than strips, because they share cache lines.
    filter_.for_each_group(region.channels, [&](size_t group, Range columns) {
      Rows rows = {rows_.in(scratch), count, row_bytes_};
      if (may_read_in_place_ && walk.left_in_row(first) >= count) {
        rows = {geometry_.corner(advance(buffers.inputs[kInput], group * filter_.inputs), first),
                count, geometry_.input.pixel};
      } else {
        gatherer.gather(buffers.inputs[kInput], group * filter_.inputs, walk, first, count,
                        rows_.in(scratch));
      }
      if (weights_.ones) find_row_terms(rows, row_terms, scratch);
      for (size_t column = columns.begin; column < columns.end; column += kBlockColumns) {
        const Range block = {column, std::min(column + kBlockColumns, columns.end)};
        const size_t channel = group * filter_.outputs + column;
        multiply_block(rows, group, block, scratch);
        walk.for_each_stretch(first, count, [&](Pixel pixel, size_t done, size_t length) {
          write(buffers,
                {.first = sums_.in(scratch) + done * kBlockColumns,
                 .row_terms = weights_.ones ? row_terms + done : nullptr,
                 .pixel = pixel,
                 .pixels = length,
                 .channels = {channel, channel + block.size()},
                 .zero_point = zero_point - shift_},
                scratch);
        });
      }
    });
  }
}

IntegerGemmArgs IntegerProductPlan::arguments(const Rows& rows, const Panels& panels, size_t group,
                                              size_t column, int32_t* sums) const {
  const size_t steps = panels.rows() / weights_.kernel.step_values;
  return {.rows = rows.count,
          .columns = panels.width(column),
          .steps = steps,
          .a = rows.first,
          .a_stride = rows.stride,
          .b = panels.panel(group, column),
          .b_first_step = 0,
          .b_steps = steps,
          .c = sums,
          .c_stride = kBlockColumns * sizeof(int32_t)};
}

void IntegerProductPlan::multiply_block(const Rows& rows, size_t group, Range columns,
                                        std::byte* scratch) const {
  const IntegerGemmKernel& gemm = weights_.kernel;
  const Panels& panels = *weights_.panels;
  const size_t panel = gemm.panel_columns;
  for (size_t column = columns.begin; column < columns.end; column += panel) {
    IntegerGemmArgs args =
        arguments(rows, panels, group, column, sums_.in(scratch) + (column - columns.begin));
    // One tile streams its own panel, and more fetch the next between them.
    args.b_ahead = column + 2 * panel > filter_.outputs ? 0
                   : rows.count <= gemm.max_rows        ? kStreamingDistance
                                                        : panels.offset(panel);
    gemm.run(args);
  }
}

void IntegerProductPlan::find_row_terms(const Rows& rows, int32_t* terms,
                                        std::byte* scratch) const {
  const int32_t* const sums = sums_.in(scratch);
  weights_.kernel.run(arguments(rows, *weights_.ones, 0, 0, sums_.in(scratch)));
  for (size_t i = 0; i < rows.count; ++i)
    terms[i] = static_cast<int32_t>(int64_t{sums[i * kBlockColumns]} * weights_.offset);
}

double integer_direct_slots(const ConvRequest& request, const IntegerWeights& weights) {
  const Filter& filter = request.filter;
  const double steps = weights.panels->rows() / weights.kernel.step_values;
  const double vectors = divide_up(filter.outputs, weights.kernel.lanes);
  const double pixel =
      vectors * (weights.kernel.step_slots * steps + 8) + 2.5 * steps / weights.kernel.lanes + 10;
  return overlapped(pixel * filter.groups * request.geometry.pixels(),
                    weight_slots(weights.panels->bytes(filter.groups), request.options));
}

std::unique_ptr<Plan> plan_integer_direct(const ConvRequest& request,
                                          const IntegerWeights& weights) {
  return std::make_unique<IntegerDirectPlan>(request, weights);
}

}  // namespace tw
