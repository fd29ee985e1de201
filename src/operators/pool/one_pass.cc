// Pooling with a small window, whose taps one pass of a kernel combines. Windows three wide have a
// kernel that loads each column once for all the outputs that share it.
#include "src/operators/pool/pool_plan.h"

namespace tw {
namespace {

class OnePassPlan final : public PoolPlan {
 public:
  OnePassPlan(const PoolProblem& problem, const WindowKernel* window)
      : PoolPlan(problem, PoolSlots(problem).one_pass),
        whole_(for_outputs(*find_combiner(p_.reduction, p_.type, p_.type))),
        window_(window) {
    constexpr size_t kLongestStrip = 4096;
    facts.kernel = window_ != nullptr ? window_->name : whole_.name;
    grain.columns = Split::at_most(p_.w.output, kLongestStrip).largest();
    if (p_.w.stride == 2 && span_bytes(tensors.input()) > 2 * machine().l2_bytes)
      ahead_ = std::min(std::max(8 * p_.input.pixel, 8 * kCacheLine), p_.input.row);
  }

 private:
  void pool_block(const Block& block) const override {
    for (size_t y = block.rows.begin; y < block.rows.end; ++y) pool_row(block, y);
  }

  void pool_row(const Block& block, size_t y) const {
    const auto &h = p_.h, &w = p_.w;
    const Range rows = h.taps(y);
    const bool dense = p_.input.pixel == block.channels * size_of(p_.type) &&
                       p_.input.row == w.input * p_.input.pixel && block.slices == 1;
    const void* end = dense ? p_.input.at(block.input, 0, h.input, 0) : nullptr;
    for_each_stretch(w, interior_, block.columns, [&](Range outputs, Range columns) {
      const bool shares =
          window_ != nullptr && outputs.size() >= window_->outputs && rows.size() > 1;
      size_t taps[kMaxPoolTaps], count = 0;
      for (size_t i = 0; i < block.slices * rows.size(); ++i) {
        for (size_t j = 0; j < (shares ? 1 : columns.size()); ++j)
          taps[count++] = row_offset(i, rows) + j * w.dilation * p_.input.pixel;
      }
      const void* src = p_.input.at(block.input, 0, h.start(y) + rows.begin * h.dilation,
                                    w.start(outputs.begin) + columns.begin * w.dilation);
      const Finish finish = finish_for(block, y, rows, outputs.begin, columns);
      CombineArgs args = {src, taps, count, 0, 0, w.stride * p_.input.pixel, nullptr, 0};
      if (dense && y + 2 < h.output) args.ahead = ahead_;
      if (shares) return window_->run(to_output(p_.reduction, block, y, outputs, finish, args));
      write(whole_, block, y, outputs, finish, args, end);
    });
  }

  const CombineKernel& whole_;
  const WindowKernel* window_;  // optional
  size_t ahead_ = 0;            // how far along its rows a pass prefetches
};

}  // namespace

std::unique_ptr<Plan> plan_one_pass(const PoolProblem& p) {
  if (requantizes_maxima(p) || p.h.kernel > kMaxPoolTaps / p.w.kernel / p.z.kernel) return nullptr;
  const auto* window = find_kernel<WindowKernel>([&](const WindowKernel& k) {
    return k.reduction == p.reduction && k.type == p.type && k.stride == p.w.stride &&
           k.width <= p.channels() && p.w.kernel == 3 && p.w.dilation == 1 && p.z.kernel == 1;
  });
  const PoolSlots slots(p);
  if (window == nullptr && slots.one_pass > slots.separable) return nullptr;
  return std::make_unique<OnePassPlan>(p, window);
}

}  // namespace tw
