#include "src/operators/conv/transposed.h"

#include <map>
#include <numeric>

#include "src/operators/create.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/operators/tensor.h"
#include "src/operators/volumes.h"

namespace tw {
namespace {

// Each phase is an operator of its own. This allows strides of 64 by 64.
constexpr size_t kMaxPhases = 4096;

// One phase along one axis. Its convolution reads the input with these paddings, of which a
// negative one crops.
struct AxisPhase {
  size_t first_output;
  std::vector<size_t> taps;  // of the whole kernel, in the order of the inputs that they meet
  int64_t before = 0, after = 0;
};

int64_t divide_down(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

// Tap k takes input i to output i * stride + k * dilation - padding.
struct TransposedAxis {
  TransposedAxis(const Window& window, size_t dimension, size_t output_padding)
      : stride(static_cast<int64_t>(window.along(dimension).stride)) {
    const Axis given = window.along(dimension);
    const auto dilation = static_cast<int64_t>(given.dilation);
    auto padding = static_cast<int64_t>(given.padding);
    growth = dilation * static_cast<int64_t>(given.kernel - 1) + 1 +
             static_cast<int64_t>(output_padding) - stride;
    if (window.same_padding) {
      padding =
          (std::max<int64_t>(growth, 0) + ((window.flags & TW_LARGER_HALF_FIRST) != 0 ? 1 : 0)) / 2;
      growth = std::min<int64_t>(growth, 0);
    } else {
      growth -= padding + static_cast<int64_t>(given.end_padding);
    }
    phase_dilation = dilation / std::gcd(dilation, stride);

    std::map<int64_t, size_t> places;
    for (size_t tap = given.kernel; tap-- > 0;) {
      const int64_t output = static_cast<int64_t>(tap) * dilation - padding;
      const int64_t shift = divide_down(output, stride), first = output - shift * stride;
      const auto [place, is_new] = places.emplace(first, phases.size());
      if (is_new)
        phases.push_back({.first_output = static_cast<size_t>(first), .taps = {}, .before = shift});
      AxisPhase& phase = phases[place->second];
      phase.taps.push_back(tap);
      phase.after = divide_down(growth - first + stride - 1, stride) - shift;
    }
  }

  size_t output_length(size_t input, const char* name) const {
    const int64_t length =
        static_cast<int64_t>(checked_product({input, static_cast<size_t>(stride)}, "the output")) +
        growth;
    if (input == 0 || length < 1)
      invalid("the output %s would be under 1, for an input of %zu", name, input);
    return static_cast<size_t>(std::min<int64_t>(length, kMaxBytes + 1));
  }

  int64_t stride, phase_dilation;
  int64_t growth;  // of the output, past stride times the input's length
  std::vector<AxisPhase> phases;
};

// The height, the width and the depth. An image has one phase along its depth, of one tap.
using Axes = std::array<TransposedAxis, 3>;
using Amounts = std::array<size_t, 3>;

struct Phase {
  size_t taps() const { return axes[0]->taps.size() * axes[1]->taps.size() * axes[2]->taps.size(); }

  const AxisPhase* axes[3];
  std::shared_ptr<const Operator> convolution;
};

tw_layout as_batch_of_one(tw_layout volume) {
  for (size_t* values : {volume.dims, volume.strides})
    std::shift_right(values, values + volume.rank + 1, 1);
  ++volume.rank, volume.dims[0] = 1, volume.strides[0] = volume.dims[1] * volume.strides[1];
  return volume;
}

// Its tensors have rank 4, so a volume's slices are its images.
class TransposedPlan final : public Plan {
 public:
  TransposedPlan(const Tensors& layouts, const Axes& axes, bool is_volume,
                 std::span<const Phase> phases, const PlanOptions& options,
                 ChannelEpilogue epilogue)
      : Plan(layouts), is_volume_(is_volume) {
    for (size_t axis = 0; axis < 3; ++axis) strides_[axis] = static_cast<size_t>(axes[axis].stride);
    grain = {.images = strides_[kDepthAxis], .rows = strides_[0], .columns = strides_[1]};
    size_t pixels = 0;
    for (const Phase& phase : phases) {
      PlanOptions own = options;
      own.max_weight_bytes /= phases.size();
      if (phase.taps() == 1 && own.algorithm.find("winograd") != std::string::npos)
        own.algorithm = "auto";
      // A dilated Winograd may not compute boxes.
      for (size_t axis = 0; axis < 3 && own.algorithm == "auto"; ++axis) {
        if (phase.axes[axis]->taps.size() > 1 && axes[axis].phase_dilation > 1)
          own.algorithm = "direct";
      }
      pixels += add(phase, own);
    }
    if (pixels != extents.pixels()) plan_bias(std::move(epilogue));
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    if (fill_)
      fill_->compute(
          {.inputs = {bias_.data()}, .outputs = {buffers.outputs[kOutput]}, .shared = nullptr},
          region, scratch);
    for (const Part& part : parts_) {
      const auto in_phase = [&](Range outputs, size_t axis) {
        const auto count_before = [&](size_t end) {
          return (end + strides_[axis] - 1 - part.first_output[axis]) / strides_[axis];
        };
        return Range{count_before(outputs.begin), count_before(outputs.end)};
      };
      const Region box = {.images = in_phase(region.images, kDepthAxis),
                          .rows = in_phase(region.rows, 0),
                          .columns = in_phase(region.columns, 1),
                          .channels = region.channels};
      if (box.pixels() == 0) continue;
      part.plan->compute({.inputs = {advance(buffers.inputs[kInput], part.input_offset)},
                          .outputs = {advance(buffers.outputs[kOutput], part.output_offset)},
                          .shared = nullptr},
                         box, scratch);
    }
  }

 private:
  struct Part {
    std::unique_ptr<Plan> plan;
    Amounts first_output;
    size_t input_offset, output_offset;
  };

  // Returns the pixels that the phase writes, which are none if it meets no input.
  size_t add(const Phase& phase, const PlanOptions& options) {
    tw_layout input = tensors.input(), output = tensors.output();
    Part part = {};
    for (size_t axis = 0; axis < 3; ++axis) {
      const AxisPhase& along = *phase.axes[axis];
      const size_t dim = dimension_of(axis, input);
      const int64_t skipped = std::max<int64_t>(-along.before, 0);
      const int64_t kept =
          static_cast<int64_t>(input.dims[dim]) - skipped + std::min<int64_t>(along.after, 0);
      if (kept <= 0 || along.first_output >= output.dims[dim]) return 0;
      part.first_output[axis] = along.first_output;
      part.input_offset += static_cast<size_t>(skipped) * input.strides[dim];
      part.output_offset += along.first_output * output.strides[dim];
      input.dims[dim] = static_cast<size_t>(kept);
      output.dims[dim] = divide_up(output.dims[dim] - along.first_output, strides_[axis]);
      output.strides[dim] *= std::min(strides_[axis], tensors.output().dims[dim]);
    }
    if (is_volume_) input = as_batch_of_one(input), output = as_batch_of_one(output);
    part.plan = phase.convolution->plan({.inputs = {input}, .outputs = {output}}, options);
    const Plan& plan = *parts_.emplace_back(std::move(part)).plan;

    const auto widen = [](size_t& common, size_t own, size_t length) {
      common = std::min(std::lcm(common, own), length);
    };
    widen(grain.images, plan.grain.images * strides_[kDepthAxis], extents.images);
    widen(grain.rows, plan.grain.rows * strides_[0], extents.rows);
    widen(grain.columns, plan.grain.columns * strides_[1], extents.columns);
    widen(grain.channels, plan.grain.channels, extents.channels);
    if (plan.cost.slots * static_cast<double>(parts_.size() - 1) >= cost.slots)
      facts.algorithm = plan.facts.algorithm, facts.kernel = plan.facts.kernel,
      cost.blocks = plan.cost.blocks;
    facts.multiply_adds += plan.facts.multiply_adds, facts.weight_bytes += plan.facts.weight_bytes;
    cost.slots += plan.cost.slots, cost.block_slots += plan.cost.block_slots,
        cost.input_slots += plan.cost.input_slots;
    scratch_bytes = std::max(scratch_bytes, plan.scratch_bytes);
    computes_tiles |= plan.computes_tiles;
    return plan.extents.pixels();
  }

  // The whole output gets the bias first, and the phases then overwrite their own pixels.
  void plan_bias(ChannelEpilogue epilogue) {
    bias_ = std::move(epilogue.bias);
    bias_.resize(extents.channels + kMaxLanes);
    const float zero = epilogue.zero_point;
    fill_ = plan_expression(
        {.inputs = {dense_layout(TW_F32, {&extents.channels, 1})}, .outputs = tensors.outputs},
        {{.function = is_quantized(type_of(tensors.output().type)) ? TW_QUANTIZE : TW_CAST,
          .terms = {Term::input(0)},
          .alpha = 1,
          .beta = zero,
          .clamp = {epilogue.clamp.min + zero, epilogue.clamp.max + zero}}});
    cost.slots += fill_->cost.slots;
    scratch_bytes = std::max(scratch_bytes, fill_->scratch_bytes);
  }

  bool is_volume_;
  Amounts strides_;
  std::vector<Part> parts_;
  std::vector<float> bias_;
  std::unique_ptr<Plan> fill_;
};

// What the descriptors for images and for volumes have in common.
struct TransposedDesc {
  explicit TransposedDesc(const auto& given)
      : filter(filter_desc(given)),
        window(Window::of(given.window, given.window_flags)),
        weight_order(given.weight_order) {
    if (weight_order != TW_OHWI && weight_order != TW_IOHW)
      invalid("weight_order is %d: it must be TW_OHWI or TW_IOHW", weight_order);

    if (const size_t most = std::ranges::max(given.output_padding); most > kMaxWindow)
      invalid("output_padding is %zu: it must be at most %zu", most, kMaxWindow);
    filter.arithmetic = given.arithmetic;
    for (size_t axis = 0; axis < window.axes; ++axis)
      output_padding[axis] = given.output_padding[(axis + window.axes - 2) % window.axes];
  }

  tw_conv2d_desc filter;  // the convolution with the same channels and epilogue
  Window window;
  Amounts output_padding = {};
  tw_weight_order weight_order;
};

class TransposedConvolution final : public Operator {
 public:
  explicit TransposedConvolution(const TransposedDesc& desc)
      : filter_(desc.filter, desc.window),
        axes_{{{desc.window, 0, desc.output_padding[0]},
               {desc.window, 1, desc.output_padding[1]},
               {desc.window, kDepthAxis, desc.output_padding[kDepthAxis]}}} {
    if (const double phases =
            1.0 * axes_[0].phases.size() * axes_[1].phases.size() * axes_[2].phases.size();
        phases > kMaxPhases)
      unsupported("the kernel and the stride make %.0f phases: the limit is %zu", phases,
                  kMaxPhases);
    if (filter_.is_dynamic())
      unsupported("a transposed convolution cannot be quantized at run time");
    if (is_quantized(filter_.weight_type) && desc.filter.bias != nullptr) {
      const auto* bias = static_cast<const int32_t*>(desc.filter.bias);
      for (size_t i = 0; i < desc.filter.output_channels; ++i)
        bias_in_steps_.push_back(static_cast<float>(bias[i]) * filter_.epilogue.scales[i]);
    }
    // A phase of one tap would keep weights of f16, and convert them for every few pixels.
    std::vector<float> widened;
    if (filter_.weight_type == Type::f16)
      widened = widened_f16(desc.filter.weights, desc.filter.output_channels * filter_.depth());
    const auto* floats =
        widened.empty() ? static_cast<const float*>(desc.filter.weights) : widened.data();
    for (const AxisPhase& deep : axes_[kDepthAxis].phases) {
      for (const AxisPhase& down : axes_[0].phases) {
        for (const AxisPhase& across : axes_[1].phases) {
          const Phase phase = {{&down, &across, &deep}, nullptr};
          is_quantized(filter_.weight_type)
              ? add_phase(phase, desc, static_cast<const uint8_t*>(desc.filter.weights))
              : add_phase(phase, desc, floats);
        }
      }
    }
  }

  Fusion fusion() const override {
    return clamps(filter_.epilogue.clamp) ? Fusion::clamp : Fusion::all;
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    filter_.check_type(arithmetic_type(input.type, "input.type"));
    require_spatial_rank(input, filter_.window.axes);
    filter_.check_channels_of(input);
    tw_layout output = shape_only(input.type, dims_of(input));
    for (size_t axis = 0; axis < filter_.window.axes; ++axis) {
      size_t& length = output.dims[dimension_of(axis, input)];
      length = axes_[axis].output_length(length, kAxisNames[axis]);
    }
    output.dims[output.rank - 1] = filter_.groups * filter_.outputs;
    return {output};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const bool lacks_winograd = filter_.taps() == phases_.size() ||
                                std::ranges::any_of(axes_, [](const TransposedAxis& axis) {
                                  return axis.phase_dilation != 1;
                                });
    if (lacks_winograd && options.algorithm != "paired" && options.algorithm != "int16")
      require_direct(options);
    ChannelEpilogue epilogue = filter_.epilogue_for(type_of(tensors.input().type));
    if (is_quantized(filter_.weight_type)) {
      epilogue.bias = bias_in_steps_;
    } else {
      epilogue.append(options.fused);
    }
    const bool is_volume = filter_.window.axes == 3;
    const auto plan_images = [&](const Tensors& images) {
      return std::make_unique<TransposedPlan>(images, axes_, is_volume, phases_, options, epilogue);
    };
    return is_volume ? plan_volumes(tensors, SlicesAs::images, plan_images) : plan_images(tensors);
  }

 private:
  template <class Weight>
  void add_phase(Phase phase, const TransposedDesc& whole, const Weight* weights) {
    Window window = {TW_WINDOW_INIT, 0, whole.window.axes};
    for (size_t axis = 0; axis < window.axes; ++axis) {
      const AxisPhase& along = *phase.axes[axis];
      const auto padding = [](int64_t amount) {
        if (amount > static_cast<int64_t>(kMaxWindow))
          unsupported("a phase has a padding of %jd: the limit is %zu", intmax_t{amount},
                      kMaxWindow);
        return static_cast<size_t>(std::max<int64_t>(amount, 0));
      };
      window.set(
          axis,
          {.kernel = along.taps.size(),
           .dilation = along.taps.size() > 1 ? static_cast<size_t>(axes_[axis].phase_dilation) : 1,
           .padding = padding(along.before),
           .end_padding = padding(along.after)});
    }

    std::vector<size_t> own_taps;
    for (const size_t z : phase.axes[kDepthAxis]->taps) {
      for (const size_t y : phase.axes[0]->taps) {
        for (const size_t x : phase.axes[1]->taps)
          own_taps.push_back((z * filter_.window.kernel[0] + y) * filter_.window.kernel[1] + x);
      }
    }
    const size_t inputs = filter_.inputs, outputs = filter_.outputs, taps = filter_.taps();
    const bool ohwi = whole.weight_order == TW_OHWI;
    const size_t input_stride = ohwi ? 1 : outputs * taps,
                 output_stride = ohwi ? taps * inputs : taps, tap_stride = ohwi ? inputs : 1;
    tw_conv2d_desc desc = whole.filter;
    if (filter_.weight_type == Type::f16) desc.arithmetic.weight_type = TW_F32;
    std::vector<Weight> own(desc.output_channels * own_taps.size() * inputs);
    Weight* next = own.data();
    for (size_t output = 0; output < desc.output_channels; ++output) {
      const Weight* channel =
          weights + output / outputs * outputs * taps * inputs + output % outputs * output_stride;
      for (const size_t tap : own_taps) {
        for (size_t i = 0; i < inputs; ++i) *next++ = channel[tap * tap_stride + i * input_stride];
      }
    }
    desc.weights = own.data();
    phase.convolution = create_convolution(desc, window);
    phases_.push_back(std::move(phase));
  }

  Filter filter_;
  Axes axes_;
  std::vector<Phase> phases_;
  std::vector<float> bias_in_steps_;  // of a quantized output
};

}  // namespace

std::shared_ptr<Operator> create(const tw_conv_transpose2d_desc& desc) {
  return std::make_shared<TransposedConvolution>(TransposedDesc(desc));
}

std::shared_ptr<Operator> create(const tw_conv_transpose3d_desc& desc) {
  return std::make_shared<TransposedConvolution>(TransposedDesc(desc));
}

std::shared_ptr<const Operator> fold_upsampling(const Filter& filter, const PackedWeights& weights,
                                                std::array<size_t, 2> factors) {
  tw_conv_transpose2d_desc desc = TW_CONV_TRANSPOSE2D_DESC_INIT;
  desc.arithmetic.type = TW_TYPE_NONE;
  const size_t* kernel = filter.window.kernel;
  for (size_t dimension = 0; dimension < 2; ++dimension) {
    if (filter.window.stride[dimension] * filter.window.dilation[dimension] != 1) return nullptr;
    const Axis axis = slide(filter.window, dimension, kernel[dimension]);
    if (std::max(axis.padding, axis.end_padding) >= axis.kernel) return nullptr;
    desc.window.kernel[dimension] = axis.kernel + factors[dimension] - 1;
    desc.window.stride[dimension] = factors[dimension];
    desc.window.padding[dimension] = axis.kernel - 1 - axis.padding;
    desc.window.padding[dimension + 2] = axis.kernel - 1 - axis.end_padding;
  }
  desc.input_channels = filter.groups * filter.inputs,
  desc.output_channels = filter.groups * filter.outputs, desc.groups = filter.groups;
  desc.bias = filter.epilogue.at(0).bias,
  desc.clamp = {filter.epilogue.clamp.min, filter.epilogue.clamp.max};

  // A tap, flipped, adds to one tap of the result for each copy of a pixel.
  const size_t width = desc.window.kernel[1], taps = desc.window.kernel[0] * width;
  std::vector<float> sums(desc.output_channels * taps * filter.inputs);
  for (size_t output = 0; output < desc.output_channels; ++output) {
    const ChannelWeights channel = weights.panels.channel(output);
    for (size_t tap = 0; tap < filter.taps(); ++tap) {
      for (size_t copy = 0; copy < factors[0] * factors[1]; ++copy) {
        const size_t y = kernel[0] - 1 - tap / kernel[1] + copy / factors[1],
                     x = kernel[1] - 1 - tap % kernel[1] + copy % factors[1];
        float* sum = &sums[(output * taps + y * width + x) * filter.inputs];
        for (size_t i = 0; i < filter.inputs; ++i) sum[i] += channel[tap * filter.inputs + i];
      }
    }
  }
  desc.weights = sums.data();
  return create(desc);
}

}  // namespace tw
