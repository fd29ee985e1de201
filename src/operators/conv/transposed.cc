#include "src/operators/conv/transposed.h"

#include <map>
#include <numeric>

#include "src/operators/create.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/operators/tensor.h"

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
      : stride(static_cast<int64_t>(window.stride[dimension])) {
    const auto dilation = static_cast<int64_t>(window.dilation[dimension]);
    auto padding = static_cast<int64_t>(window.padding[dimension]);
    growth = dilation * static_cast<int64_t>(window.kernel[dimension] - 1) + 1 +
             static_cast<int64_t>(output_padding) - stride;
    if (window.same_padding) {
      padding =
          (std::max<int64_t>(growth, 0) + ((window.flags & TW_LARGER_HALF_FIRST) != 0 ? 1 : 0)) / 2;
      growth = std::min<int64_t>(growth, 0);
    } else {
      growth -= padding + static_cast<int64_t>(window.padding[dimension + 2]);
    }
    phase_dilation = dilation / std::gcd(dilation, stride);

    std::map<int64_t, size_t> places;
    for (size_t tap = window.kernel[dimension]; tap-- > 0;) {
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

struct Phase {
  const AxisPhase* axes[2];
  std::shared_ptr<const Operator> convolution;
};

class TransposedPlan final : public Plan {
 public:
  TransposedPlan(const Tensors& layouts, const std::array<TransposedAxis, 2>& axes,
                 std::span<const Phase> phases, const PlanOptions& options,
                 ChannelEpilogue epilogue)
      : Plan(layouts),
        strides_{static_cast<size_t>(axes[0].stride), static_cast<size_t>(axes[1].stride)} {
    grain = {.rows = strides_[0], .columns = strides_[1]};
    size_t pixels = 0;
    for (const Phase& phase : phases) {
      PlanOptions own = options;
      own.max_weight_bytes /= phases.size();
      const size_t down_taps = phase.axes[0]->taps.size(), across_taps = phase.axes[1]->taps.size();
      if (down_taps * across_taps == 1 && own.algorithm.starts_with("winograd"))
        own.algorithm = "auto";
      // A dilated Winograd may not compute boxes.
      const bool dilated = (down_taps > 1 && axes[0].phase_dilation > 1) ||
                           (across_taps > 1 && axes[1].phase_dilation > 1);
      if (dilated && own.algorithm == "auto") own.algorithm = "direct";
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
      const Region box = {.images = region.images,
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
    size_t first_output[2];
    size_t input_offset, output_offset;
  };

  // Returns the pixels that the phase writes, which are none if it meets no input.
  size_t add(const Phase& phase, const PlanOptions& options) {
    tw_layout input = tensors.input(), output = tensors.output();
    Part part = {};
    for (size_t axis = 0; axis < 2; ++axis) {
      const AxisPhase& along = *phase.axes[axis];
      const int64_t skipped = std::max<int64_t>(-along.before, 0);
      const int64_t kept =
          static_cast<int64_t>(input.dims[axis + 1]) - skipped + std::min<int64_t>(along.after, 0);
      if (kept <= 0 || along.first_output >= output.dims[axis + 1]) return 0;
      part.first_output[axis] = along.first_output;
      part.input_offset += static_cast<size_t>(skipped) * input.strides[axis + 1];
      part.output_offset += along.first_output * output.strides[axis + 1];
      input.dims[axis + 1] = static_cast<size_t>(kept);
      output.dims[axis + 1] = divide_up(output.dims[axis + 1] - along.first_output, strides_[axis]);
      output.strides[axis + 1] *= std::min(strides_[axis], tensors.output().dims[axis + 1]);
    }
    part.plan = phase.convolution->plan({.inputs = {input}, .outputs = {output}}, options);
    const Plan& plan = *parts_.emplace_back(std::move(part)).plan;

    const auto widen = [](size_t& common, size_t own, size_t length) {
      common = std::min(std::lcm(common, own), length);
    };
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
    return plan.extents.pixels();
  }

  // The whole output gets the bias first, and the phases then overwrite their own pixels.
  void plan_bias(ChannelEpilogue epilogue) {
    bias_ = std::move(epilogue.bias);
    bias_.resize(extents.channels + kMaxLanes);
    fill_ = plan_expression(
        {.inputs = {dense_layout(TW_F32, {&extents.channels, 1})}, .outputs = tensors.outputs},
        {{.function = TW_CAST, .terms = {Term::input(0)}, .clamp = epilogue.clamp}});
    cost.slots += fill_->cost.slots;
    scratch_bytes = std::max(scratch_bytes, fill_->scratch_bytes);
  }

  size_t strides_[2];
  std::vector<Part> parts_;
  std::vector<float> bias_;
  std::unique_ptr<Plan> fill_;
};

// The convolution with the same channels, kernel and epilogue.
tw_conv2d_desc as_convolution(const tw_conv_transpose2d_desc& given) {
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.window = given.window, desc.window_flags = given.window_flags;
  desc.input_channels = given.input_channels, desc.output_channels = given.output_channels,
  desc.groups = given.groups;
  desc.weights = given.weights, desc.bias = given.bias, desc.clamp = given.clamp;
  desc.arithmetic.type = TW_TYPE_NONE;
  return desc;
}

const tw_conv_transpose2d_desc& checked(const tw_conv_transpose2d_desc& desc) {
  if (desc.weight_order != TW_OHWI && desc.weight_order != TW_IOHW)
    invalid("weight_order is %d: it must be TW_OHWI or TW_IOHW", desc.weight_order);
  if (desc.weight_type != TW_F32 && desc.weight_type != TW_F16)
    invalid("weight_type is %s: it must be f32 or f16", type_name(desc.weight_type));
  if (const size_t most = std::ranges::max(desc.output_padding); most > kMaxWindow)
    invalid("output_padding is %zu: it must be at most %zu", most, kMaxWindow);
  return desc;
}

class TransposedConvolution final : public Operator {
 public:
  explicit TransposedConvolution(const tw_conv_transpose2d_desc& desc)
      : filter_(as_convolution(checked(desc))),
        axes_{{{filter_.window, 0, desc.output_padding[0]},
               {filter_.window, 1, desc.output_padding[1]}}} {
    if (const double phases = 1.0 * axes_[0].phases.size() * axes_[1].phases.size();
        phases > kMaxPhases)
      unsupported("the kernel and the stride make %.0f phases: the limit is %zu", phases,
                  kMaxPhases);
    std::vector<float> widened;
    if (desc.weight_type == TW_F16)
      widened = widened_f16(desc.weights, desc.output_channels * filter_.depth());
    const float* weights =
        widened.empty() ? static_cast<const float*>(desc.weights) : widened.data();
    for (const AxisPhase& down : axes_[0].phases) {
      for (const AxisPhase& across : axes_[1].phases)
        add_phase({{&down, &across}, nullptr}, desc, weights);
    }
  }

  Fusion fusion() const override {
    return clamps(filter_.epilogue.clamp) ? Fusion::clamp : Fusion::all;
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    filter_.check_type(arithmetic_type(input.type, "input.type"));
    require_rank(input, "input", 4, "[N, H, W, C]");
    filter_.check_channels_of(input);
    const size_t dims[] = {input.dims[0], axes_[0].output_length(input.dims[1], "height"),
                           axes_[1].output_length(input.dims[2], "width"),
                           filter_.groups * filter_.outputs};
    return {shape_only(input.type, dims)};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const bool lacks_winograd =
        filter_.taps() == phases_.size() || axes_[0].phase_dilation * axes_[1].phase_dilation != 1;
    if (lacks_winograd && options.algorithm != "paired") require_direct(options);
    ChannelEpilogue epilogue = filter_.epilogue;
    epilogue.append(options.fused);
    return std::make_unique<TransposedPlan>(tensors, axes_, phases_, options, std::move(epilogue));
  }

 private:
  void add_phase(Phase phase, const tw_conv_transpose2d_desc& whole, const float* weights) {
    tw_conv2d_desc desc = as_convolution(whole);
    desc.window = TW_WINDOW_INIT, desc.window_flags = 0;
    for (size_t axis = 0; axis < 2; ++axis) {
      const AxisPhase& along = *phase.axes[axis];
      const auto padding = [](int64_t amount) {
        return static_cast<size_t>(std::clamp<int64_t>(amount, 0, kMaxBytes));
      };
      desc.window.kernel[axis] = along.taps.size();
      desc.window.dilation[axis] =
          along.taps.size() > 1 ? static_cast<size_t>(axes_[axis].phase_dilation) : 1;
      desc.window.padding[axis] = padding(along.before),
      desc.window.padding[axis + 2] = padding(along.after);
    }

    const size_t inputs = filter_.inputs, outputs = filter_.outputs, taps = filter_.taps();
    const bool ohwi = whole.weight_order == TW_OHWI;
    const size_t input_stride = ohwi ? 1 : outputs * taps,
                 output_stride = ohwi ? taps * inputs : taps, tap_stride = ohwi ? inputs : 1;
    std::vector<float> own(whole.output_channels * phase.axes[0]->taps.size() *
                           phase.axes[1]->taps.size() * inputs);
    float* next = own.data();
    for (size_t output = 0; output < whole.output_channels; ++output) {
      const float* channel =
          weights + output / outputs * outputs * taps * inputs + output % outputs * output_stride;
      for (const size_t y : phase.axes[0]->taps) {
        for (const size_t x : phase.axes[1]->taps) {
          for (size_t i = 0; i < inputs; ++i)
            *next++ = channel[(y * filter_.window.kernel[1] + x) * tap_stride + i * input_stride];
        }
      }
    }
    desc.weights = own.data();
    phase.convolution = create(desc);
    phases_.push_back(std::move(phase));
  }

  Filter filter_;
  std::array<TransposedAxis, 2> axes_;
  std::vector<Phase> phases_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_conv_transpose2d_desc& desc) {
  return std::make_shared<TransposedConvolution>(desc);
}

std::shared_ptr<const Operator> fold_upsampling(const Filter& filter, const PackedWeights& weights,
                                                std::array<size_t, 2> factors) {
  tw_conv_transpose2d_desc desc = TW_CONV_TRANSPOSE2D_DESC_INIT;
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
