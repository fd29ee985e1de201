// Direct convolution and fully connected on int8.
//
// The windows of a strip of pixels are gathered into the rows of a matrix, of the type that the
// kernel multiplies. The whole depth is then summed at once, since int32 loses nothing, for a block
// of columns that stays in L1 until it has been narrowed to the output.
#include <algorithm>

#include "src/operators/cost.h"
#include "src/operators/gemm/gather.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

constexpr size_t kBlockColumns = 64;

// Rows a multiple of 1 KiB apart would crowd a register tile's into the same cache sets.
size_t spread_out(size_t row_bytes) {
  return row_bytes % 1024 == 0 ? row_bytes + kCacheLine : row_bytes;
}

class IntegerDirectPlan final : public FilterPlan {
 public:
  IntegerDirectPlan(const ConvRequest& request, const IntegerWeights& weights)
      : FilterPlan(request),
        gemm_(weights.kernel),
        panels_(*weights.panels),
        narrow_(Type::s32, request.type),
        bias_(weights.bias(value_shift(request.type, gemm_.a))),
        row_bytes_(spread_out(panels_.rows() * size_of(gemm_.a))),
        gatherer_(geometry_, dense_bytes(tensors.input()),
                  {.src = request.type,
                   .dst = gemm_.a,
                   .channels = filter_.inputs,
                   .row_bytes = row_bytes_,
                   .zero_point = filter_.input.zero_point,
                   .shift = value_shift(request.type, gemm_.a)}) {
    facts.kernel = gemm_.name;
    // A strip's sums and short rows stay in L1, unless the weights are worth a taller one.
    const bool heavy = panels_.bytes() > machine().l2_bytes / 2;
    strip_rows_ = round_down(
        std::clamp<size_t>((heavy ? machine().l2_bytes : machine().l1_bytes) / 2 / row_bytes_, 24,
                           heavy ? 96 : 48),
        gemm_.max_rows);
    const size_t rows = std::min(strip_rows_, geometry_.pixels());
    rows_ = reserve<std::byte>(
        scratch_bytes, checked_product({rows, row_bytes_}, "the workspace") + kMaxVectorBytes);
    sums_ = reserve<int32_t>(scratch_bytes, rows * kBlockColumns);
    grain.channels = filter_.channel_grain(gemm_.panel_columns);
    cost = {.slots = integer_direct_slots(request, weights),
            .blocks = 1.0 * geometry_.pixels() / rows,
            .block_slots = rereading_slots(panels_.bytes(filter_.groups)),
            .input_slots = filter_.groups == 1
                               ? sharing_slots(1.0 * geometry_.pixels() * filter_.depth())
                               : 0};
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const PixelWalk walk(geometry_, region);
    const auto strips = GrainSplit::at_most({0, walk.count()}, gemm_.max_rows, strip_rows_);
    for (size_t strip = 0; strip < strips.parts(); ++strip) {
      const Pixel first = walk.at(strips[strip].begin);
      const size_t rows = strips[strip].size();
      // Groups vary faster than strips, because they share cache lines.
      filter_.for_each_group(region.channels, [&](size_t group, Range columns) {
        gatherer_.gather(buffers.inputs[kInput], group * filter_.inputs, walk, first, rows,
                         rows_.in(scratch));
        for (size_t column = columns.begin; column < columns.end; column += kBlockColumns) {
          const Range block = {column, std::min(column + kBlockColumns, columns.end)};
          const size_t channel = group * filter_.outputs + column;
          multiply(group, rows, block, scratch);
          walk.for_each_stretch(first, rows, [&](Pixel pixel, size_t done, size_t length) {
            narrow_({.src = sums_.in(scratch) + done * kBlockColumns,
                     .dst = geometry_.output.at(advance(buffers.outputs[kOutput], channel), pixel.n,
                                                pixel.y, pixel.x),
                     .count = block.size(),
                     .inner = {length, kBlockColumns * sizeof(int32_t), geometry_.output.pixel},
                     .epilogue = epilogue_.at(channel),
                     .integer_bias = &bias_[channel]});
          });
        }
      });
    }
  }

 private:
  void multiply(size_t group, size_t rows, Range columns, std::byte* scratch) const {
    const size_t steps = panels_.rows() / gemm_.step_values, panel = gemm_.panel_columns;
    for (size_t column = columns.begin; column < columns.end; column += panel) {
      // One tile streams its own panel, and more fetch the next between them.
      const size_t ahead = column + 2 * panel > filter_.outputs ? 0
                           : rows <= gemm_.max_rows ? std::min<size_t>(panels_.offset(panel), 1024)
                                                    : panels_.offset(panel);
      gemm_.run({.rows = rows,
                 .columns = panels_.width(column),
                 .steps = steps,
                 .a = rows_.in(scratch),
                 .a_stride = row_bytes_,
                 .b = panels_.panel(group, column),
                 .b_first_step = 0,
                 .b_steps = steps,
                 .c = sums_.in(scratch) + (column - columns.begin),
                 .c_stride = kBlockColumns * sizeof(int32_t),
                 .b_ahead = ahead});
    }
  }

  const IntegerGemmKernel& gemm_;
  const Panels& panels_;
  Narrower narrow_;
  std::vector<int32_t> bias_;
  size_t row_bytes_, strip_rows_ = 0;
  WindowGatherer gatherer_;
  ScratchArray<std::byte> rows_;
  ScratchArray<int32_t> sums_;
};

}  // namespace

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
