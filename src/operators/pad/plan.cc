// Padding, as strided copies.
//
// The innermost axes that are neither padded nor strided make a cell, which moves as a whole. The
// next two are columns and rows, and any others count images. Along each axis, the output falls
// into segments whose sources are evenly spaced: forwards in the middle, backwards in a reflection,
// and all in one place past an edge. A segment of rows by a segment of columns is then one call of
// the kernel that copies runs. Rows go in bands, so that borders are written while their rows are
// in L1.
#include "src/operators/pad/plan.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "src/operators/cost.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// A larger cell would leave threads too little to share.
constexpr size_t kLargestCell = 4096;
constexpr size_t kBandBytes = 8192, kPatternBytes = 512;

struct Segment {
  bool constant = false;
  size_t src = 0;  // the offset of its first source
  Loop loop;       // the source's stride wraps around in a reflection
};

struct PaddedAxis : PadAmounts {
  bool unchanged() const { return first == 0 && length() == kept && kept == input; }

  // The longest segment that starts at `out` and ends by `end`.
  Segment segment(size_t out, size_t end, tw_pad_mode mode) const {
    const auto from = [&](size_t source, size_t stride, size_t most) {
      return Segment{.src = (first + source) * src,
                     .loop = {std::min(most, end - out), stride, dst}};
    };
    if (out >= before && out - before < kept) return from(out - before, src, before + kept - out);
    const size_t rest = (out < before ? std::min(before, end) : end) - out;
    if (mode == TW_PAD_CONSTANT) return {.constant = true, .loop = {rest, 0, dst}};
    if (mode == TW_PAD_EDGE || kept == 1) return from(out < before ? 0 : kept - 1, 0, rest);
    const size_t last = kept - 1, period = 2 * last;
    const size_t phase = (out + period - before % period) % period;
    return phase < last ? from(phase, src, std::min(last - phase, rest))
                        : from(period - phase, -src, std::min(period - phase, rest));
  }

  // The inputs that outputs need. Only constant padding is a sliding window.
  Axis window(tw_pad_mode mode) const {
    if (mode != TW_PAD_CONSTANT || first != 0) return Axis::over_all(input, length());
    return {.input = input, .output = length(), .padding = before, .end_padding = after};
  }

  size_t input = 1;         // its length
  size_t src = 0, dst = 0;  // strides
};

class PadPlan final : public Plan {
 public:
  PadPlan(const Tensors& layouts, std::span<const PadAmounts> amounts, tw_pad_mode mode,
          uint64_t value_bits)
      : Plan(layouts),
        runs_(*find_kernel<RunsKernel>()),
        mode_(mode),
        cell_(element_bytes(tensors.input().type)) {
    const tw_layout &input = tensors.input(), &output = tensors.output();
    for (size_t i = 0; i < kPatternBytes; i += cell_) std::memcpy(pattern_ + i, &value_bits, cell_);
    for (size_t i = amounts.size(); i-- > 0;)
      axes_.push_back({amounts[i], input.dims[i], input.strides[i], output.strides[i]});

    computes_boxes = axes_.size() == 4 && axes_[0].unchanged() && axes_[3].unchanged();
    if (computes_boxes) {
      cell_ *= axes_[0].kept;
      axes_.erase(axes_.begin());
      across = axes_[0].window(mode), down = axes_[1].window(mode);
    } else {
      merge_axes();
      extents = {.rows = axes_[1].length(), .columns = axes_[0].length()};
      for (size_t i = 2; i < axes_.size(); ++i) extents.images *= axes_[i].length();
      grain = {};
    }
    facts.kernel = runs_.name;
    cost.slots = streaming_slots(2.0 * element_count(output) * element_bytes(output.type));
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    const size_t band = divide_up(kBandBytes, region.columns.size() * cell_);
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      const void* src = buffers.inputs[kInput];
      void* dst = buffers.outputs[kOutput];
      bool constant = false;
      for (size_t i = 2, rest = n; i < axes_.size(); rest /= axes_[i++].length()) {
        const size_t index = rest % axes_[i].length();
        const Segment image = axes_[i].segment(index, index + 1, mode_);
        src = advance(src, image.src), dst = advance(dst, index * axes_[i].dst);
        constant = constant || image.constant;
      }
      for (size_t y = region.rows.begin; y < region.rows.end;) {
        Segment rows = axes_[1].segment(y, std::min(y + band, region.rows.end), mode_);
        rows.constant = rows.constant || constant;
        pad_rows(src, advance(dst, y * axes_[1].dst), rows, region.columns);
        y += rows.loop.length;
      }
    }
  }

 private:
  // Joins axes that continue one another, and leaves at least two.
  void merge_axes() {
    std::vector<PaddedAxis> merged;
    for (const PaddedAxis& axis : axes_) {
      if (axis.unchanged() && axis.kept == 1) continue;
      const auto continues = [&](size_t src, size_t dst) {
        return axis.unchanged() && axis.src == src && axis.dst == dst;
      };
      PaddedAxis* inner = merged.empty() ? nullptr : &merged.back();
      if (inner == nullptr && continues(cell_, cell_) && cell_ * axis.kept <= kLargestCell) {
        cell_ *= axis.kept;
      } else if (inner != nullptr && inner->unchanged() &&
                 continues(inner->kept * inner->src, inner->kept * inner->dst)) {
        inner->input = inner->kept *= axis.kept;
      } else {
        merged.push_back(axis);
      }
    }
    merged.resize(std::max<size_t>(merged.size(), 2));
    axes_ = std::move(merged);
  }

  void pad_rows(const void* src, void* dst, const Segment& rows, Range columns) const {
    for (size_t x = columns.begin; x < columns.end;) {
      Segment cells = rows.constant
                          ? Segment{.constant = true, .loop = {columns.end - x, 0, axes_[0].dst}}
                          : axes_[0].segment(x, columns.end, mode_);
      void* to = advance(dst, x * axes_[0].dst);
      x += cells.loop.length;
      const bool adjacent = cells.loop.dst == cell_ && (cells.constant || cells.loop.src == cell_);
      const size_t bytes = cell_ * (adjacent ? std::exchange(cells.loop.length, 1) : 1);
      if (cells.constant) {
        fill(to, bytes, cells.loop, {rows.loop.length, 0, rows.loop.dst});
      } else {
        copy(advance(src, rows.src + cells.src), to, bytes, cells.loop, rows.loop);
      }
    }
  }

  // The kernel is faster with the longer loop inside.
  void copy(const void* src, void* dst, size_t bytes, const Loop& a, const Loop& b) const {
    a.length >= b.length ? runs_.run(src, dst, bytes, a, b) : runs_.run(src, dst, bytes, b, a);
  }

  void fill(void* dst, size_t bytes, const Loop& cells, const Loop& rows) const {
    for (size_t done = 0; done < bytes; done += kPatternBytes)
      copy(pattern_, advance(dst, done), std::min(kPatternBytes, bytes - done), cells, rows);
  }

  const RunsKernel& runs_;
  tw_pad_mode mode_;
  size_t cell_;                       // in bytes
  std::vector<PaddedAxis> axes_;      // from the innermost out
  std::byte pattern_[kPatternBytes];  // the constant, repeated
};

}  // namespace

std::unique_ptr<Plan> plan_pad(const Tensors& tensors, std::span<const PadAmounts> amounts,
                               tw_pad_mode mode, uint64_t value_bits) {
  return std::make_unique<PadPlan>(tensors, amounts, mode, value_bits);
}

}  // namespace tw
