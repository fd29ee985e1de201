#include "src/operators/conv/depthwise.h"

#include <algorithm>
#include <numeric>

#include "src/dispatch/machine.h"

namespace tw {
namespace {

size_t lane_count() { return find_kernel<DepthwiseKernel>()->lanes; }

bool permutes(const Filter& filter) { return filter.inputs != 1 || filter.outputs != 1; }

// The first input channel of each lane's group.
std::vector<LaneSources> lane_sources(const Filter& filter, size_t lanes) {
  const size_t channels = filter.groups * filter.outputs;
  const auto source = [&](size_t channel) {
    return std::min(channel, channels - 1) / filter.outputs * filter.inputs;
  };
  std::vector<LaneSources> result;
  for (size_t c = 0; permutes(filter) && c < channels; c += lanes) {
    LaneSources& vector = result.emplace_back(source(c), source(c + lanes - 1) - source(c) + 1);
    for (size_t i = 0; i < lanes; ++i)
      vector.lanes[i] = static_cast<int32_t>(source(c + i) - source(c));
  }
  return result;
}

// A dilated row of outputs is this many interleaved rows, each undilated.
size_t lattices(const tw_window& window) {
  return window.dilation[1] / std::gcd(window.dilation[1], window.stride[1]);
}

const DepthwiseKernel& choose_kernel(const Filter& filter) {
  const tw_window& window = filter.window;
  const auto with = [&](size_t taps, size_t stride) {
    return find_kernel<DepthwiseKernel>([&, lanes = lane_count()](const DepthwiseKernel& k) {
      return k.taps == taps && k.stride == stride && k.permutes == permutes(filter) &&
             k.lanes == lanes;
    });
  };
  const auto* sliding =
      with(window.kernel[1], window.stride[1] * lattices(window) / window.dilation[1]);
  return sliding != nullptr ? *sliding : *with(1, 1);
}

class DepthwisePlan final : public Plan {
 public:
  DepthwisePlan(const ConvRequest& request, const DepthwiseWeights& weights)
      : Plan(request.tensors),
        filter_(request.filter),
        weights_(weights),
        geometry_(request.geometry),
        lattices_(weights.kernel.taps > 1 ? lattices(filter_.window) : 1),
        column_step_(weights.kernel.taps > 1 ? geometry_.w.dilation : geometry_.w.stride),
        rows_(reserve<DepthwiseRow>(scratch_bytes, filter_.depth() / weights.kernel.taps)) {
    const size_t channels = filter_.groups * filter_.outputs;
    kernel = weights.kernel.name;
    multiply_adds = geometry_.pixels() * channels * filter_.depth();
    const double vectors = geometry_.pixels() * divide_up(channels, weights.kernel.lanes);
    threads = threads_for(vectors * (filter_.depth() + 4), request.desc.max_threads);

    // Bands are narrow enough that the input rows under a kernel stay in cache for the next output
    // row. A few long rows are cut up too, so that every thread has some.
    const size_t image_rows = geometry_.batch * geometry_.h.output;
    const size_t unit = weights.kernel.max_outputs * lattices_;
    const size_t units = divide_up(geometry_.w.output, unit);
    const double column_bytes =
        static_cast<double>(geometry_.h.extent() + 1) * geometry_.w.stride * geometry_.input.pixel;
    const size_t cached_units = std::max(1.0, machine().l2_bytes / 2 / (column_bytes * unit));
    const size_t tasks = threads == 1 ? 1 : 8 * threads;
    row_parts_ = Split(image_rows, std::min(image_rows, tasks));
    const size_t least_bands = divide_up(tasks, std::max<size_t>(image_rows, 1));
    band_width_ = unit * std::min(cached_units, divide_up(units, least_bands));
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t bands = divide_up(geometry_.w.output, band_width_);
    workers.for_each(row_parts_.parts() * bands, [&](size_t task, std::byte* scratch) {
      const Range rows = row_parts_[task / bands];
      const size_t left = task % bands * band_width_;
      const size_t right = std::min(left + band_width_, geometry_.w.output);
      for (size_t row = rows.begin; row < rows.end; ++row) {
        for (size_t x = left; x < std::min(left + lattices_, right); ++x) {
          run_row(buffers, row / geometry_.h.output, row % geometry_.h.output, {x, right}, scratch);
        }
      }
    });
  }

 private:
  // The outputs of `columns` that are on the lattice of its first.
  void run_row(const tw_buffers& buffers, size_t n, size_t y, Range columns,
               std::byte* scratch) const {
    const auto& [batch, h, w, input, output, residual] = geometry_;
    const DepthwiseKernel& strip = weights_.kernel;
    const Range kernel_rows = h.taps(y);
    DepthwiseRow* const rows = rows_.in(scratch);
    DepthwiseArgs args = {
        .outputs = 0,
        .channels = filter_.groups * filter_.outputs,
        .rows = rows,
        .row_count = 0,
        .x_stride = column_step_ * input.pixel,
        .sources = weights_.sources.data(),
        .weights = weights_.vectors.as<float>(),
        .weight_count = filter_.depth(),
        .bias = filter_.bias.data(),
        .residual = nullptr,
        .residual_stride = lattices_ * residual.pixel,
        .out = nullptr,
        .out_stride = lattices_ * output.pixel,
        .clamp = filter_.clamp,
    };
    size_t left = lattices_ == 1 ? columns.size() : divide_up(columns.size(), lattices_);
    for (size_t x = columns.begin; left != 0; left -= args.outputs, x += args.outputs * lattices_) {
      args.outputs = std::min(left, strip.max_outputs);
      const size_t reach = (args.outputs - 1) * strip.stride + strip.taps;
      DepthwiseRow* row = rows;
      for (size_t kx = 0; kx < w.kernel; kx += strip.taps) {
        const ptrdiff_t start = w.start(x) + static_cast<ptrdiff_t>(kx * w.dilation);
        const auto live = static_cast<uint32_t>(bits(inside(start, column_step_, reach, w.input)));
        for (size_t ky = kernel_rows.begin; ky < kernel_rows.end; ++ky) {
          const float* first = input.at(static_cast<const float*>(buffers.input), n,
                                        h.start(y) + ky * h.dilation, start);
          for (size_t i = 0; i < filter_.inputs; ++i) {
            *row++ = {advance(first, i * sizeof(float)), (ky * filter_.inputs + i) * w.kernel + kx,
                      live};
          }
        }
      }
      args.row_count = row - rows;
      args.out = output.at(static_cast<float*>(buffers.output), n, y, x);
      if (buffers.residual != nullptr) {
        args.residual = residual.at(static_cast<const float*>(buffers.residual), n, y, x);
      }
      strip.run(args);
    }
  }

  const Filter& filter_;
  const DepthwiseWeights& weights_;
  Geometry geometry_;
  size_t lattices_;
  size_t column_step_;  // pixels from one of the kernel's columns to the next
  Slot<DepthwiseRow> rows_;
  Split row_parts_;
  size_t band_width_ = 0;
};

}  // namespace

bool DepthwiseWeights::suit(const Filter& filter) {
  const size_t lanes = lane_count();
  if (filter.groups == 1 || (filter.inputs > 1 && 2 * filter.outputs > lanes)) return false;
  return std::ranges::all_of(lane_sources(filter, lanes),
                             [&](const LaneSources& vector) { return vector.channels <= lanes; });
}

DepthwiseWeights::DepthwiseWeights(const Filter& filter, const GivenWeights& given)
    : sources(lane_sources(filter, lane_count())), kernel(choose_kernel(filter)) {
  const size_t channels = filter.groups * filter.outputs, lanes = kernel.lanes;
  const auto [height, width] = filter.window.kernel;
  vectors =
      Storage(round_up(channels, lanes) * filter.depth() * sizeof(float), "the packed weights");
  float* next = vectors.as<float>();
  for (size_t first = 0; first < channels; first += lanes) {
    for (size_t ky = 0; ky < height; ++ky) {
      for (size_t input = 0; input < filter.inputs; ++input) {
        for (size_t kx = 0; kx < width; ++kx) {
          for (size_t c = first; c < first + lanes; ++c) {
            *next++ = c < channels ? *given.at(c, ky * width + kx, input) : 0;
          }
        }
      }
    }
  }
}

std::unique_ptr<Plan> plan_depthwise(const ConvRequest& request, const DepthwiseWeights& weights) {
  return std::make_unique<DepthwisePlan>(request, weights);
}

}  // namespace tw
