// The commonest depthwise convolution, 3x3, has a kernel of its own.
//
// It keeps the nine weights of a vector of channels in registers, and slides along two rows of
// output at once. Rows are cut into segments, which every vector of channels passes over in turn.
// With a dilation, the two rows are that far apart, and each phase of the columns is a pass of its
// own.
#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/operators/depthwise/depthwise.h"

namespace tw {
namespace {

// On a shorter row, the kernel would spend more on starting and ending than it saves.
constexpr size_t kFewestOutputs = 9;

class SlidePlan final : public DepthwisePlan {
 public:
  SlidePlan(const ConvRequest& request, const DepthwiseWeights& weights, const SlideKernel& slide)
      : DepthwisePlan(request, weights, 12), slide_(slide) {
    facts.kernel = slide.name;
    // The two rows add their taps in different orders.
    grain.rows = 2 * geometry_.h.dilation;
    // A segment should stay in L2, or in L1 if pixels straddle cache lines.
    const size_t stride = geometry_.w.stride,
                 output_bytes = 8 * stride * stride * geometry_.input.pixel;
    const size_t longest = geometry_.input.pixel % kCacheLine == 0 ? 112 : 32;
    segment_ = geometry_.w.dilation * std::clamp<size_t>(machine().l2_bytes / 2 / output_bytes,
                                                         16 / stride, longest / stride);
    grain.columns = std::min(segment_, kFewestOutputs * geometry_.w.dilation);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    const auto &h = geometry_.h, &w = geometry_.w;
    const Split segments = Split::at_most(region.columns.size(), segment_);
    SlideArgs args = {};
    set_channels(region.channels, args);
    args.residual_stride = w.dilation * geometry_.residual.pixel;
    args.residual_row_stride = h.dilation * geometry_.residual.row;
    args.out_stride = w.dilation * geometry_.output.pixel;
    args.out_row_stride = h.dilation * geometry_.output.row;
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      for (size_t top = region.rows.begin;
           top < std::min(region.rows.begin + h.dilation, region.rows.end); ++top) {
        for (size_t y = top; y < region.rows.end; y += grain.rows) {
          for (size_t i = 0; i < segments.parts(); ++i) {
            const Range segment = {region.columns.begin + segments[i].begin,
                                   region.columns.begin + segments[i].end};
            for (size_t x = segment.begin; x < std::min(segment.begin + w.dilation, segment.end);
                 ++x)
              run_pair(buffers, {n, y, x}, segment, args);
          }
        }
      }
    }
  }

 private:
  void run_pair(const Buffers& buffers, Pixel first, Range segment, SlideArgs& args) const {
    const auto &h = geometry_.h, &w = geometry_.w;
    const ImageStrides& input = geometry_.input;
    const void* data = buffers.inputs[kInput];
    const size_t outputs = args.outputs = divide_up(segment.end - first.x, w.dilation);
    args.output_rows = first.y + h.dilation < h.output ? 2 : 1;
    const Range columns =
        inside(w.start(first.x), w.dilation, (outputs - 1) * w.stride + 3, w.input);
    const Range rows =
        inside(h.start(first.y), h.dilation, (args.output_rows - 1) * h.stride + 3, h.input);
    args.first_live = columns.begin, args.live_columns = columns.size();
    args.out = geometry_.output.at(buffers.outputs[kOutput], first.n, first.y, first.x);
    if (const void* addend = residual(buffers))
      args.residual = geometry_.residual.at(addend, first.n, first.y, first.x);
    for (size_t i = 0; i < 3 + h.stride; ++i) {
      const void* x = input.at(data, first.n, h.start(first.y) + i * h.dilation,
                               w.start(first.x) + columns.begin * w.dilation);
      args.rows[i] = rows.contains(i) ? SlideArgs::Row{x, w.dilation * input.pixel}
                                      : SlideArgs::Row{padding_.data(), 0};
    }
    // The rows that the next segment is the first to read; each phase fetches a part.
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

  const SlideKernel& slide_;
  size_t segment_;  // the most outputs in one
};

}  // namespace

const SlideKernel* slide_kernel(const ConvRequest& request, const DepthwiseWeights& weights) {
  const auto &h = request.geometry.h, &w = request.geometry.w;
  const bool suits = request.geometry.z.is_one_to_one() && h.kernel == 3 && w.kernel == 3 &&
                     h.stride == w.stride && (w.stride == 1 || h.dilation * w.dilation == 1) &&
                     w.output >= kFewestOutputs * w.dilation / w.stride && !weights.permutes &&
                     request.filter.groups >= weights.lanes;
  return find_kernel<SlideKernel>([&](const SlideKernel& k) {
    return suits && k.type == request.type && k.lanes == weights.lanes && k.stride == w.stride;
  });
}

std::unique_ptr<Plan> plan_slide(const ConvRequest& request, const DepthwiseWeights& weights,
                                 const SlideKernel& kernel) {
  return std::make_unique<SlidePlan>(request, weights, kernel);
}

}  // namespace tw
