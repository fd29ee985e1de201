// Any depthwise convolution, as strips of a few adjacent outputs.
//
// The kernel is given the input under a strip as rows of pointers, one for each column, so padding,
// dilation and groups cost it nothing. The image is cut into bands of columns, and each is walked
// from top to bottom, so that the input rows under a kernel stay in cache.
#include <algorithm>
#include <numeric>

#include "src/dispatch/machine.h"
#include "src/operators/depthwise/depthwise.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// A dilated row of outputs is this many interleaved rows, each undilated.
size_t dilation_phases(const tw_window& window) {
  return window.dilation[1] / std::gcd(window.dilation[1], window.stride[1]);
}

const DepthwiseKernel* find_strip_kernel(Type type, const DepthwiseWeights& weights, size_t taps,
                                         size_t stride) {
  return find_kernel<DepthwiseKernel>([&](const DepthwiseKernel& k) {
    return k.type == type && k.taps == taps && k.stride == stride &&
           k.permutes == weights.permutes && k.lanes == weights.lanes;
  });
}

class StripPlan final : public DepthwisePlan {
 public:
  StripPlan(const ConvRequest& request, const DepthwiseWeights& weights,
            const DepthwiseKernel& strip)
      : DepthwisePlan(request, weights, request.filter.depth() + 4.0),
        strip_(strip),
        interior_(geometry_.w.interior()),
        prefetches_(geometry_.w.dilation == 1 && strip.taps == 3 &&
                    span_bytes(tensors.input()) > machine().l2_bytes),
        phases_(strip.taps > 1 ? dilation_phases(filter_.window) : 1),
        column_step_(strip.taps > 1 ? geometry_.w.dilation : geometry_.w.stride),
        rows_(reserve<DepthwiseRow>(scratch_bytes, filter_.depth() / strip.taps)) {
    facts.kernel = strip.name;
    // Output bits depend on the strips, and so on the bands. A long row has several, for threads.
    const double column_bytes = 1.0 * (geometry_.h.extent() + 1) * geometry_.w.stride *
                                filter_.groups * filter_.inputs * size_of(request.type);
    const double cached_columns = machine().l2_bytes / 2 / column_bytes;
    grain.columns = Split::at_most(geometry_.w.output,
                                   std::max(std::min(cached_columns, 1024.0), 32.0 * phases_))
                        .largest();
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    DepthwiseArgs args = {};
    set_channels(region.channels, args);
    args.rows = rows_.in(scratch);
    args.input_lanes = std::min(source_channels(filter_), strip_.lanes);
    args.residual_lanes = std::min(extents.channels, strip_.lanes);
    args.weight_count = filter_.depth();
    args.residual_stride = phases_ * geometry_.residual.pixel;
    args.out_stride = phases_ * geometry_.output.pixel;
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      for (size_t band = region.columns.begin; band < region.columns.end; band += grain.columns) {
        const size_t end = std::min(band + grain.columns, region.columns.end);
        for (size_t x = band; x < std::min(band + phases_, end); ++x) {
          // Only the widest strips share their pointers, which is most of the work for a single
          // tap.
          const size_t outputs = divide_up(end - x, phases_);
          const size_t rest = filter_.taps() == 1 && outputs > strip_.max_outputs
                                  ? outputs % strip_.max_outputs
                                  : 0;
          const Split strips = Split::at_most(outputs - rest, strip_.max_outputs);
          for (size_t y = region.rows.begin; y < region.rows.end; ++y) {
            run_row(buffers, {n, y, x}, strips, args, rows_.in(scratch));
            if (rest != 0)
              run_row(buffers, {n, y, end - rest}, Split(rest, 1), args, rows_.in(scratch));
          }
        }
      }
    }
  }

 private:
  // Points the kernel at the input under a strip in one slice, and returns the end of its rows.
  DepthwiseRow* list_rows(const void* input, Pixel first, size_t kz, size_t outputs,
                          DepthwiseRow* row) const {
    const size_t image = geometry_.z.start(first.n) + kz * geometry_.z.dilation;
    if (image >= geometry_.z.input) return row;
    const auto &h = geometry_.h, &w = geometry_.w;
    const Range kernel_rows = h.taps(first.y);
    const size_t reach = (outputs - 1) * strip_.stride + strip_.taps;
    const size_t widest_reach = (strip_.max_outputs - 1) * strip_.stride + strip_.taps;
    const size_t step = column_step_ * geometry_.input.pixel;
    for (size_t kx = 0; kx < w.kernel; kx += strip_.taps) {
      const ptrdiff_t start = w.start(first.x) + static_cast<ptrdiff_t>(kx * w.dilation);
      const Range live = inside(start, column_step_, reach, w.input);
      for (size_t ky = kernel_rows.begin; ky < kernel_rows.end; ++ky) {
        const void* pixel =
            geometry_.input.at(input, image, h.start(first.y) + ky * h.dilation, start);
        for (size_t i = 0; i < filter_.inputs; ++i, ++row) {
          row->first_weight = ((kz * h.kernel + ky) * filter_.inputs + i) * w.kernel + kx;
          row->ahead = prefetches_ && ky + h.stride >= h.kernel && i == 0
                           ? advance(pixel, outputs * strip_.stride * step)
                           : nullptr;
#pragma GCC unroll 4
          for (size_t j = 0; j < widest_reach; ++j)
            row->columns[j] = advance(pixel, i * size_of(strip_.type) + j * step);
          std::fill_n(row->columns, live.begin, padding_.data());
          std::fill(row->columns + live.end, row->columns + widest_reach, padding_.data());
        }
      }
    }
    return row;
  }

  // The outputs in one phase of a band's row.
  void run_row(const Buffers& buffers, Pixel first, const Split& strips, DepthwiseArgs& args,
               DepthwiseRow* rows) const {
    for (size_t strip = 0; strip < strips.parts(); strip += args.strips) {
      const Pixel pixel = {first.n, first.y, first.x + strips[strip].begin * phases_};
      args.outputs = strips[strip].size();
      // Strips can share their pointers if none is to the zeros.
      const size_t span = args.outputs * phases_;
      args.strips = 1;
      if (interior_.contains(pixel.x) && args.outputs == strip_.max_outputs) {
        const size_t clear = (interior_.end - pixel.x + phases_ - 1) / span;
        args.strips = std::clamp<size_t>(clear, 1, strips.end_of_equals(strip) - strip);
      }
      args.strip_stride = span * geometry_.w.stride * geometry_.input.pixel;
      DepthwiseRow* end = rows;
      for (size_t kz = 0; kz < geometry_.z.kernel; ++kz)
        end = list_rows(buffers.inputs[kInput], pixel, kz, args.outputs, end);
      args.row_count = end - rows;
      args.out = geometry_.output.at(buffers.outputs[kOutput], pixel.n, pixel.y, pixel.x);
      if (const void* addend = residual(buffers))
        args.residual = geometry_.residual.at(addend, pixel.n, pixel.y, pixel.x);
      strip_.run(args);
    }
  }

  const DepthwiseKernel& strip_;
  Range interior_;
  bool prefetches_;
  size_t phases_;
  size_t column_step_;  // pixels from one of the kernel's columns to the next
  ScratchArray<DepthwiseRow> rows_;
};

}  // namespace

const DepthwiseKernel* wide_strip_kernel(const ConvRequest& request,
                                         const DepthwiseWeights& weights) {
  const tw_window& window = request.filter.window;
  if (request.type != Type::f32 && request.filter.groups < weights.lanes) return nullptr;
  return find_strip_kernel(request.type, weights, window.kernel[1],
                           window.stride[1] * dilation_phases(window) / window.dilation[1]);
}

std::unique_ptr<Plan> plan_strips(const ConvRequest& request, const DepthwiseWeights& weights) {
  const DepthwiseKernel* wide = wide_strip_kernel(request, weights);
  return std::make_unique<StripPlan>(
      request, weights, wide != nullptr ? *wide : *find_strip_kernel(request.type, weights, 1, 1));
}

}  // namespace tw
