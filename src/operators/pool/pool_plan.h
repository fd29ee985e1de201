// What the algorithms for max and average pooling share: their blocks, and the writing of outputs.
#pragma once

#include <algorithm>
#include <utility>

#include "src/operators/cost.h"
#include "src/operators/pool/problem.h"
#include "src/operators/tensor.h"

namespace tw {

// The taps that one pass of a kernel combines.
inline constexpr size_t kMaxPoolTaps = 9;

// Whether neighbouring windows overlap enough to share partial results.
inline bool shares_work(const Axis& axis) {
  return axis.kernel > kMaxPoolTaps && axis.kernel > 4 * axis.stride;
}

inline bool scans_rows(const PoolProblem& p) {
  return shares_work(p.h) && p.h.dilation == 1 && p.z.kernel == 1;
}

// Maxima of int8 are otherwise only clamped.
inline bool requantizes_maxima(const PoolProblem& p) {
  return p.reduction == Reduction::max && is_quantized(p.type) && p.rule.requantizes();
}

// The slots for one output pixel, by each algorithm.
struct PoolSlots {
  explicit PoolSlots(const PoolProblem& p) {
    const size_t width =
        find_combiner(p.reduction, p.type, working_type(p.reduction, p.type))->width;
    const double down = scans_rows(p) ? 9.0 * p.h.stride : 1.0 * p.z.kernel * p.h.kernel + 2,
                 across = shares_work(p.w) ? 12.0 * p.w.stride : p.w.kernel + 2.0;
    const double vectors = divide_up(p.channels(), width);
    one_pass = (1.0 * p.z.kernel * p.h.kernel * p.w.kernel + 2) * vectors;
    separable = down * p.w.stride * p.channels() / width + across * vectors;
  }

  double one_pass, separable;
};

class PoolPlan : public Plan {
 public:
  // Output bits may depend on where a block's columns and channels start, so those are the grain.
  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const final {
    const auto bands = GrainSplit::at_most(region.rows, 1, band_rows_);
    for (size_t index = 0; index < region.images.size() * bands.parts(); ++index) {
      const size_t n = region.images.begin + index / bands.parts();
      const Range slices = p_.z.taps(n);
      const size_t image = p_.z.start(n) + slices.begin * p_.z.dilation;
      for (size_t x = region.columns.begin; x < region.columns.end; x += grain.columns) {
        const Range columns = {x, std::min(x + grain.columns, region.columns.end)};
        for (size_t c = region.channels.begin; c < region.channels.end; c += grain.channels) {
          pool_block({.input = advance(p_.input.at(buffers.inputs[kInput], image, 0, 0),
                                       c * size_of(p_.type)),
                      .output = advance(p_.output.at(buffers.outputs[kOutput], n, 0, 0),
                                        c * size_of(p_.type)),
                      .slices = slices.size(),
                      .padded_slices = p_.z.padded_taps(n),
                      .rows = bands[index % bands.parts()],
                      .columns = columns,
                      .channels = std::min(grain.channels, region.channels.end - c),
                      .span = inside(p_.w.start(x), 1, reach(columns.size()), p_.w.input),
                      .scratch = scratch});
        }
      }
    }
  }

 protected:
  // Some rows, columns and channels of one image's output.
  struct Block {
    const void* input;  // the first channel, in the first pixel of the first slice that it reads
    void* output;
    size_t slices, padded_slices;  // under its windows, without and with the padding
    Range rows, columns;
    size_t channels;
    Range span;  // the input columns under it, counted from its first tap
    std::byte* scratch;
  };

  PoolPlan(const PoolProblem& problem, double pixel_slots)
      : Plan(problem.tensors),
        p_(problem),
        finisher_(p_.rule, p_.type),
        interior_(p_.w.interior()),
        band_rows_(p_.h.output) {
    down = p_.h, across = p_.w, reads_windows = true;
    cost.slots = extents.pixels() * pixel_slots + streaming_slots(span_bytes(tensors.input())) / 2;
  }

  virtual void pool_block(const Block& block) const = 0;

  const CombineKernel& for_outputs(const CombineKernel& pass) const {
    return p_.w.stride > 1 ? narrowest(pass, p_.channels()) : pass;
  }

  size_t reach(size_t outputs) const { return (outputs - 1) * p_.w.stride + p_.w.extent(); }

  // From a window's first row to each of its others, which run over slices and then rows.
  size_t row_offset(size_t index, Range rows) const {
    const size_t slice = index < rows.size() ? 0 : index / rows.size();
    return slice * p_.z.dilation * p_.input.image +
           (index - slice * rows.size()) * p_.h.dilation * p_.input.row;
  }

  Finish finish_for(const Block& block, size_t y, Range rows, size_t x, Range taps) const {
    if (p_.reduction == Reduction::max) return finisher_(1, 1);
    const auto count = static_cast<double>(block.slices * rows.size() * taps.size());
    return finisher_(count, p_.count_padding ? 1.0 * block.padded_slices * p_.h.padded_taps(y) *
                                                   p_.w.padded_taps(x)
                                             : count);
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

  PoolProblem p_;
  Finisher finisher_;
  Range interior_;
  size_t band_rows_;
};

}  // namespace tw
