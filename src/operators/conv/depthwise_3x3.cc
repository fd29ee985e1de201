// The commonest depthwise convolution has a kernel of its own, which takes two rows at a time.
#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/operators/conv/depthwise.h"

namespace tw {
namespace {

class SlidePlan final : public Plan {
 public:
  SlidePlan(const ConvRequest& request, const DepthwiseWeights& weights, const SlideKernel& slide)
      : Plan(request.tensors),
        filter_(request.filter),
        weights_(weights),
        slide_(slide),
        geometry_(request.geometry),
        ends_(request),
        image_pairs_(std::min(geometry_.h.dilation, geometry_.h.output) *
                     divide_up(geometry_.h.output, 2 * geometry_.h.dilation)) {
    kernel = slide.name;
    grain[0] = 2 * geometry_.h.dilation;
    multiply_adds = 1.0 * geometry_.pixels() * filter_.groups * filter_.depth();
    use_threads(12.0 * geometry_.pixels() * weights.vectors.size(), request.desc.max_threads);
    // Each vector of channels passes over a segment in turn, so it should stay in L2, or in L1 if
    // pixels straddle cache lines.
    const size_t stride = geometry_.w.stride,
                 output_bytes = 8 * stride * stride * geometry_.input.pixel;
    const size_t longest = geometry_.input.pixel % kCacheLine == 0 ? 112 : 32;
    const size_t outputs =
        std::clamp<size_t>(machine().l2_bytes / 2 / output_bytes, 16 / stride, longest / stride);
    segments_ = Split::at_most(geometry_.w.output, outputs * geometry_.w.dilation);
    const size_t steps = geometry_.batch * image_pairs_ * segments_.parts();
    tasks_ = Split(steps, std::min(steps, threads == 1 ? 1 : 4 * threads));
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t lattice_pairs = divide_up(geometry_.h.output, 2 * geometry_.h.dilation);
    workers.for_each(tasks_.parts(), [&](size_t task, std::byte*) {
      for (size_t step = tasks_[task].begin; step < tasks_[task].end; ++step) {
        const Range segment = segments_[step % segments_.parts()];
        const size_t n = step / segments_.parts() / image_pairs_,
                     pair = step / segments_.parts() % image_pairs_;
        const size_t y = pair / lattice_pairs + pair % lattice_pairs * 2 * geometry_.h.dilation;
        if (y >= geometry_.h.output) continue;
        for (size_t x = segment.begin;
             x < std::min(segment.begin + geometry_.w.dilation, segment.end); ++x) {
          run_pair(buffers, {n, y, x}, segment);
        }
      }
    });
  }

 private:
  void run_pair(const tw_buffers& buffers, Pixel first, Range segment) const {
    const auto& [batch, h, w, input, output, residual] = geometry_;
    const void* data = buffers.input;
    const size_t outputs = divide_up(segment.end - first.x, w.dilation);
    const size_t output_rows = first.y + h.dilation < h.output ? 2 : 1;
    const Range columns =
        inside(w.start(first.x), w.dilation, (outputs - 1) * w.stride + 3, w.input);
    const Range rows =
        inside(h.start(first.y), h.dilation, (output_rows - 1) * h.stride + 3, h.input);
    SlideArgs args = {outputs,
                      output_rows,
                      {},
                      columns.begin,
                      columns.size(),
                      {},
                      weights_.vectors.data(),
                      weights_.vectors.size(),
                      weights_.packed.as<float>(),
                      buffers.residual != nullptr
                          ? residual.at(buffers.residual, first.n, first.y, first.x)
                          : nullptr,
                      w.dilation * residual.pixel,
                      h.dilation * residual.row,
                      output.at(buffers.output, first.n, first.y, first.x),
                      w.dilation * output.pixel,
                      h.dilation * output.row,
                      ends_.clamp,
                      ends_.coding};
    for (size_t i = 0; i < 3 + h.stride; ++i) {
      const void* x = input.at(data, first.n, h.start(first.y) + i * h.dilation,
                               w.start(first.x) + columns.begin * w.dilation);
      args.rows[i] = rows.contains(i) ? SlideArgs::Row{x, w.dilation * input.pixel}
                                      : SlideArgs::Row{ends_.padding.data(), 0};
    }
    // The rows that the next segment is the first to read; each lattice fetches a part.
    const bool wraps = segment.end == w.output;
    for (size_t i = 0; i < 2 * h.stride; ++i) {
      const size_t y =
          std::min(h.start(first.y) + (i + 3 - h.stride + (wraps ? 2 * h.stride : 0)) * h.dilation,
                   h.input - 1);
      args.ahead[i] =
          input.at(data, first.n, y,
                   (wraps ? 0 : segment.end * w.stride) + (first.x - segment.begin) * outputs);
    }
    slide_.run(args);
  }

  const Filter& filter_;
  const DepthwiseWeights& weights_;
  const SlideKernel& slide_;
  Geometry geometry_;
  DepthwiseEnds ends_;
  size_t image_pairs_;  // of rows, over all lattices
  Split segments_, tasks_;
};

}  // namespace

std::unique_ptr<Plan> plan_depthwise_3x3(const ConvRequest& request,
                                         const DepthwiseWeights& weights) {
  const auto &h = request.geometry.h, &w = request.geometry.w;
  // On a short row, the kernel would spend more on starting and ending than it saves.
  constexpr size_t kFewestOutputs = 9;
  const bool suits = h.output != 0 && h.kernel == 3 && w.kernel == 3 && h.stride == w.stride &&
                     (w.stride == 1 || h.dilation * w.dilation == 1) &&
                     w.output >= kFewestOutputs * w.dilation / w.stride &&
                     request.filter.inputs * request.filter.outputs == 1 &&
                     request.filter.groups >= weights.lanes;
  const auto* slide = find_kernel<SlideKernel>([&](const SlideKernel& k) {
    return k.type == request.narrowing.type && k.lanes == weights.lanes && k.stride == w.stride;
  });
  return suits && slide != nullptr ? std::make_unique<SlidePlan>(request, weights, *slide)
                                   : nullptr;
}

}  // namespace tw
