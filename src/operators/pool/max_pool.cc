// Max pooling: down the rows of a window, then along them.
#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/operators/create.h"
#include "src/operators/tensor.h"
#include "src/operators/window.h"

namespace tw {
namespace {

class MaxPoolPlan final : public Plan {
 public:
  MaxPoolPlan(const Tensors& layouts, const Axis& h, const Axis& w, Clamp clamp, size_t max_threads)
      : Plan(layouts),
        h_(h),
        w_(w),
        clamp_(clamp),
        columns_(*find_kernel<ColumnKernel>(
            [](const ColumnKernel& k) { return k.reduction == Reduction::max; })),
        row_(reserve<float>(scratch_bytes, w.input * tensors.input.dims[3])) {
    kernel = columns_.name;
    use_threads(streaming_slots(span_bytes(tensors.input)), max_threads);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const ImageStrides input = ImageStrides::of(tensors.input),
                       output = ImageStrides::of(tensors.output);
    const size_t channels = tensors.input.dims[3], pixel = channels * sizeof(float);
    const Range interior = w_.interior();
    workers.for_each(tensors.input.dims[0] * h_.output, [&](size_t task, std::byte* scratch) {
      const size_t n = task / h_.output, y = task % h_.output;
      const Range rows = h_.taps(y);
      float* row = row_.in(scratch);
      columns_.run({w_.input, rows.size(), channels,
                    input.at(static_cast<const float*>(buffers.input), n,
                             h_.start(y) + rows.begin * h_.dilation, 0),
                    input.row * h_.dilation, input.pixel, row, pixel});
      for (size_t x = 0, count = 0; x < w_.output; x += count) {
        const Range taps = w_.taps(x);
        count = x == interior.begin ? std::max<size_t>(interior.size(), 1) : 1;
        columns_.run({count, taps.size(), channels,
                      row + (w_.start(x) + taps.begin * w_.dilation) * channels,
                      pixel * w_.dilation, pixel * w_.stride,
                      output.at(static_cast<float*>(buffers.output), n, y, x), output.pixel, 1,
                      clamp_});
      }
    });
  }

 private:
  Axis h_, w_;
  Clamp clamp_;
  const ColumnKernel& columns_;
  Slot<float> row_;
};

class MaxPool final : public Operator {
 public:
  explicit MaxPool(const tw_max_pool2d_desc& desc)
      : window_(desc.window), ceil_mode_(desc.ceil_mode), clamp_(check_clamp(desc.clamp)) {
    check_window(window_);
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    require_direct(desc);
    require_rank(desc.input, "input", 4, "[N, H, W, C]");
    require_type(desc.input, "input", TW_F32);
    const size_t* in = desc.input.dims;
    const Axis h = slide(window_, 0, in[1], ceil_mode_), w = slide(window_, 1, in[2], ceil_mode_);
    for (const Axis& axis : {h, w}) {
      for (size_t i = 0; i < axis.output; ++i) {
        if (axis.taps(i).empty()) invalid("a window lies wholly in padding");
      }
    }
    const size_t dims[] = {in[0], h.output, w.output, in[3]};
    const Tensors tensors = {desc.input, resolve(desc.output, "output", TW_F32, dims)};
    return std::make_unique<MaxPoolPlan>(tensors, h, w, clamp_, desc.max_threads);
  }

 private:
  tw_window window_;
  bool ceil_mode_;
  Clamp clamp_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_max_pool2d_desc& desc) {
  return std::make_shared<MaxPool>(desc);
}

}  // namespace tw
