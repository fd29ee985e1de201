// Max and average pooling.
//
// A small window is one pass. Any other is separable: its rows are combined into a padded line, and
// then the line's columns. Tall windows that overlap share prefix and suffix scans, and wide ones
// share partial windows of 4, 16, ... columns. Nothing is ever subtracted, so no error carries from
// one window into the next.
#include <algorithm>
#include <cstring>
#include <utility>

#include "src/dispatch/machine.h"
#include "src/operators/pool/problem.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

constexpr size_t kMaxTaps = 9, kRadix = 4;
// Enough for a window of 2^20 columns.
constexpr size_t kMaxLevels = 10, kMaxWideTaps = kMaxTaps + kMaxLevels * (kRadix - 1);

// Outputs that one thread takes at a time: some rows, columns and channels of one image.
struct Block {
  const void* input;  // the first channel, in the image's first pixel
  void* output;
  Range rows, columns;
  size_t channels;
  Range span;  // the input columns under it, counted from its first tap
  std::byte* scratch;
};

class PoolPlan final : public Plan {
 public:
  explicit PoolPlan(const PoolProblem& problem)
      : Plan(problem.tensors),
        p_(problem),
        work_(working_type(p_.reduction, p_.type)),
        finisher_(p_.rule, p_.type),
        interior_(p_.w.interior()),
        whole_(for_outputs(*find_combiner(p_.reduction, p_.type, p_.type))),
        first_(*find_combiner(p_.reduction, p_.type, work_)),
        middle_(*find_combiner(p_.reduction, work_, work_)),
        last_(for_outputs(*find_combiner(p_.reduction, work_, p_.type))),
        requantize_(p_.reduction == Reduction::max && is_code(p_.type) && p_.rule.requantizes()
                        ? find_combiner(Reduction::sum, p_.type, p_.type)
                        : nullptr) {
    const auto &h = p_.h, &w = p_.w;
    const size_t area = h.kernel * w.kernel;
    const auto shares = [](const Axis& axis) {
      return axis.kernel > kMaxTaps && axis.kernel > 4 * axis.stride;
    };
    scans_rows_ = shares(h) && h.dilation == 1;
    shares_columns_ = shares(w);
    const double down = scans_rows_ ? 9.0 * h.stride : h.kernel + 2.0,
                 across = shares_columns_ ? 12.0 * w.stride : w.kernel + 2.0;
    const double pixel_vectors = divide_up(p_.channels(), first_.width);
    const double separable =
        down * w.stride * p_.channels() / first_.width + across * pixel_vectors;
    const double direct = (area + 2.0) * pixel_vectors;
    window_ = find_kernel<WindowKernel>([&](const WindowKernel& k) {
      return k.reduction == p_.reduction && k.type == p_.type && k.stride == w.stride &&
             k.width <= p_.channels() && w.kernel == 3 && w.dilation == 1 && h.kernel <= 3 &&
             requantize_ == nullptr;
    });
    one_pass_ =
        window_ != nullptr || (area <= kMaxTaps && requantize_ == nullptr && direct <= separable);
    kernel = window_ != nullptr ? window_->name : one_pass_ ? whole_.name : first_.name;
    const double outputs = 1.0 * p_.batch() * h.output * w.output;
    use_threads(
        outputs * (one_pass_ ? direct : separable) + streaming_slots(span_bytes(tensors.input)) / 2,
        p_.max_threads);
    if (w.stride == 2 && span_bytes(tensors.input) > 2 * machine().l2_bytes)
      ahead_ = std::min(std::max(8 * p_.input.pixel, 8 * kCacheLine), p_.input.row);
    divide();
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t tasks = p_.batch() * bands_.parts() * strips_.parts() * chunks_;
    workers.for_each(tasks, [&](size_t task, std::byte* scratch) {
      const size_t channel = task % chunks_ * chunk_, strip = task / chunks_,
                   band = strip / strips_.parts();
      const size_t n = band / bands_.parts(), shift = channel * size_of(p_.type);
      const Range columns = strips_[strip % strips_.parts()];
      const Block block = {advance(p_.input.at(buffers.input, n, 0, 0), shift),
                           advance(p_.output.at(buffers.output, n, 0, 0), shift),
                           bands_[band % bands_.parts()],
                           columns,
                           std::min(chunk_, p_.channels() - channel),
                           inside(p_.w.start(columns.begin), 1, reach(columns.size()), p_.w.input),
                           scratch};
      if (one_pass_) {
        for (size_t y = block.rows.begin; y < block.rows.end; ++y) pool_row(block, y);
      } else {
        run_separable(block);
      }
    });
  }

 private:
  const CombineKernel& for_outputs(const CombineKernel& pass) const {
    return p_.w.stride > 1 ? narrowest(pass, p_.channels()) : pass;
  }

  size_t reach(size_t outputs) const { return (outputs - 1) * p_.w.stride + p_.w.extent(); }

  // Lines should stay in L1, and a scan's rows in L2. Wide windows get strips that are wider still,
  // and fewer channels in return.
  void divide() {
    const auto &h = p_.h, &w = p_.w;
    const size_t size = size_of(work_), channels = std::max<size_t>(p_.channels(), 1);
    const size_t scanned = scans_rows_ ? std::min(h.kernel, h.input) : 0;
    const size_t line_bytes =
        std::clamp<size_t>(machine().l2_bytes / 4 / (scanned + 1), 1024, machine().l1_bytes / 2);
    const size_t least = std::min(w.output, std::max<size_t>(2 * w.extent() / w.stride, 8));
    const bool overlaps = w.extent() > w.stride;
    const size_t fitting =
        round_up(line_bytes / size / reach(overlaps ? least : 1) + 1, kMaxVectorBytes);
    chunk_ = one_pass_ || channels <= 8 * fitting ? channels : fitting;
    chunks_ = divide_up(channels, chunk_);
    const size_t strip =
        one_pass_ ? 4096 : std::max(line_bytes / size / chunk_ / w.stride, overlaps ? least : 1);
    strips_ = Split::at_most(w.output, strip);
    // Narrow strips go down only a few rows, so that memory is still read roughly in order.
    const size_t others = std::max<size_t>(p_.batch(), 1) * strips_.parts() * chunks_;
    const size_t wanted = std::max(threads == 1 ? 1 : divide_up(4 * threads, others),
                                   strips_.parts() * chunks_ > 1 ? h.output / 8 : 1);
    bands_ = Split(h.output,
                   std::clamp<size_t>(scans_rows_ ? h.output * h.stride / (4 * h.kernel) : h.output,
                                      1, std::max<size_t>(wanted, 1)));
    if (one_pass_) return;

    // After the line come its partial windows, and one for sums too long for a pass.
    size_t lines = 2;
    for (size_t width = w.kernel; shares_columns_ && width > kRadix; width /= kRadix) ++lines;
    const size_t line = checked_product({reach(strips_.largest()), chunk_, size}, "the workspace");
    const size_t gathered =
        w.stride == 1 ? 0 : strips_.largest() * round_up(chunk_, middle_.width) * size;
    line_bytes_ = round_up(std::max(line, gathered), kCacheLine) + 3 * kCacheLine;
    lines_ = reserve<std::byte>(scratch_bytes, lines * line_bytes_);
    scan_ = reserve<std::byte>(
        scratch_bytes,
        scans_rows_ ? checked_product({scanned + 1, line_bytes_}, "the workspace") : 0);
  }

  Finish finish_for(size_t y, Range rows, size_t x, Range taps) const {
    if (p_.reduction == Reduction::max) return finisher_(1, 1);
    const auto padded = [](const Axis& axis, size_t out) {
      return static_cast<double>(
          std::min(axis.kernel, axis.input + axis.end_padding - axis.start(out)));
    };
    const auto count = static_cast<double>(rows.size() * taps.size());
    return finisher_(count, p_.count_padding ? padded(p_.h, y) * padded(p_.w, x) : count);
  }

  // Combines lines of pixels, as one long line where both sides are dense.
  static void combine_pixels(const CombineKernel& pass, CombineArgs args, Slack slack) {
    if (args.src_stride == args.columns * size_of(pass.src) &&
        args.dst_stride == args.columns * size_of(pass.dst)) {
      args.columns *= std::exchange(args.lines, 1);
    }
    combine(pass, args, slack);
  }

  // The end of a block's row of output, if it is dense. Its pixels are written in order.
  const void* output_end(const Block& block, size_t y) const {
    return p_.output.pixel == block.channels * size_of(p_.type)
               ? p_.output.at(block.output, 0, y, block.columns.end)
               : nullptr;
  }

  CombineArgs to_output(Reduction reduction, const Block& block, size_t y, Range outputs,
                        const Finish& finish, CombineArgs args) const {
    args.lines = outputs.size();
    args.columns = block.channels;
    args.dst = p_.output.at(block.output, 0, y, outputs.begin);
    args.dst_stride = p_.output.pixel;
    args.finish = reduction == Reduction::sum || finisher_.clamps() ? &finish : nullptr;
    return args;
  }

  void write(const CombineKernel& pass, const Block& block, size_t y, Range outputs,
             const Finish& finish, const CombineArgs& args, const void* src_end) const {
    combine_pixels(pass, to_output(pass.reduction, block, y, outputs, finish, args),
                   {src_end, output_end(block, y)});
  }

  void pool_row(const Block& block, size_t y) const {
    const auto &h = p_.h, &w = p_.w;
    const Range rows = h.taps(y);
    const bool dense = p_.input.pixel == block.channels * size_of(p_.type) &&
                       p_.input.row == w.input * p_.input.pixel;
    const void* end = dense ? p_.input.at(block.input, 0, h.input, 0) : nullptr;
    for_each_stretch(w, interior_, block.columns, [&](Range outputs, Range columns) {
      const bool shares =
          window_ != nullptr && outputs.size() >= window_->outputs && rows.size() > 1;
      size_t taps[kMaxTaps], count = 0;
      for (size_t i = 0; i < rows.size(); ++i) {
        for (size_t j = 0; j < (shares ? 1 : columns.size()); ++j)
          taps[count++] = i * h.dilation * p_.input.row + j * w.dilation * p_.input.pixel;
      }
      const void* src = p_.input.at(block.input, 0, h.start(y) + rows.begin * h.dilation,
                                    w.start(outputs.begin) + columns.begin * w.dilation);
      const Finish finish = finish_for(y, rows, outputs.begin, columns);
      CombineArgs args = {src, taps, count, 0, 0, w.stride * p_.input.pixel, nullptr, 0};
      if (dense && y + 2 < h.output) args.ahead = ahead_;
      if (shares) return window_->run(to_output(p_.reduction, block, y, outputs, finish, args));
      write(whole_, block, y, outputs, finish, args, end);
    });
  }

  // Combines `count` rows of input, and `start` if there is one, into the block's span of a line.
  void combine_rows(const Block& block, size_t first, size_t count, const std::byte* start,
                    std::byte* line) const {
    const size_t pixel = block.channels * size_of(work_), shift = block.span.begin * pixel;
    size_t taps[kMaxTaps];
    for (size_t t = 0; t < count; ++t) taps[t] = t * p_.h.dilation * p_.input.row;
    const void* src =
        p_.input.at(block.input, 0, first, p_.w.start(block.columns.begin) + block.span.begin);
    combine_pixels(first_,
                   {src, taps, count, block.span.size(), block.channels, p_.input.pixel,
                    line + shift, pixel, nullptr, start != nullptr ? start + shift : nullptr},
                   {});
  }

  void run_separable(const Block& block) const {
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
        for (size_t done = 0; done < rows.size(); done += kMaxTaps) {
          std::byte* dst = (rows.size() - done - 1) / kMaxTaps % 2 == 0 ? line : spare;
          combine_rows(block, top + done * h.dilation, std::min(kMaxTaps, rows.size() - done),
                       start, dst);
          start = dst;
        }
      }
      pool_line(block, y, rows, line);
    }
  }

  void fill_identity(std::byte* line, Range bytes) const {
    if (work_ == Type::f16) {
      constexpr Half kMinusInfinity{0xfc00};
      return void(std::fill_n(reinterpret_cast<Half*>(line + bytes.begin),
                              bytes.size() / sizeof(Half), kMinusInfinity));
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
        const size_t added =
            std::min({kMaxTaps, rows_to_window_end(scan.prefix.end), window.end - scan.prefix.end});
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
    if (count + width <= kMaxTaps && requantize_ == nullptr) {
      add_taps(0, width);
    } else {
      // Too many for one pass, so they are gathered into whole vectors first, in place.
      const size_t gathered_pixel = round_up(block.channels, middle_.width) * size_of(work_);
      const bool flat = w.stride == 1;
      const size_t columns =
          round_up(block.channels * (flat ? block.columns.size() : 1), middle_.width);
      const std::byte* start = nullptr;
      for (size_t done = 0; count != 0 || done < width; start = spare) {
        const size_t added = std::min(width - done, kMaxTaps - std::min(count, kMaxTaps));
        add_taps(done, done + added);
        done += added;
        const size_t now = std::min(count, kMaxTaps);
        count -= now;
        middle_.run({line, taps + count, now, flat ? 1 : block.columns.size(), columns, stride,
                     spare, gathered_pixel, nullptr, start});
      }
      src = spare, stride = flat ? pixel : gathered_pixel, taps[count++] = 0;
    }

    const CombineKernel& pass = requantize_ != nullptr ? *requantize_ : last_;
    const void* end = block.scratch + scratch_bytes;
    // Maxima are finished alike, whatever the padding.
    for_each_stretch(w, p_.reduction == Reduction::max ? block.columns : interior_, block.columns,
                     [&](Range outputs, Range columns) {
                       const void* first =
                           advance(src, (outputs.begin - block.columns.begin) * stride);
                       write(pass, block, y, outputs, finish_for(y, rows, outputs.begin, columns),
                             {first, taps, count, 0, 0, stride, nullptr, 0}, end);
                     });
  }

  PoolProblem p_;
  Type work_;
  Finisher finisher_;
  Range interior_;
  const CombineKernel &whole_, &first_, &middle_, &last_;
  const CombineKernel* requantize_;       // for maxima of codes, which are otherwise only clamped
  const WindowKernel* window_ = nullptr;  // optional
  bool one_pass_ = false, scans_rows_ = false, shares_columns_ = false;
  Split bands_, strips_;
  size_t chunk_ = 0, chunks_ = 0;
  size_t line_bytes_ = 0;
  size_t ahead_ = 0;  // how far along its rows one pass prefetches
  Slot<std::byte> lines_, scan_;
};

}  // namespace

std::unique_ptr<Plan> plan_pooling(const PoolProblem& problem) {
  return std::make_unique<PoolPlan>(problem);
}

}  // namespace tw
