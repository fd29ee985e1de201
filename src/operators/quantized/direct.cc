#include "src/operators/quantized/direct.h"

#include <algorithm>

#include "src/operators/cost.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

bool is_heavy(const IntegerWeights& weights) {
  return weights.panels->bytes() > machine().l2_bytes / 2;
}

// A band's strips end with each row of the output, and each strip reads all the weights.
bool uses_bands(const Geometry& geometry, const IntegerWeights& weights) {
  return weights.need_bands() ||
         (weights.suit_bands() && geometry.w.output >= (is_heavy(weights) ? 48 : 12));
}

// A kernel may read past a row's end, since zero weights meet what it finds there. Rows a multiple
// of 1 KiB apart would crowd a register tile's into the same cache sets.
size_t window_bytes(const Filter& filter, const IntegerWeights& weights) {
  const size_t bytes = filter.depth() * size_of(weights.kernel.a);
  return bytes % 1024 == 0 ? bytes + kCacheLine : bytes;
}

// A strip's short rows stay in L1, unless the weights are worth a taller one.
size_t strip_rows(const ConvRequest& request, const IntegerWeights& weights, size_t most) {
  const Axis& w = request.geometry.w;
  const size_t whole = window_bytes(request.filter, weights);
  const size_t bytes =
      uses_bands(request.geometry, weights) ? divide_up(whole * w.stride, w.kernel) : whole;
  const size_t rows = is_heavy(weights)
                          ? std::clamp<size_t>(machine().l2_bytes / 2 / bytes, 24, 96)
                          : std::clamp<size_t>(machine().l1_bytes / 2 / bytes, 24, most);
  return round_down(rows, weights.kernel.max_rows);
}

bool requantizes_in_registers(const IntegerWeights& weights) {
  return weights.kernel.b == Type::s8 && !weights.centred().has_wide_bias();
}

class RequantizingPlan final : public IntegerProductPlan {
 public:
  RequantizingPlan(const ConvRequest& request, const IntegerWeights& weights)
      : IntegerProductPlan(request, weights, 192), bias_(weights.bias(shift_)) {}

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    multiply(buffers, region, filter_.input.zero_point, scratch);
  }

 private:
  void multiply_strip(const Buffers& buffers, const Strip& strip, std::byte*) const override {
    const size_t panel = weights_.kernel.panel_columns;
    for (size_t column = strip.columns.begin; column < strip.columns.end; column += panel) {
      const size_t channel = strip.group * filter_.outputs + column;
      IntegerGemmArgs args = arguments(strip, *weights_.panels, strip.group, column);
      args.columns = std::min(panel, filter_.outputs - column);
      args.c_stride = geometry_.output.pixel;
      args.bias = &bias_[channel], args.epilogue = epilogue_.at(channel);
      strip.walk.for_each_stretch(
          strip.first, strip.pixels, [&](Pixel pixel, size_t done, size_t length) {
            args.rows = length, args.a = advance(strip.rows, done * strip.row_stride);
            args.c = geometry_.output.at(advance(buffers.outputs[kOutput], channel), pixel.n,
                                         pixel.y, pixel.x);
            weights_.kernel.run(args);
          });
    }
  }

  std::vector<int32_t> bias_;
};

class NarrowingPlan final : public IntegerSumsPlan {
 public:
  NarrowingPlan(const ConvRequest& request, const IntegerWeights& weights)
      : IntegerSumsPlan(request, weights),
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
             .integer_bias = &bias_[channel],
             .wide_bias = weights_.wide_bias(channel)});
  }

  Narrower narrow_;
  std::vector<int32_t> bias_;
};

}  // namespace

IntegerProductPlan::IntegerProductPlan(const ConvRequest& request, const IntegerWeights& weights,
                                       size_t most_rows)
    : FilterPlan(request),
      weights_(weights),
      shift_(value_shift(request.type, weights.kernel.a)),
      in_bands_(uses_bands(geometry_, weights)),
      strip_rows_(strip_rows(request, weights, most_rows)),
      row_bytes_(in_bands_ ? odd_lines(((std::min(strip_rows_, geometry_.w.output) - 1) *
                                            geometry_.w.stride +
                                        geometry_.w.kernel) *
                                       filter_.inputs * size_of(weights.kernel.a))
                           : window_bytes(filter_, weights)),
      may_read_in_place_(geometry_.pointwise && request.type == weights.kernel.a &&
                         weights.panels->rows() == filter_.depth()),
      gatherer_(geometry_, dense_bytes(tensors.input()),
                {.src = request.type,
                 .dst = weights.kernel.a,
                 .channels = filter_.inputs,
                 .row_bytes = row_bytes_,
                 .shift = shift_}) {
  const size_t rows = std::min(strip_rows_, in_bands_ ? geometry_.w.output : geometry_.pixels());
  rows_ = reserve<std::byte>(
      scratch_bytes,
      checked_product({in_bands_ ? geometry_.h.kernel : rows, row_bytes_}, "the workspace") +
          kMaxVectorBytes);
  facts.kernel = weights.kernel.name;
  grain.channels = filter_.channel_grain(weights.kernel.panel_columns);
  cost = {.slots = integer_direct_slots(request, weights),
          .blocks = 1.0 * geometry_.pixels() / rows,
          .block_slots = rereading_slots(weights.panels->bytes(filter_.groups)),
          .input_slots =
              filter_.groups == 1 ? sharing_slots(1.0 * geometry_.pixels() * filter_.depth()) : 0};
}

void IntegerProductPlan::multiply(const Buffers& buffers, const Region& region, int zero_point,
                                  std::byte* scratch) const {
  const WindowGatherer gatherer = gatherer_.with_zero_point(zero_point);
  const PixelWalk walk(geometry_, region);
  const size_t line = in_bands_ ? region.columns.size() : walk.count();
  const auto strips = GrainSplit::at_most({0, line}, weights_.kernel.max_rows, strip_rows_);
  for (size_t start = 0; start < walk.count(); start += line) {
    for (size_t part = 0; part < strips.parts(); ++part) {
      const Pixel first = walk.at(start + strips[part].begin);
      // Groups vary faster than strips, because they share cache lines.
      filter_.for_each_group(region.channels, [&](size_t group, Range columns) {
        const size_t channel = group * filter_.inputs;
        Strip strip = {walk,  first,  strips[part].size(), rows_.in(scratch), row_bytes_,
                       group, columns};
        if (in_bands_) {
          gatherer.gather_band(buffers.inputs[kInput], channel, first, strip.pixels,
                               rows_.in(scratch));
          strip.row_stride = geometry_.w.stride * filter_.inputs * size_of(weights_.kernel.a);
        } else if (may_read_in_place_ && walk.left_in_row(first) >= strip.pixels) {
          strip.rows = geometry_.corner(advance(buffers.inputs[kInput], channel), first);
          strip.row_stride = geometry_.input.pixel;
        } else {
          gatherer.gather(buffers.inputs[kInput], channel, walk, first, strip.pixels,
                          rows_.in(scratch));
        }
        multiply_strip(buffers, strip, scratch);
      });
    }
  }
}

IntegerGemmArgs IntegerProductPlan::arguments(const Strip& strip, const Panels& panels,
                                              size_t group, size_t column) const {
  const IntegerGemmKernel& gemm = weights_.kernel;
  const size_t steps = panels.rows() / gemm.step_values, runs = in_bands_ ? geometry_.h.kernel : 1;
  return {.rows = strip.pixels,
          .columns = panels.width(column),
          .steps = steps / runs,
          .a = strip.rows,
          .a_stride = strip.row_stride,
          .b = panels.panel(group, column),
          .b_first_step = 0,
          .b_steps = steps,
          .c = nullptr,
          .c_stride = 0,
          // One tile streams its own panel, and more fetch the next between them.
          .b_ahead = column + 2 * gemm.panel_columns > panels.columns() ? 0
                     : strip.pixels <= gemm.max_rows                    ? kStreamingDistance
                                                     : panels.offset(gemm.panel_columns),
          .runs = runs,
          .run_stride = row_bytes_};
}

IntegerSumsPlan::IntegerSumsPlan(const ConvRequest& request, const IntegerWeights& weights)
    : IntegerProductPlan(request, weights, 48) {
  const size_t rows = std::min(strip_rows_, geometry_.pixels());
  sums_ = reserve<int32_t>(scratch_bytes, rows * kBlockColumns);
  row_terms_ = reserve<int32_t>(scratch_bytes, rows);
}

void IntegerSumsPlan::sum(IntegerGemmArgs args, int32_t* sums) const {
  args.c = sums, args.c_stride = kBlockColumns * sizeof(int32_t);
  weights_.kernel.run(args);
}

void IntegerSumsPlan::multiply_strip(const Buffers& buffers, const Strip& strip,
                                     std::byte* scratch) const {
  int32_t *const sums = sums_.in(scratch), *const row_terms = row_terms_.in(scratch);
  if (weights_.ones) {
    sum(arguments(strip, *weights_.ones, 0, 0), sums);
    for (size_t i = 0; i < strip.pixels; ++i)
      row_terms[i] = static_cast<int32_t>(int64_t{sums[i * kBlockColumns]} * weights_.offset);
  }
  for (size_t first = strip.columns.begin; first < strip.columns.end; first += kBlockColumns) {
    const size_t count = std::min(kBlockColumns, strip.columns.end - first),
                 channel = strip.group * filter_.outputs + first;
    for (size_t done = 0; done < count; done += weights_.kernel.panel_columns)
      sum(arguments(strip, *weights_.panels, strip.group, first + done), sums + done);
    strip.walk.for_each_stretch(strip.first, strip.pixels,
                                [&](Pixel pixel, size_t done, size_t length) {
                                  write(buffers,
                                        {.first = sums + done * kBlockColumns,
                                         .row_terms = weights_.ones ? row_terms + done : nullptr,
                                         .pixel = pixel,
                                         .pixels = length,
                                         .channels = {channel, channel + count}},
                                        scratch);
                                });
  }
}

double integer_direct_slots(const ConvRequest& request, const IntegerWeights& weights) {
  const Filter& filter = request.filter;
  const double steps = weights.panels->rows() / weights.kernel.step_values;
  const double vectors = divide_up(filter.outputs, weights.kernel.lanes);
  const double copies = 2.5 * steps / weights.kernel.lanes;
  const double pixel =
      vectors * (weights.kernel.step_slots * steps + (requantizes_in_registers(weights) ? 4 : 8)) +
      (uses_bands(request.geometry, weights) ? copies / request.geometry.w.kernel : copies) + 4;
  return overlapped(pixel * filter.groups * request.geometry.pixels(),
                    weight_slots(weights.panels->bytes(filter.groups), request.options));
}

std::unique_ptr<Plan> plan_integer_direct(const ConvRequest& request,
                                          const IntegerWeights& weights) {
  if (requantizes_in_registers(weights))
    return std::make_unique<RequantizingPlan>(request, weights);
  return std::make_unique<NarrowingPlan>(request, weights);
}

}  // namespace tw
