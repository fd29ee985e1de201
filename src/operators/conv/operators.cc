// The convolution and fully connected operators: their shapes, and which weights each kind keeps.
#include <algorithm>

#include "src/operators/conv/select.h"
#include "src/operators/conv/transposed.h"
#include "src/operators/create.h"
#include "src/operators/depthwise/depthwise.h"
#include "src/operators/filter/direct.h"
#include "src/operators/gemm/constant_matrix.h"
#include "src/operators/quantized/dynamic.h"
#include "src/operators/tensor.h"
#include "src/operators/volumes.h"

namespace tw {
namespace {

// Fully connected takes the rows of any tensor as pixels. A kernel that lies along the depth of a
// volume alone has that axis for its height, where Winograd can use it.
enum class Shape : uint8_t { rows, spatial, along_depth };

// Whether each output reads the input in its own place, whatever the length.
bool is_single(const Axis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.padding + axis.end_padding == 0;
}

class FilterOperator : public Operator {
 public:
  FilterOperator(Filter filter, Shape shape) : filter_(std::move(filter)), shape_(shape) {}

  bool takes_residual() const override {
    return !is_quantized(filter_.weight_type) || filter_.is_dynamic();
  }
  Fusion fusion() const override {
    return clamps(filter_.epilogue.clamp) ? Fusion::clamp : Fusion::all;
  }
  bool reads(const tw_layout& input) const override {
    return is_row_major(input) && has_even_images(input);
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    if (filter_.type) require_type(input, "input", api_type(*filter_.type));
    filter_.check_type(arithmetic_type(input.type, "input.type"));
    tw_layout output = shape_only(input.type, dims_of(input));
    if (shape_ != Shape::rows) {
      Window window = filter_.window;
      if (shape_ == Shape::along_depth) window.z = window.along(0), window.set(0, {});
      require_spatial_rank(input, window.axes);
      for (size_t axis = 0; axis < window.axes; ++axis) {
        size_t& length = output.dims[dimension_of(axis, input)];
        length = slide(window, axis, length).output;
      }
    }
    filter_.check_channels_of(input);
    output.dims[input.rank - 1] = filter_.groups * filter_.outputs;
    return {output};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const final {
    const auto plan_images = [&](const Tensors& images) {
      return plan_request(request(images, options));
    };
    const bool even =
        std::ranges::all_of(tensors.inputs, has_even_images) && has_even_images(tensors.output());
    if (filter_.window.axes == 3 &&
        (shape_ == Shape::along_depth || !is_single(filter_.window.z) || !even))
      return plan_volumes(tensors, shape_ == Shape::along_depth ? SlicesAs::rows : SlicesAs::images,
                          plan_images);
    if (!even) unsupported("strides: the leading dimensions of each tensor must be evenly spaced");
    return plan_images(tensors);
  }

 protected:
  virtual std::unique_ptr<Plan> plan_request(const ConvRequest& request) const = 0;

  ConvRequest request(const Tensors& tensors, const PlanOptions& options) const {
    const Extents input = Extents::of(tensors.input());
    const Window& window = filter_.window;
    const Type type = type_of(tensors.input().type);
    ConvRequest result = {
        .filter = filter_,
        .tensors = tensors,
        .options = options,
        .geometry = {tensors, slide(window, 0, input.rows), slide(window, 1, input.columns),
                     slide(window, kDepthAxis, input.images)},
        .type = type,
        .epilogue = filter_.epilogue_for(type_of(tensors.output().type))};
    if (takes_residual()) result.epilogue.append(options.fused);
    return result;
  }

  const Filter filter_;

 private:
  static bool has_even_images(const tw_layout& layout) {
    return layout.rank <= 4 || flatten(layout, 0, layout.rank - 3);
  }

  Shape shape_;
};

class DenseConvolution final : public FilterOperator {
 public:
  DenseConvolution(Filter filter, Shape shape, const GivenWeights& given)
      : FilterOperator(std::move(filter), shape), weights_(DenseWeights::create(filter_, given)) {}

  std::unique_ptr<Plan> plan_request(const ConvRequest& request) const override {
    return select_algorithm(request, *weights_);
  }

  // Folding about halves the arithmetic, but the phases have more weights than the filter has. It
  // pays where those are small beside the image.
  std::shared_ptr<const Operator> after_upsampling(std::array<size_t, 2> factors,
                                                   const tw_layout& input) const override {
    constexpr size_t kPixelsPerOutput = 16, kLargestFactor = 8;
    if (filter_.window.axes == 3 ||
        Extents::of(input).pixels() < kPixelsPerOutput * filter_.outputs ||
        std::ranges::max(factors) > kLargestFactor)
      return nullptr;
    // Sums of written weights may no longer look written, and would lose their exactness.
    const WeightStatistics& statistics = weights_->winograd.statistics();
    if (statistics.written || !statistics.tame) return nullptr;
    return folded_.get(std::to_string(factors[0]) + "x" + std::to_string(factors[1]),
                       [&] { return fold_upsampling(filter_, weights_->packed, factors); });
  }

 private:
  std::shared_ptr<const DenseWeights> weights_;
  SharedCache<Operator> folded_;
};

class DepthwiseConvolution final : public FilterOperator {
 public:
  DepthwiseConvolution(Filter filter, Shape shape, const GivenWeights& given)
      : FilterOperator(std::move(filter), shape), weights_(filter_, given) {}

  std::unique_ptr<Plan> plan_request(const ConvRequest& request) const override {
    require_direct(request.options);
    return plan_depthwise(request, weights_);
  }
  std::vector<Stage> stages(const Tensors& tensors, const PlanOptions& options) const override {
    require_direct(options);
    if (filter_.window.axes == 3) return Operator::stages(tensors, options);
    return convert_if_faster(Operator::stages(tensors, options)[0], request(tensors, options),
                             weights_);
  }

 private:
  DepthwiseWeights weights_;
};

// Fully connected, or a 1x1 convolution of every pixel. Weights of f16 stay that.
class Pointwise final : public FilterOperator {
 public:
  Pointwise(Filter filter, Shape shape, const void* weights)
      : FilterOperator(std::move(filter), shape), matrix_(pack(weights)) {}

  std::unique_ptr<Plan> plan_request(const ConvRequest& request) const override {
    Product product = as_product(request);
    matrix_.complete(product, request.options);
    return plan_product(request.tensors, request.options, std::move(product));
  }

 private:
  ConstantMatrix pack(const void* weights) const {
    const IgemmKernel& kernel =
        choose_kernel(filter_.weight_type, 1, filter_.inputs, filter_.outputs);
    const size_t element = size_of(filter_.weight_type);
    return {kernel, PanelLayout(kernel, filter_.inputs, filter_.outputs)
                        .pack(weights, element, filter_.inputs * element)};
  }

  ConstantMatrix matrix_;
};

class IntegerConvolution final : public FilterOperator {
 public:
  IntegerConvolution(Filter filter, Shape shape, CentredWeights centred)
      : FilterOperator(std::move(filter), shape), weights_(filter_, std::move(centred)) {}

  std::unique_ptr<Plan> plan_request(const ConvRequest& request) const override {
    return filter_.is_dynamic() ? plan_dynamic_product(request, weights_)
                                : select_algorithm(request, weights_);
  }

 private:
  IntegerWeights weights_;
};

std::shared_ptr<Operator> create_dynamic(const tw_conv2d_desc& desc, Filter filter, Shape shape) {
  if (filter.window.axes == 3) unsupported("volumes cannot be quantized at run time");
  CentredWeights centred(desc, filter);
  if (!DepthwiseWeights::suit(filter)) {
    centred.check_overflow(Type::f32);
    return std::make_shared<DynamicFilter>(
        std::make_shared<IntegerConvolution>(std::move(filter), shape, std::move(centred)), TW_U8);
  }
  // The depthwise kernels compute in floats anyway, so they take the real values of both sides.
  std::vector<float> weights(centred.values.begin(), centred.values.end());
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] *= filter.epilogue.scales[i / filter.depth()];
  filter.weight_type = Type::f32, filter.epilogue.scales = {};
  const GivenWeights given(weights.data(), TW_OHWI, filter);
  return std::make_shared<DynamicFilter>(
      std::make_shared<DepthwiseConvolution>(std::move(filter), shape, given), TW_F32);
}

std::shared_ptr<Operator> create_quantized(const tw_conv2d_desc& desc, Filter filter, Shape shape) {
  CentredWeights centred(desc, filter);
  centred.check_overflow(filter.likely_type());
  // The depthwise kernels compute in floats.
  if (!DepthwiseWeights::suit(filter) || !centred.suit_floats())
    return std::make_shared<IntegerConvolution>(std::move(filter), shape, std::move(centred));
  const std::vector<float> weights(centred.values.begin(), centred.values.end());
  filter.epilogue.bias = std::vector<float>(centred.bias.begin(), centred.bias.end());
  const GivenWeights given(weights.data(), TW_OHWI, filter);
  return std::make_shared<DepthwiseConvolution>(std::move(filter), shape, given);
}

std::shared_ptr<Operator> create_filter(const tw_conv2d_desc& desc, const Window& window,
                                        Shape shape) {
  Filter filter(desc, window);
  if (filter.is_dynamic()) return create_dynamic(desc, std::move(filter), shape);
  if (is_quantized(filter.weight_type)) return create_quantized(desc, std::move(filter), shape);

  if (filter.groups == 1 && is_single(window.z) && is_single(window.along(0)) &&
      is_single(window.along(1)))
    return std::make_shared<Pointwise>(std::move(filter), shape, desc.weights);

  std::vector<float> widened;
  if (filter.weight_type == Type::f16)
    widened = widened_f16(desc.weights, desc.output_channels * filter.depth());
  const GivenWeights given(widened.empty() ? desc.weights : widened.data(), desc.weight_order,
                           filter);
  if (!DepthwiseWeights::suit(filter))
    return std::make_shared<DenseConvolution>(std::move(filter), shape, given);
  // The depthwise kernels always add a bias.
  filter.epilogue.bias.resize(desc.output_channels + kMaxLanes);
  return std::make_shared<DepthwiseConvolution>(std::move(filter), shape, given);
}

}  // namespace

std::shared_ptr<Operator> create_convolution(const tw_conv2d_desc& desc, const Window& window) {
  if (window.z.kernel == 1 || !is_single(window.along(0)) || !is_single(window.along(1)))
    return create_filter(desc, window, Shape::spatial);
  Window turned = window;
  turned.set(0, window.z), turned.z = {};
  return create_filter(desc, turned, Shape::along_depth);
}

std::shared_ptr<Operator> create(const tw_conv2d_desc& desc) {
  return create_convolution(desc, Window::of(desc.window, desc.window_flags));
}

std::shared_ptr<Operator> create(const tw_conv3d_desc& desc) {
  tw_conv2d_desc conv = filter_desc(desc);
  conv.weight_order = desc.weight_order, conv.arithmetic = desc.arithmetic;
  return create_convolution(conv, Window::of(desc.window, desc.window_flags));
}

std::shared_ptr<Operator> create(const tw_fully_connected_desc& desc) {
  tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
  conv.input_channels = desc.input_channels;
  conv.output_channels = desc.output_channels;
  conv.weights = desc.weights;
  conv.bias = desc.bias;
  conv.clamp = desc.clamp;
  conv.arithmetic = desc.arithmetic;
  return create_filter(conv, Window::of(conv.window, 0), Shape::rows);
}

}  // namespace tw
