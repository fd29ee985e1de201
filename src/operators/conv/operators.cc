// The convolution and fully connected operators: shapes, and the choice of algorithm.
#include <string_view>

#include "src/operators/conv/depthwise.h"
#include "src/operators/conv/direct.h"
#include "src/operators/create.h"
#include "src/operators/tensor.h"
#include "src/operators/winograd/fused.h"

namespace tw {
namespace {

// `shape` is the output's, but still ends in the input's channels.
Tensors filter_tensors(const Filter& filter, const tw_plan_desc& desc, tw_layout shape) {
  require_type(desc.input, "input", TW_F32);
  size_t& channels = shape.dims[shape.rank - 1];
  if (channels != filter.groups * filter.inputs) {
    invalid("input has shape %s: its last dimension must be the operator's %zu input channels",
            shape_text(desc.input).c_str(), filter.groups * filter.inputs);
  }
  channels = filter.groups * filter.outputs;
  const std::span<const size_t> dims(shape.dims, shape.rank);
  return {desc.input, resolve(desc.output, "output", TW_F32, dims),
          resolve(desc.residual, "residual", TW_F32, dims)};
}

// All pixels as one row, if each tensor's are evenly spaced. It suits filters of one tap.
std::optional<Geometry> as_one_row(const Tensors& tensors) {
  const size_t leading = tensors.input.rank - 1;
  const auto input = flatten(tensors.input, 0, leading),
             output = flatten(tensors.output, 0, leading);
  const auto residual = flatten(*tensors.residual, 0, leading);
  if (!input || !output || !residual) return std::nullopt;
  return Geometry{1,
                  {},
                  {.input = input->length, .output = input->length},
                  {.pixel = input->stride},
                  {.pixel = output->stride},
                  {.pixel = residual->stride}};
}

ConvRequest image_request(const Filter& filter, const tw_plan_desc& desc) {
  require_rank(desc.input, "input", 4, "[N, H, W, C]");
  tw_layout shape = desc.input;
  const Axis h = slide(filter.window, 0, shape.dims[1]), w = slide(filter.window, 1, shape.dims[2]);
  shape.dims[1] = h.output;
  shape.dims[2] = w.output;
  const Tensors tensors = filter_tensors(filter, desc, shape);
  const Geometry geometry = {shape.dims[0],
                             h,
                             w,
                             ImageStrides::of(tensors.input),
                             ImageStrides::of(tensors.output),
                             ImageStrides::of(*tensors.residual)};
  const bool pointwise =
      filter.taps() == 1 && h.stride * w.stride == 1 && h.output == h.input && w.output == w.input;
  return {filter, pointwise ? as_one_row(tensors).value_or(geometry) : geometry, tensors, desc};
}

class DenseConvolution final : public Operator {
 public:
  DenseConvolution(Filter filter, const GivenWeights& given)
      : filter_(std::move(filter)), packed_(filter_, given), winograd_(filter_, packed_) {}

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    const ConvRequest request = image_request(filter_, desc);
    const std::string_view name = desc.algorithm;
    if (name == "direct") return plan_direct(request, packed_);
    if (name != "auto" && name != "winograd" && !name.starts_with("winograd-")) {
      invalid(R"(algorithm is "%.40s": it must be "auto", "direct", "winograd" or "winograd-HxW")",
              desc.algorithm);
    }
    if (request.geometry.pixels() == 0) return plan_direct(request, packed_);
    const std::optional<Schedule> schedule = choose_schedule(request, winograd_);
    if (name == "auto" && (!schedule || direct_slots(request, packed_) <= schedule->slots)) {
      return plan_direct(request, packed_);
    }
    return plan_winograd(request, winograd_, *schedule);
  }

 private:
  Filter filter_;
  PackedWeights packed_;
  WinogradWeights winograd_;
};

class DepthwiseConvolution final : public Operator {
 public:
  DepthwiseConvolution(Filter filter, const GivenWeights& given)
      : filter_(std::move(filter)), weights_(filter_, given) {}

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    require_direct(desc);
    return plan_depthwise(image_request(filter_, desc), weights_);
  }

 private:
  Filter filter_;
  DepthwiseWeights weights_;
};

// A 1x1 convolution over an image of one row.
class FullyConnected final : public Operator {
 public:
  explicit FullyConnected(const tw_conv2d_desc& desc)
      : filter_(desc), packed_(filter_, GivenWeights(desc, filter_)) {}

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    require_direct(desc);
    if (desc.input.rank == 0) invalid("input has rank 0: it must end in the input channels");
    const Tensors tensors = filter_tensors(filter_, desc, desc.input);
    const std::optional<Geometry> geometry = as_one_row(tensors);
    if (!geometry)
      unsupported("strides: the leading dimensions of each tensor must be evenly spaced");
    return plan_direct({filter_, *geometry, tensors, desc}, packed_);
  }

 private:
  Filter filter_;
  PackedWeights packed_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_conv2d_desc& desc) {
  Filter filter(desc);
  const GivenWeights given(desc, filter);
  if (DepthwiseWeights::suit(filter))
    return std::make_shared<DepthwiseConvolution>(std::move(filter), given);
  return std::make_shared<DenseConvolution>(std::move(filter), given);
}

std::shared_ptr<Operator> create(const tw_fully_connected_desc& desc) {
  tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
  conv.input_channels = desc.input_channels;
  conv.output_channels = desc.output_channels;
  conv.weights = desc.weights;
  conv.bias = desc.bias;
  conv.clamp = desc.clamp;
  conv.arithmetic = desc.arithmetic;
  return std::make_shared<FullyConnected>(conv);
}

}  // namespace tw
