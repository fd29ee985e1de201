// Pooling with any window, in two passes: its rows are combined into a padded line, and then the
// line's columns.
//
// Tall windows that overlap share prefix and suffix scans, and wide ones share partial windows of
// 4, 16, ... columns. Nothing is ever subtracted, so no error carries from one window into the
// next.
#include <cstring>

#include "src/operators/pool/pool_plan.h"

namespace tw {
namespace {

constexpr size_t kRadix = 4;
// Enough for a window of 2^20 columns.
constexpr size_t kMaxLevels = 10, kMaxWideTaps = kMaxPoolTaps + kMaxLevels * (kRadix - 1);

class SeparablePlan final : public PoolPlan {
 public:
  explicit SeparablePlan(const PoolProblem& problem)
      : PoolPlan(problem, PoolSlots(problem).separable),
        work_(working_type(p_.reduction, p_.type)),
        first_(*find_combiner(p_.reduction, p_.type, work_)),
        middle_(*find_combiner(p_.reduction, work_, work_)),
        last_(for_outputs(*find_combiner(p_.reduction, work_, p_.type))),
        requantize_(requantizes_maxima(p_) ? find_combiner(Reduction::sum, p_.type, p_.type)
                                           : nullptr),
        scans_rows_(scans_rows(p_)),
        shares_columns_(shares_work(p_.w)) {
    facts.kernel = first_.name;
    const size_t scanned = scans_rows_ ? std::min(p_.h.kernel, p_.h.input) : 0;
    choose_blocks(scanned);
    // Each band starts its scans afresh.
    cost.block_slots = cost.slots * scanned / p_.h.input / p_.batch() / 2;

    // After the line come its partial windows, and one for sums too long for a pass.
    size_t lines = 2;
    for (size_t width = p_.w.kernel; shares_columns_ && width > kRadix; width /= kRadix) ++lines;
    const size_t line =
        checked_product({reach(grain.columns), grain.channels, size_of(work_)}, "the workspace");
    const size_t gathered =
        p_.w.stride == 1 ? 0
                         : grain.columns * round_up(grain.channels, middle_.width) * size_of(work_);
    line_bytes_ = round_up(std::max(line, gathered), kCacheLine) + 3 * kCacheLine;
    lines_ = reserve<std::byte>(scratch_bytes, lines * line_bytes_);
    scan_ = reserve<std::byte>(
        scratch_bytes,
        scans_rows_ ? checked_product({scanned + 1, line_bytes_}, "the workspace") : 0);
  }

 private:
  // Lines should stay in L1, and a scan's rows in L2. Wide windows get strips that are wider still,
  // and fewer channels in return.
  void choose_blocks(size_t scanned) {
    const auto &h = p_.h, &w = p_.w;
    const size_t size = size_of(work_);
    const size_t line_bytes = std::max<size_t>(
        std::min(machine().l2_bytes / 4 / (scanned + 1), machine().l1_bytes / 2), 1024);
    const size_t least = w.extent() > w.stride
                             ? std::min(w.output, std::max<size_t>(2 * w.extent() / w.stride, 8))
                             : 1;
    const size_t fitting = round_up(line_bytes / size / reach(least) + 1, kMaxVectorBytes);
    if (p_.channels() > 8 * fitting) grain.channels = fitting;
    grain.columns =
        Split::at_most(w.output, std::max(line_bytes / size / grain.channels / w.stride, least))
            .largest();
    // Narrow strips go down only a few rows, so that memory is still read roughly in order.
    if (grain.columns < w.output || grain.channels < p_.channels())
      band_rows_ = std::max<size_t>(scans_rows_ ? 6 * h.kernel / h.stride : 0, 8);
  }

  void combine_rows(const Block& block, size_t first, size_t count, const std::byte* start,
                    std::byte* line) const {
    combine_rows(block, {first, first + count}, {0, count}, start, line);
  }

  // Combines `part` of the rows of a window, and `start` if there is one, into the block's span of
  // a line. In each slice the window has as many rows as the range, from its first.
  void combine_rows(const Block& block, Range rows, Range part, const std::byte* start,
                    std::byte* line) const {
    const size_t pixel = block.channels * size_of(work_), shift = block.span.begin * pixel;
    size_t taps[kMaxPoolTaps];
    for (size_t t = 0; t < part.size(); ++t) taps[t] = row_offset(part.begin + t, rows);
    const void* src =
        p_.input.at(block.input, 0, rows.begin, p_.w.start(block.columns.begin) + block.span.begin);
    combine_pixels(first_,
                   {src, taps, part.size(), block.span.size(), block.channels, p_.input.pixel,
                    line + shift, pixel, nullptr, start != nullptr ? start + shift : nullptr},
                   {});
  }

  void pool_block(const Block& block) const override {
    const auto& h = p_.h;
    std::byte *const line = lines_.in(block.scratch), *const spare = line + line_bytes_;
    const size_t pixel = block.channels * size_of(work_);
    fill_identity(line, {0, block.span.begin * pixel});
    fill_identity(line, {block.span.end * pixel, reach(block.columns.size()) * pixel});
    Scan scan;
    for (size_t y = block.rows.begin; y < block.rows.end; ++y) {
      const Range rows = h.taps(y);
      const size_t top = h.start(y) + rows.begin * h.dilation;
      if (scans_rows_) {
        scan_window(block, {top, top + rows.size()}, scan, line);
      } else {
        // Passes alternate between two lines, and end on the first.
        const std::byte* start = nullptr;
        const size_t count = block.slices * rows.size();
        for (size_t done = 0; done < count; done += kMaxPoolTaps) {
          std::byte* dst = (count - done - 1) / kMaxPoolTaps % 2 == 0 ? line : spare;
          combine_rows(block, {top, top + rows.size()},
                       {done, std::min(done + kMaxPoolTaps, count)}, start, dst);
          start = dst;
        }
      }
      pool_line(block, y, rows, line);
    }
  }

  void fill_identity(std::byte* line, Range bytes) const {
    if (work_ == Type::f16) {
      constexpr F16 kMinusInfinity{0xfc00};
      return void(std::fill_n(reinterpret_cast<F16*>(line + bytes.begin),
                              bytes.size() / sizeof(F16), kMinusInfinity));
    }
    if (work_ != Type::f32)
      return void(std::memset(line + bytes.begin, work_ == Type::s8 ? 0x80 : 0, bytes.size()));
    std::fill_n(reinterpret_cast<float*>(line + bytes.begin), bytes.size() / sizeof(float),
                p_.reduction == Reduction::max ? -kInfinity : 0);
  }

  // The rows are cut into groups as tall as the kernel. A window is then the suffix of one group
  // and a prefix of the next.
  struct Scan {
    size_t suffix_end = 0;  // of the group whose suffixes are ready
    Range prefix = {0, 0};
    size_t turn = 0;
  };

  // A prefix grows from one window's end to the next, even where a band starts partway through
  // those windows. Otherwise the order of its additions would follow the bands, and so the threads.
  size_t rows_to_window_end(size_t row) const {
    const size_t padded_row = row + p_.h.padding;
    return padded_row < p_.h.kernel ? p_.h.kernel - padded_row
                                    : p_.h.stride - (padded_row - p_.h.kernel) % p_.h.stride;
  }

  void scan_window(const Block& block, Range window, Scan& scan, std::byte* line) const {
    const size_t height = p_.h.kernel, scanned = std::min(height, p_.h.input);
    std::byte* const rows = scan_.in(block.scratch);
    // A whole group is a prefix, so the first row of the suffixes is free for those to alternate
    // with.
    const auto prefix = [&] { return rows + scan.turn % 2 * scanned * line_bytes_; };
    const auto suffix = [&](size_t row) { return rows + row % height * line_bytes_; };
    const size_t middle = std::min(round_up(window.begin, height), window.end);
    size_t taps[2], count = 0;
    if (window.begin < middle) {
      for (size_t row = middle; scan.suffix_end != middle && row-- > window.begin;) {
        combine_rows(block, row, 1, row + 1 < middle ? suffix(row + 1) : nullptr, suffix(row));
      }
      scan.suffix_end = middle;
      taps[count++] = suffix(window.begin) - rows;
    }
    if (middle < window.end) {
      if (scan.prefix.begin != middle) scan.prefix = {middle, middle};
      while (scan.prefix.end < window.end) {
        const std::byte* start = scan.prefix.empty() ? nullptr : prefix();
        const size_t added = std::min(
            {kMaxPoolTaps, rows_to_window_end(scan.prefix.end), window.end - scan.prefix.end});
        ++scan.turn;
        combine_rows(block, std::exchange(scan.prefix.end, scan.prefix.end + added), added, start,
                     prefix());
      }
      taps[count++] = prefix() - rows;
    }
    const size_t shift = block.span.begin * block.channels * size_of(work_);
    middle_.run(
        {rows + shift, taps, count, 1, block.span.size() * block.channels, 0, line + shift, 0});
  }

  // Combines the columns of a line into a row of output.
  void pool_line(const Block& block, size_t y, Range rows, std::byte* line) const {
    const auto& w = p_.w;
    const size_t pixel = block.channels * size_of(work_), positions = reach(block.columns.size());
    std::byte* const spare = line + line_bytes_;
    size_t taps[kMaxWideTaps], count = 0;
    // What is left of the window: `width` taps, `spacing` pixels apart, in the line at `level`.
    size_t level = 0, width = w.kernel, spacing = w.dilation;
    const auto add_taps = [&](size_t first, size_t end) {
      for (size_t t = first; t < end; ++t) taps[count++] = level + t * spacing * pixel;
    };
    for (size_t next = 2 * line_bytes_; shares_columns_ && width > kRadix; next += line_bytes_) {
      add_taps(round_down(width, kRadix), width);
      const size_t parts[kRadix] = {0, spacing * pixel, 2 * spacing * pixel, 3 * spacing * pixel};
      const size_t starts = positions - (kRadix * spacing - w.dilation);
      middle_.run({line + level, parts, kRadix, 1, starts * block.channels, 0, line + next, 0});
      level = next, width /= kRadix, spacing *= kRadix;
    }

    const void* src = line;
    size_t stride = w.stride * pixel;
    if (count + width <= kMaxPoolTaps && requantize_ == nullptr) {
      add_taps(0, width);
    } else {
      // Too many for one pass, so they are gathered into whole vectors first, in place.
      const size_t gathered_pixel = round_up(block.channels, middle_.width) * size_of(work_);
      const bool flat = w.stride == 1;
      const size_t columns =
          round_up(block.channels * (flat ? block.columns.size() : 1), middle_.width);
      const std::byte* start = nullptr;
      for (size_t done = 0; count != 0 || done < width; start = spare) {
        const size_t added = std::min(width - done, kMaxPoolTaps - std::min(count, kMaxPoolTaps));
        add_taps(done, done + added);
        done += added;
        const size_t now = std::min(count, kMaxPoolTaps);
        count -= now;
        middle_.run({line, taps + count, now, flat ? 1 : block.columns.size(), columns, stride,
                     spare, gathered_pixel, nullptr, start});
      }
      src = spare, stride = flat ? pixel : gathered_pixel, taps[count++] = 0;
    }

    const CombineKernel& pass = requantize_ != nullptr ? *requantize_ : last_;
    const void* end = block.scratch + scratch_bytes;
    // Maxima are finished alike, whatever the padding.
    for_each_stretch(
        w, p_.reduction == Reduction::max ? block.columns : interior_, block.columns,
        [&](Range outputs, Range columns) {
          const void* first = advance(src, (outputs.begin - block.columns.begin) * stride);
          write(pass, block, y, outputs, finish_for(block, y, rows, outputs.begin, columns),
                {first, taps, count, 0, 0, stride, nullptr, 0}, end);
        });
  }

  Type work_;
  const CombineKernel &first_, &middle_, &last_;
  const CombineKernel* requantize_;  // optional
  bool scans_rows_, shares_columns_;
  size_t line_bytes_ = 0;
  ScratchArray<std::byte> lines_, scan_;
};

}  // namespace

std::unique_ptr<Plan> plan_separable(const PoolProblem& problem) {
  return std::make_unique<SeparablePlan>(problem);
}

}  // namespace tw
