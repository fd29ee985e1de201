#include "src/operators/conv/depthwise.h"

#include <algorithm>
#include <numeric>

#include "src/dispatch/machine.h"
#include "src/operators/gemm/panels.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

size_t lane_count() { return find_kernel<DepthwiseKernel>()->lanes; }

// The channels that hold some group's first input. A group's others are read as further rows.
size_t source_channels(const Filter& filter) { return (filter.groups - 1) * filter.inputs + 1; }

// A partial vector comes first, where a whole vector's load stays inside the pixel.
std::vector<ChannelVector> channel_vectors(const Filter& filter, size_t lanes) {
  const size_t channels = filter.groups * filter.outputs;
  const size_t last_load = source_channels(filter) - std::min(source_channels(filter), lanes);
  const auto source = [&](size_t channel) { return channel / filter.outputs * filter.inputs; };
  std::vector<ChannelVector> vectors;
  for (size_t c = 0, count = (channels - 1) % lanes + 1; c < channels; c += count, count = lanes) {
    ChannelVector vector = {c, count, std::min(source(c), last_load), {}};
    for (size_t i = 0; i < count; ++i)
      vector.lanes[i] = static_cast<int32_t>(source(c + i) - vector.first_input);
    vectors.push_back(vector);
  }
  return vectors;
}

// A dilated row of outputs is this many interleaved rows, each undilated.
size_t lattices(const tw_window& window) {
  return window.dilation[1] / std::gcd(window.dilation[1], window.stride[1]);
}

// Null only if the type is not f32.
const DepthwiseKernel* choose_kernel(const Filter& filter, Type type) {
  const tw_window& window = filter.window;
  const bool permutes = filter.inputs != 1 || filter.outputs != 1;
  const auto with = [&](size_t taps, size_t stride) {
    return find_kernel<DepthwiseKernel>([&, lanes = lane_count()](const DepthwiseKernel& k) {
      return k.type == type && k.taps == taps && k.stride == stride && k.permutes == permutes &&
             k.lanes == lanes;
    });
  };
  const auto* sliding =
      with(window.kernel[1], window.stride[1] * lattices(window) / window.dilation[1]);
  return sliding != nullptr ? sliding : with(1, 1);
}

class DepthwisePlan final : public Plan {
 public:
  DepthwisePlan(const ConvRequest& request, const DepthwiseWeights& weights,
                const DepthwiseKernel& strip)
      : Plan(request.tensors),
        filter_(request.filter),
        weights_(weights),
        strip_(strip),
        geometry_(request.geometry),
        ends_(request),
        interior_(geometry_.w.interior()),
        prefetches_(geometry_.w.dilation == 1 && strip.taps == 3 &&
                    span_bytes(tensors.input) > machine().l2_bytes),
        lattices_(strip.taps > 1 ? lattices(filter_.window) : 1),
        column_step_(strip.taps > 1 ? geometry_.w.dilation : geometry_.w.stride),
        rows_(reserve<DepthwiseRow>(scratch_bytes, filter_.depth() / strip.taps)) {
    kernel = strip.name;
    multiply_adds = 1.0 * geometry_.pixels() * filter_.groups * filter_.outputs * filter_.depth();
    const double vectors = 1.0 * geometry_.pixels() * weights.vectors.size();
    use_threads(vectors * (filter_.depth() + 4), request.desc.max_threads);

    // Bands are narrow enough that the input rows under a kernel stay in cache for the next output
    // row, and that a long row has work for several threads. Output bits depend on them.
    const double column_bytes =
        1.0 * (geometry_.h.extent() + 1) * geometry_.w.stride * geometry_.input.pixel;
    const double cached_columns = machine().l2_bytes / 2 / column_bytes;
    bands_ = Split::at_most(geometry_.w.output,
                            std::max(std::min(cached_columns, 1024.0), 32.0 * lattices_));
    const size_t image_rows = geometry_.batch * geometry_.h.output;
    row_parts_ = Split(image_rows, std::min(image_rows, threads == 1 ? 1 : 4 * threads));
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    workers.for_each(row_parts_.parts() * bands_.parts(), [&](size_t task, std::byte* scratch) {
      const Range rows = row_parts_[task / bands_.parts()], band = bands_[task % bands_.parts()];
      for (size_t x = band.begin; x < std::min(band.begin + lattices_, band.end); ++x) {
        const Split strips = Split::at_most(divide_up(band.end - x, lattices_), strip_.max_outputs);
        size_t n = rows.begin / geometry_.h.output, y = rows.begin % geometry_.h.output;
        for (size_t row = rows.begin; row < rows.end; ++row) {
          run_row(buffers, {n, y, x}, strips, rows_.in(scratch));
          if (++y == geometry_.h.output) y = 0, ++n;
        }
      }
    });
  }

 private:
  // Points the kernel at the input under a strip, and returns the end of its rows.
  DepthwiseRow* list_rows(const void* input, Pixel first, size_t outputs, DepthwiseRow* row) const {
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
            geometry_.input.at(input, first.n, h.start(first.y) + ky * h.dilation, start);
        for (size_t i = 0; i < filter_.inputs; ++i, ++row) {
          row->first_weight = (ky * filter_.inputs + i) * w.kernel + kx;
          row->ahead = prefetches_ && ky + h.stride >= h.kernel && i == 0
                           ? advance(pixel, outputs * strip_.stride * step)
                           : nullptr;
#pragma GCC unroll 4
          for (size_t j = 0; j < widest_reach; ++j)
            row->columns[j] = advance(pixel, i * sizeof(float) + j * step);
          std::fill_n(row->columns, live.begin, ends_.padding.data());
          std::fill(row->columns + live.end, row->columns + widest_reach, ends_.padding.data());
        }
      }
    }
    return row;
  }

  // The outputs on one lattice of a band.
  void run_row(const tw_buffers& buffers, Pixel first, const Split& strips,
               DepthwiseRow* rows) const {
    const size_t lanes = strip_.lanes;
    DepthwiseArgs args = {};
    args.rows = rows;
    args.vectors = weights_.vectors.data();
    args.vector_count = weights_.vectors.size();
    args.input_lanes = std::min(source_channels(filter_), lanes);
    args.residual_lanes = std::min(filter_.groups * filter_.outputs, lanes);
    args.weights = weights_.packed.as<float>();
    args.weight_count = filter_.depth();
    args.residual_stride = lattices_ * geometry_.residual.pixel;
    args.out_stride = lattices_ * geometry_.output.pixel;
    args.clamp = ends_.clamp;
    args.coding = ends_.coding;
    for (size_t strip = 0; strip < strips.parts(); strip += args.strips) {
      const Pixel pixel = {first.n, first.y, first.x + strips[strip].begin * lattices_};
      args.outputs = strips[strip].size();
      // Strips can share their pointers if none is to the zeros.
      const size_t span = args.outputs * lattices_;
      args.strips = 1;
      if (interior_.contains(pixel.x) && args.outputs == strip_.max_outputs) {
        const size_t clear = (interior_.end - pixel.x + lattices_ - 1) / span;
        args.strips = std::clamp<size_t>(clear, 1, strips.end_of_equals(strip) - strip);
      }
      args.strip_stride = span * geometry_.w.stride * geometry_.input.pixel;
      args.row_count = list_rows(buffers.input, pixel, args.outputs, rows) - rows;
      args.out = geometry_.output.at(buffers.output, pixel.n, pixel.y, pixel.x);
      if (buffers.residual != nullptr) {
        args.residual = geometry_.residual.at(buffers.residual, pixel.n, pixel.y, pixel.x);
      }
      strip_.run(args);
    }
  }

  const Filter& filter_;
  const DepthwiseWeights& weights_;
  const DepthwiseKernel& strip_;
  Geometry geometry_;
  DepthwiseEnds ends_;
  Range interior_;
  bool prefetches_;
  size_t lattices_;
  size_t column_step_;  // pixels from one of the kernel's columns to the next
  Slot<DepthwiseRow> rows_;
  Split bands_, row_parts_;
};

}  // namespace

bool DepthwiseWeights::suit(const Filter& filter) {
  const size_t lanes = lane_count();
  if (filter.groups == 1 || filter.depth() > kLongestSum ||
      (filter.inputs > 1 && 2 * filter.outputs > lanes))
    return false;
  return std::ranges::all_of(channel_vectors(filter, lanes), [&](const ChannelVector& vector) {
    return static_cast<size_t>(vector.lanes[vector.outputs - 1]) < lanes;
  });
}

DepthwiseWeights::DepthwiseWeights(const Filter& filter, const GivenWeights& given)
    : lanes(lane_count()),
      vectors(channel_vectors(filter, lanes)),
      packed(vectors.size() * (filter.depth() + 1) * lanes * sizeof(float), "the packed weights") {
  const size_t width = filter.window.kernel[1], rows = filter.depth() + 1;
  float* const first = packed.as<float>();
  const GivenWeights::Target target = {first, lanes, rows, filter.inputs * width, 1, width};
  given.pack({0, vectors[0].outputs}, target);
  GivenWeights::Target rest = target;
  rest.first += rows * lanes;
  given.pack({vectors[0].outputs, filter.groups * filter.outputs}, rest);
  for (size_t i = 0; i < vectors.size(); ++i) {
    std::copy_n(&filter.bias[vectors[i].first_output], lanes,
                first + (i * rows + filter.depth()) * lanes);
  }
}

DepthwiseEnds::DepthwiseEnds(const ConvRequest& request) : clamp(request.narrowing.clamp) {
  const Narrowing& narrowing = request.narrowing;
  const int zero = is_code(narrowing.type) ? request.filter.input.zero_point : 0;
  coding = {static_cast<float>(zero), static_cast<float>(narrowing.zero_point), narrowing.scales};
  padding.assign(request.filter.groups * request.filter.inputs * size_of(narrowing.type),
                 static_cast<uint8_t>(zero));
}

std::unique_ptr<Plan> plan_depthwise(const ConvRequest& request, const DepthwiseWeights& weights) {
  if (auto plan = plan_depthwise_3x3(request, weights)) return plan;
  const Type type = request.narrowing.type;
  const DepthwiseKernel* strip = choose_kernel(request.filter, type);
  if (strip == nullptr || (type != Type::f32 && request.filter.groups < weights.lanes))
    return nullptr;
  return std::make_unique<DepthwisePlan>(request, weights, *strip);
}

}  // namespace tw
