// A reduction over any axes.
//
// The output is cut into tiles, and the input of each into steps that fit in cache; tiling.h has
// the terms. Within a step, each pass combines up to a few rows. That makes a tree, so sums stay
// accurate. Steps are totalled in doubles. If there are only a few tiles, their steps are cut into
// slices that threads can share; like everything that output bits depend on, those follow from the
// shape alone.
#include "src/operators/reduce/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "src/operators/cost.h"
#include "src/operators/reduce/tiling.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

constexpr size_t kMaxTaps = 32;
constexpr size_t kBufferFloats = kTileFloats + 2 * kMaxVectorBytes;

Reduction reduction_of(tw_reduction kind) {
  return kind == TW_REDUCE_MIN   ? Reduction::min
         : kind == TW_REDUCE_MAX ? Reduction::max
                                 : Reduction::sum;
}

constexpr size_t kPrefetchBytes = 128;

// Rows that are read in pieces prefetch the next line's pieces, if those are inside the input.
size_t prefetch_distance(const CombineArgs& args, const void* end) {
  const void* last =
      advance(args.src, args.lines * args.src_stride + args.taps[args.tap_count - 1]);
  return args.lines > 1 && args.src_stride > 3 * kPrefetchBytes && std::less()(last, end)
             ? args.src_stride
             : kPrefetchBytes;
}

// The kernels for values of one type.
struct Kernels {
  Kernels(Reduction reduction, Type type, Type output, bool requantizes)
      : fold(*find_combiner(reduction, type, working_type(reduction, type), false)),
        fold_and_finish(requantizes && reduction != Reduction::sum
                            ? nullptr
                            : find_combiner(reduction, type, output)),
        rows(*find_kernel<RowsKernel>(
            [&](const RowsKernel& k) { return k.reduction == reduction && k.src == type; })),
        widen(*find_combiner(Reduction::sum, type, Type::f32)),
        finish(*find_combiner(Reduction::sum, type, output)) {}

  // The rows that one pass takes: a power of two, so that it divides cheaply.
  size_t taps() const { return std::bit_floor(fold.max_taps); }

  const CombineKernel& fold;
  const CombineKernel* fold_and_finish;  // optional
  const RowsKernel& rows;
  const CombineKernel &widen, &finish;
};

// Lines of rows of columns, in the input or between passes.
struct Values {
  const void* data;
  const Kernels* kernels;
  size_t rows, row_stride, line_stride;
  const void* end;  // of what may be read; null if there are gaps
};

struct Tile {
  const void* src;
  void* dst;
  size_t lines, columns;
};

class ReducePlan final : public Plan {
 public:
  ReducePlan(const Tensors& layouts, const tw_layout& kept, tw_reduction kind,
             const OutputRule& rule)
      : Plan(layouts),
        type_(rule.check(tensors.input())),
        reduction_(reduction_of(kind)),
        input_(reduction_, type_, type_, rule.requantizes() && is_quantized(type_)),
        working_(reduction_, input_.fold.dst, type_, rule.requantizes() && is_quantized(type_)),
        floats_(reduction_, Type::f32, type_, true),
        totals_(*find_kernel<TotalsKernel>(
            [&](const TotalsKernel& k) { return k.reduction == reduction_; })),
        tiling_(tensors.input(), kept, input_.taps(), input_.rows.max_length,
                kTileFloats * sizeof(float) / size_of(input_.fold.dst)),
        input_bytes_(span_bytes(tensors.input())),
        dense_input_(is_dense(tensors.input())),
        tile_outputs_(round_up(tiling_.tile_lines * tiling_.tile_columns, kMaxLanes)),
        buffers_(reserve<float>(scratch_bytes, 2 * kBufferFloats)) {
    facts.kernel =
        tiling_.run.length != 1 && tiling_.rows.length == 1 ? input_.rows.name : input_.fold.name;
    const Finisher finisher(rule, type_);
    const double count = tiling_.count, added = reduction_ == Reduction::sum ? count : 1;
    const double divisor = kind == TW_REDUCE_MEAN ? count : 1;
    finish_ = finisher(added, std::max(divisor, 1.0));
    if (tiling_.steps != 1) {
      total_offset_ = -added * finisher.zero();
      finish_.offset = 0;
      if (!is_quantized(type_)) total_divisor_ = divisor, finish_.scale = 1;
      running_ = reserve<double>(scratch_bytes, tile_outputs_);
    } else if (!is_quantized(type_) && divisor > 8) {
      finish_.divisor = static_cast<float>(divisor);  // so that the mean of ones is 1
    }

    cost.slots = streaming_slots(input_bytes_) + element_count(tensors.output()) / 2.0;
    constexpr size_t kWantedItems = 32;
    const size_t slices = tiling_.tiles >= kWantedItems / 2 ? 1 : kWantedItems / tiling_.tiles;
    slices_ = Split(tiling_.steps, std::clamp<size_t>(tiling_.steps, 1, slices));
    use_items(tiling_.tiles * slices_.parts());
    finishes = slices_.parts() > 1;
    if (finishes) slice_totals_ = reserve<double>(shared_bytes, extents.rows * tile_outputs_);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const void* end = dense_input_ ? advance(buffers.inputs[kInput], input_bytes_) : nullptr;
    for (size_t item = region.rows.begin; item < region.rows.end; ++item) {
      if (finishes) {
        add_steps(tile_at(buffers, item / slices_.parts()), slices_[item % slices_.parts()], end,
                  slice_totals_.in(buffers.shared) + item * tile_outputs_, scratch);
      } else if (const Tile tile = tile_at(buffers, item); tiling_.steps == 1) {
        step(tile, tile.src, tiling_.blocks[0], end, true, scratch);
      } else {
        add_steps(tile, {0, tiling_.steps}, end, running_.in(scratch), scratch);
        write_totals(tile, running_.in(scratch), scratch);
      }
    }
  }

  void finish(const Buffers& buffers, std::byte* scratch) const override {
    for (size_t index = 0; index < tiling_.tiles; ++index) {
      const Tile tile = tile_at(buffers, index);
      double* first = slice_totals_.in(buffers.shared) + index * slices_.parts() * tile_outputs_;
      for (size_t slice = 1; slice < slices_.parts(); ++slice)
        totals_.merge(first + slice * tile_outputs_, first, tile.lines * tile.columns);
      write_totals(tile, first, scratch);
    }
  }

 private:
  Tile tile_at(const Buffers& buffers, size_t index) const {
    const Tiling& t = tiling_;
    if (index == 0)
      return {buffers.inputs[kInput], buffers.outputs[kOutput], t.tile_lines, t.tile_columns};
    const size_t column = index % t.column_tiles * t.tile_columns,
                 line = index / t.column_tiles % t.line_tiles * t.tile_lines;
    const Offsets at = locate(t.other_kept, index / t.column_tiles / t.line_tiles);
    return {advance(buffers.inputs[kInput], at.src + line * t.lines.src + column * t.columns.src),
            advance(buffers.outputs[kOutput], at.dst + line * t.lines.dst + column * t.columns.dst),
            std::min(t.tile_lines, t.lines.length - line),
            std::min(t.tile_columns, t.columns.length - column)};
  }

  // Whichever of the two buffers the values are not in.
  float* other_buffer(const void* values, std::byte* scratch) const {
    float* first = buffers_.in(scratch);
    return values == first ? first + kBufferFloats : first;
  }

  Slack output_slack(const Tile& tile, const void* src_end) const {
    const size_t line_bytes = tile.columns * size_of(type_);
    return {src_end,
            tiling_.lines.dst == line_bytes ? advance(tile.dst, tile.lines * line_bytes) : nullptr};
  }

  // Leaves fewer rows, and one if the kernel can take them all. Rows far apart are combined, so
  // that dense ones form long lines however narrow they are.
  Values fold(const Values& in, size_t lines, size_t columns, std::byte* scratch) const {
    const CombineKernel& pass = in.kernels->fold;
    float* const dst = other_buffer(in.data, scratch);
    const Slack slack = {in.end, dst + kBufferFloats};
    const size_t row_bytes = columns * size_of(pass.dst);
    size_t taps[kMaxTaps];
    const auto run_pass = [&](size_t tap_count, size_t tap_stride, CombineArgs args) {
      for (size_t t = 0; t < tap_count; ++t) taps[t] = t * tap_stride;
      args.tap_count = tap_count;
      if (in.kernels == &input_ && prefetches_) args.ahead = prefetch_distance(args, in.end);
      combine(pass, args, slack);
    };
    if (in.rows <= pass.max_taps) {
      run_pass(in.rows, in.row_stride,
               {in.data, taps, 0, lines, columns, in.line_stride, dst, row_bytes});
      return {dst, &working_, 1, row_bytes, row_bytes, slack.dst_end};
    }

    const size_t count = in.kernels->taps(), groups = in.rows >> std::countr_zero(count),
                 rest = in.rows - groups * count;
    const size_t rows = groups + (rest != 0 ? 1 : 0),
                 pitch = rows * row_bytes + pass.width * size_of(pass.dst);
    if (in.row_stride == columns * size_of(pass.src)) {
      run_pass(count, groups * in.row_stride,
               {in.data, taps, 0, lines, groups * columns, in.line_stride, dst, pitch});
    } else {
      for (size_t line = 0; line < lines; ++line) {
        run_pass(count, in.row_stride,
                 {advance(in.data, line * in.line_stride), taps, 0, groups, columns,
                  count * in.row_stride, advance(dst, line * pitch), row_bytes});
      }
    }
    if (rest != 0) {
      run_pass(rest, in.row_stride,
               {advance(in.data, groups * count * in.row_stride), taps, 0, lines, columns,
                in.line_stride, advance(dst, groups * row_bytes), pitch});
    }
    return {dst, &working_, rows, row_bytes, pitch, slack.dst_end};
  }

  // Reduces one block. Writes the outputs if it `writes`, and otherwise returns dense floats.
  const float* step(const Tile& tile, const void* src, Range block, const void* end, bool writes,
                    std::byte* scratch) const {
    const Tiling& t = tiling_;
    Values values = {advance(src, block.begin * t.rows.src),
                     &input_,
                     block.size(),
                     t.rows.src,
                     t.lines.src,
                     end};
    if (t.run.length == 1) {
      const auto can_finish = [&] {
        const CombineKernel* last = values.kernels->fold_and_finish;
        return writes && last != nullptr && values.rows <= last->max_taps;
      };
      while (!can_finish() && (values.rows > 1 || values.kernels == &input_))
        values = fold(values, tile.lines, tile.columns, scratch);
      if (can_finish()) return write(*values.kernels->fold_and_finish, tile, values), nullptr;
    } else {
      size_t length = t.run.length;
      if (t.rows.length == 1) {
        values.data = advance(src, block.begin * t.run.src);
        length = block.size();
      } else {
        while (values.rows > 1) values = fold(values, 1, tile.lines * length, scratch);
        values.line_stride = length * size_of(values.kernels->rows.src);
      }
      float* dst = other_buffer(values.data, scratch);
      values.kernels->rows.run({values.data, tile.lines, length, values.line_stride, dst,
                                prefetches_ ? 2 * kPrefetchBytes : 0});
      values = {dst, &floats_, 1, 0, sizeof(float), dst + kBufferFloats};
    }

    if (writes) return write(values.kernels->finish, tile, values), nullptr;
    if (values.kernels->widen.src == Type::f32) return static_cast<const float*>(values.data);
    float* dst = other_buffer(values.data, scratch);
    const size_t tap = 0;
    values.kernels->widen.run(
        {values.data, &tap, 1, 1, round_up(tile.lines * tile.columns, kMaxLanes), 0, dst, 0});
    return dst;
  }

  void write(const CombineKernel& pass, const Tile& tile, const Values& values) const {
    size_t taps[kMaxTaps];
    for (size_t t = 0; t < values.rows; ++t) taps[t] = t * values.row_stride;
    const Slack slack = output_slack(tile, values.end);
    const bool flat =
        slack.dst_end != nullptr && values.line_stride == tile.columns * size_of(pass.src);
    combine(pass,
            {values.data, taps, values.rows, flat ? 1 : tile.lines,
             flat ? tile.lines * tile.columns : tile.columns, values.line_stride, tile.dst,
             tiling_.lines.dst, &finish_},
            slack);
  }

  void add_steps(const Tile& tile, Range steps, const void* end, double* totals,
                 std::byte* scratch) const {
    const double identity = reduction_ == Reduction::sum   ? 0
                            : reduction_ == Reduction::min ? INFINITY
                                                           : -INFINITY;
    std::fill_n(totals, tile_outputs_, identity);
    for (size_t index = steps.begin; index < steps.end; ++index) {
      const size_t blocks = tiling_.blocks.parts();
      const void* src = advance(tile.src, locate(tiling_.other_reduced, index / blocks).src);
      totals_.add(step(tile, src, tiling_.blocks[index % blocks], end, false, scratch), totals,
                  tile.lines * tile.columns);
    }
  }

  void write_totals(const Tile& tile, const double* totals, std::byte* scratch) const {
    float* values = buffers_.in(scratch);
    totals_.round(totals, total_offset_, 1 / total_divisor_, values, tile.lines * tile.columns);
    write(floats_.finish, tile,
          {values, &floats_, 1, 0, tile.columns * sizeof(float), values + kBufferFloats});
  }

  Type type_;
  Reduction reduction_;
  Kernels input_, working_, floats_;
  const TotalsKernel& totals_;
  Tiling tiling_;
  size_t input_bytes_;
  bool dense_input_;
  bool prefetches_ = input_bytes_ > 4 * machine().l2_bytes;
  size_t tile_outputs_;
  Finish finish_;
  double total_offset_ = 0, total_divisor_ = 1;
  ScratchArray<float> buffers_;
  ScratchArray<double> running_, slice_totals_;
  Split slices_;
};

}  // namespace

std::unique_ptr<Plan> plan_reduction(const Tensors& tensors, const tw_layout& kept,
                                     tw_reduction kind, const OutputRule& rule) {
  return std::make_unique<ReducePlan>(tensors, kept, kind, rule);
}

}  // namespace tw
