// The windows of a strip of pixels are gathered into the rows of a matrix, of the kernel's type.
#include <algorithm>

#include "src/operators/cost.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

constexpr size_t kBlockColumns = 64;

class IntegerDirectPlan final : public Plan {
 public:
  IntegerDirectPlan(const ConvRequest& request, const IntegerWeights& weights)
      : Plan(request.tensors),
        filter_(request.filter),
        geometry_(request.geometry),
        narrowing_(request.narrowing),
        gemm_(weights.kernel),
        panels_(weights.panels),
        widener_(narrowing_.type, gemm_.a),
        narrow_(narrowing_.kernel_from(Type::s32)),
        shift_(code_shift(narrowing_.type, gemm_.a)),
        bias_(weights.bias(shift_)),
        zeros_(std::max(filter_.inputs, widener_.width()),
               static_cast<uint8_t>(filter_.input.zero_point)),
        interior_rows_(geometry_.h.interior()),
        interior_columns_(geometry_.w.interior()),
        dense_taps_(geometry_.w.kernel == 1 ||
                    (geometry_.w.dilation == 1 && geometry_.input.pixel == filter_.inputs)),
        tap_bytes_(filter_.inputs * size_of(gemm_.a)),
        row_bytes_(panels_.rows() * size_of(gemm_.a)),
        dense_bytes_(is_dense(tensors.input) ? span_bytes(tensors.input) : 0) {
    kernel = gemm_.name;
    multiply_adds = 1.0 * geometry_.pixels() * filter_.groups * filter_.outputs * filter_.depth();
    use_threads(integer_direct_slots(request, weights), request.desc.max_threads);
    // Rows a multiple of 1 KiB apart would crowd a register tile's into the same cache sets.
    if (row_bytes_ % 1024 == 0) row_bytes_ += kCacheLine;

    // A strip's outputs are evenly spaced, and its sums and short rows stay in L1.
    const auto all = flatten(tensors.output, 0, tensors.output.rank - 1);
    line_ = std::max<size_t>(all ? geometry_.pixels() : geometry_.w.output, 1);
    out_stride_ = all ? all->stride : geometry_.output.pixel;
    const bool heavy = panels_.bytes() > machine().l2_bytes / 2;
    const size_t rows = std::clamp<size_t>(
        (heavy ? machine().l2_bytes : machine().l1_bytes) / 2 / row_bytes_, 24, heavy ? 96 : 48);
    const size_t tiles = divide_up(line_, gemm_.max_rows),
                 panels = divide_up(filter_.outputs, gemm_.panel_columns);
    lines_ = geometry_.pixels() / line_;
    const TaskGrid grid = share_out({divide_up(tiles, rows / gemm_.max_rows), 1}, {tiles, panels},
                                    filter_.groups * lines_, threads, filter_.outputs > line_);
    strips_ = Split(tiles, grid.pixel_parts);
    task_panels_ = Split(panels, grid.channel_parts);
    const size_t strip_rows = std::min(strips_.largest() * gemm_.max_rows, line_);
    rows_ = reserve<std::byte>(
        scratch_bytes,
        checked_product({strip_rows, row_bytes_}, "the workspace") + kMaxVectorBytes);
    sums_ = reserve<int32_t>(scratch_bytes, strip_rows * kBlockColumns);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t parts = task_panels_.parts();
    workers.for_each(
        lines_ * strips_.parts() * filter_.groups * parts, [&](size_t task, std::byte* scratch) {
          // Groups vary faster than strips, because they share cache lines.
          const size_t group = task / parts % filter_.groups, strip = task / parts / filter_.groups;
          const Range tiles = strips_[strip % strips_.parts()], panels = task_panels_[task % parts];
          const size_t line = strip / strips_.parts() * line_;
          const Range pixels = {line + tiles.begin * gemm_.max_rows,
                                line + std::min(tiles.end * gemm_.max_rows, line_)};
          const Pixel first = geometry_.pixel(pixels.begin);
          gather(buffers.input, group, first, pixels.size(), rows_.in(scratch));
          const size_t end = std::min(panels.end * gemm_.panel_columns, filter_.outputs);
          for (size_t column = panels.begin * gemm_.panel_columns; column < end;
               column += kBlockColumns) {
            multiply(group, pixels.size(), {column, std::min(column + kBlockColumns, end)},
                     geometry_.output.at(buffers.output, first.n, first.y, first.x), scratch);
          }
        });
  }

 private:
  // Short runs are read as whole vectors wherever that stays inside the input. What they spill, the
  // next run overwrites, or a zero weight meets.
  void widen(const void* input, WidenArgs args) const {
    args.zero = shift_;
    const size_t reach = static_cast<const char*>(args.src) - static_cast<const char*>(input) +
                         (args.inner.length - 1) * args.inner.src +
                         (args.outer.length - 1) * args.outer.src + widener_.width();
    const bool one_run =
        args.inner.src == args.count && args.inner.dst == args.count * size_of(gemm_.a);
    if (!one_run && reach <= dense_bytes_) args.count = std::max(args.count, widener_.width());
    widener_(args);
  }

  void pad(std::byte* dst, size_t taps) const {
    if (taps != 0) widener_({zeros_.data(), dst, zeros_.size(), {taps, 0, tap_bytes_}, {}, shift_});
  }

  void gather_clipped(const void* input, const void* corner, Pixel pixel, std::byte* dst) const {
    const auto &h = geometry_.h, &w = geometry_.w;
    const Range rows = h.taps(pixel.y), columns = w.taps(pixel.x);
    size_t done = 0;
    for (size_t ky = rows.begin; ky < rows.end && !columns.empty(); ++ky) {
      const size_t tap = ky * w.kernel + columns.begin;
      pad(dst + done * tap_bytes_, tap - done);
      widen(input, {geometry_.input.at(corner, 0, ky * h.dilation, columns.begin * w.dilation),
                    dst + tap * tap_bytes_,
                    filter_.inputs,
                    {columns.size(), w.dilation * geometry_.input.pixel, tap_bytes_}});
      done = tap + columns.size();
    }
    pad(dst + done * tap_bytes_, filter_.taps() - done);
  }

  void gather(const void* input, size_t group, Pixel pixel, size_t count, std::byte* dst) const {
    const auto &h = geometry_.h, &w = geometry_.w;
    const ImageStrides& strides = geometry_.input;
    const Loop down = {h.kernel, h.dilation * strides.row, w.kernel * tap_bytes_};
    for (size_t taken = 0; count != 0; count -= taken, dst += taken * row_bytes_) {
      const void* corner = strides.at(advance(input, group * filter_.inputs), pixel.n,
                                      h.start(pixel.y), w.start(pixel.x));
      taken = 1;
      if (!interior_rows_.contains(pixel.y) || !interior_columns_.contains(pixel.x)) {
        gather_clipped(input, corner, pixel, dst);
      } else if (!dense_taps_) {
        widen(input, {corner,
                      dst,
                      filter_.inputs,
                      {w.kernel, w.dilation * strides.pixel, tap_bytes_},
                      down});
      } else {
        taken = std::min(count, interior_columns_.end - pixel.x);
        const Loop along = {taken, w.stride * strides.pixel, row_bytes_};
        widen(input, {corner, dst, w.kernel * filter_.inputs, h.kernel == 1 ? along : down,
                      h.kernel == 1 ? Loop{} : along});
      }
      geometry_.move(pixel, taken);
    }
  }

  void multiply(size_t group, size_t rows, Range columns, void* first_pixel,
                std::byte* scratch) const {
    const size_t steps = panels_.rows() / gemm_.step_values, panel = gemm_.panel_columns;
    for (size_t column = columns.begin; column < columns.end; column += panel) {
      // One tile streams its own panel, and more fetch the next between them.
      const size_t ahead = column + 2 * panel > filter_.outputs ? 0
                           : rows <= gemm_.max_rows ? std::min<size_t>(panels_.offset(panel), 1024)
                                                    : panels_.offset(panel);
      gemm_.run({rows, panels_.width(column), steps, rows_.in(scratch), row_bytes_,
                 panels_.panel(group, column), 0, steps,
                 sums_.in(scratch) + (column - columns.begin), kBlockColumns * sizeof(int32_t),
                 ahead});
    }
    const size_t channel = group * filter_.outputs + columns.begin;
    narrowing_.run(narrow_, channel,
                   {.src = sums_.in(scratch),
                    .dst = advance(first_pixel, channel),
                    .count = columns.size(),
                    .inner = {rows, kBlockColumns * sizeof(int32_t), out_stride_},
                    .bias = &bias_[channel]});
  }

  const Filter& filter_;
  Geometry geometry_;
  Narrowing narrowing_;
  const IntegerGemmKernel& gemm_;
  const Panels& panels_;
  Widener widener_;
  const NarrowKernel& narrow_;
  int shift_;
  std::vector<int32_t> bias_;
  std::vector<uint8_t> zeros_;  // a pixel of the padding
  Range interior_rows_, interior_columns_;
  bool dense_taps_;               // whether the taps along a kernel row are adjacent in memory
  size_t tap_bytes_, row_bytes_;  // once gathered
  size_t dense_bytes_;            // of the input; 0 if it has gaps
  size_t line_ = 0, lines_ = 0, out_stride_ = 0;  // evenly spaced output pixels, and such lines
  Split strips_, task_panels_;
  Slot<std::byte> rows_;
  Slot<int32_t> sums_;
};

}  // namespace

double integer_direct_slots(const ConvRequest& request, const IntegerWeights& weights) {
  const Filter& filter = request.filter;
  const double steps = weights.panels.rows() / weights.kernel.step_values;
  const double vectors = divide_up(filter.outputs, weights.kernel.lanes);
  const double pixel =
      vectors * (step_slots(weights.kernel) * steps + 8) + 2.5 * steps / weights.kernel.lanes + 10;
  return overlapped(pixel * filter.groups * request.geometry.pixels(),
                    weight_slots(weights.panels.bytes(filter.groups), request.desc));
}

std::unique_ptr<Plan> plan_integer_direct(const ConvRequest& request,
                                          const IntegerWeights& weights) {
  return std::make_unique<IntegerDirectPlan>(request, weights);
}

}  // namespace tw
