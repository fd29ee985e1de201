// Pooling of pixels that are smaller than a vector, such as planes and RGB images. The lanes run
// along the row, taken as a flat list of values.
//
// For each output row, the rows under the window are combined into a line of f32, which is padded
// with values that change nothing. Vectors of the line that start a pixel apart are then combined,
// which gives the window at every position. With a stride, a permutation keeps the positions that
// are wanted. An average has a table with each output's scale, so edges need no special code.
#include <vector>

#include "src/operators/pool/pool_plan.h"

namespace tw {
namespace {

// A longer line would not stay in cache, and the other algorithms cut theirs into strips.
constexpr size_t kLongestLine = size_t{1} << 15;

// The pixels from the first tap of a row to its last.
size_t line_pixels(const Axis& w) { return (w.output - 1) * w.stride + w.extent(); }

// Those of them that are not padding.
Range line_span(const Axis& w) { return inside(w.start(0), 1, line_pixels(w), w.input); }

class FlatPlan final : public PoolPlan {
 public:
  FlatPlan(const PoolProblem& problem, const FlatPoolKernel& kernel)
      : PoolPlan(problem, row_slots(problem, kernel) / problem.w.output),
        kernel_(kernel),
        line_length_(line_pixels(p_.w) * p_.channels() + kernel.lanes),
        line_(reserve<float>(scratch_bytes, line_length_)),
        outputs_(p_.w.output * p_.channels()),
        step_outputs_(step_outputs(problem, kernel)) {
    facts.kernel = kernel.name;
    grain.columns = p_.w.output;
    const size_t channels = p_.channels();
    for (size_t i = 0; i < step_outputs_; ++i)
      picks_[i] = static_cast<int32_t>(i / channels * p_.w.stride * channels + i % channels);
    if (p_.reduction == Reduction::sum) fill_scales();
  }

 private:
  static size_t step_outputs(const PoolProblem& p, const FlatPoolKernel& kernel) {
    if (p.w.stride == 1) return kernel.lanes;
    return divide_up(kernel.lanes / p.channels(), p.w.stride) * p.channels();
  }

  static double row_slots(const PoolProblem& p, const FlatPoolKernel& kernel) {
    return 2.0 * p.w.output * p.channels() *
           ((p.h.kernel + 1.0) * p.w.stride / kernel.lanes +
            (p.w.kernel + 3.0) / step_outputs(p, kernel));
  }

  size_t counted_taps(const Axis& axis, size_t out) const {
    return p_.count_padding ? axis.padded_taps(out) : axis.taps(out).size();
  }

  // There is a row of scales for each number of rows that a window may count.
  void fill_scales() {
    scales_.resize(p_.h.kernel * outputs_ + kernel_.lanes);
    for (size_t x = 0; x < p_.w.output; ++x) {
      const size_t columns = counted_taps(p_.w, x);
      for (size_t rows = 1; rows <= p_.h.kernel; ++rows) {
        std::fill_n(&scales_[(rows - 1) * outputs_ + x * p_.channels()], p_.channels(),
                    1.0F / static_cast<float>(rows * columns));
      }
    }
  }

  void pool_block(const Block& block) const override {
    const auto& h = p_.h;
    const size_t channels = p_.channels();
    FlatPoolArgs args = {.src = nullptr,
                         .rows = 0,
                         .row_stride = h.dilation * p_.input.row,
                         .inputs = block.span.size() * channels,
                         .line = line_.in(block.scratch),
                         .padding = block.span.begin * channels,
                         .columns = p_.w.kernel,
                         .column_stride = p_.w.dilation * channels * sizeof(float),
                         .picks = picks_,
                         .step_inputs = step_outputs_ * p_.w.stride,
                         .step_outputs = step_outputs_,
                         .scales = nullptr,
                         .clamp = finisher_(1, 1).clamp,
                         .dst = nullptr,
                         .outputs = outputs_};
    const float neutral = p_.reduction == Reduction::max ? -kInfinity : 0;
    std::fill_n(args.line, args.padding, neutral);
    std::fill(args.line + args.padding + args.inputs, args.line + line_length_, neutral);
    for (size_t y = block.rows.begin; y < block.rows.end; ++y) {
      const Range rows = h.taps(y);
      args.src = p_.input.at(block.input, 0, h.start(y) + rows.begin * h.dilation, 0);
      args.rows = rows.size();
      if (!scales_.empty()) args.scales = &scales_[(counted_taps(h, y) - 1) * outputs_];
      args.dst = p_.output.at(block.output, 0, y, 0);
      kernel_.run(args);
    }
  }

  const FlatPoolKernel& kernel_;
  size_t line_length_;
  ScratchArray<float> line_;
  size_t outputs_, step_outputs_;  // in a row, and from one vector of the line
  int32_t picks_[kMaxLanes] = {};
  std::vector<float> scales_;
};

}  // namespace

std::unique_ptr<Plan> plan_flat(const PoolProblem& p) {
  const size_t channels = p.channels(), pixel = channels * size_of(p.type);
  if (!p.z.is_one_to_one() || requantizes_maxima(p) || p.input.pixel != pixel ||
      p.output.pixel != pixel || std::max(p.h.kernel, p.w.kernel) > kMaxPoolTaps ||
      line_pixels(p.w) > kLongestLine / channels)
    return nullptr;
  const auto* kernel = find_kernel<FlatPoolKernel>([&](const FlatPoolKernel& k) {
    return k.reduction == p.reduction && k.type == p.type &&
           k.lanes <= line_span(p.w).size() * channels;
  });
  if (kernel == nullptr || channels >= kernel->lanes) return nullptr;
  // Without a stride, the other algorithms run along the row too, with int8 in lanes of a byte.
  if (is_quantized(p.type) && p.w.stride == 1) return nullptr;
  return std::make_unique<FlatPlan>(p, *kernel);
}

}  // namespace tw
