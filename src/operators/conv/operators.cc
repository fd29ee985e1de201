// The convolution and fully connected operators, and their choice of algorithm.
#include <algorithm>
#include <string_view>

#include "src/operators/conv/depthwise.h"
#include "src/operators/conv/direct.h"
#include "src/operators/conv/shapes.h"
#include "src/operators/conv/staged.h"
#include "src/operators/create.h"
#include "src/operators/gemm/product.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/winograd/fused.h"

namespace tw {
namespace {

std::string_view checked_algorithm(const tw_plan_desc& desc) {
  const std::string_view name = desc.algorithm;
  if (name != "auto" && name != "direct" && name != "winograd" && !name.starts_with("winograd-")) {
    invalid(R"(algorithm is "%.40s": it must be "auto", "direct", "winograd" or "winograd-HxW")",
            desc.algorithm);
  }
  return name;
}

class DenseConvolution final : public Operator {
 public:
  DenseConvolution(Filter filter, const GivenWeights& given)
      : filter_(std::move(filter)), packed_(filter_, given), winograd_(filter_, packed_) {}

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    return plan_in_floats(
        make_request(filter_, Shape::images, desc), [&](const ConvRequest& request) {
          const std::string_view name = checked_algorithm(request.desc);
          if (name == "direct" || request.geometry.pixels() == 0)
            return plan_direct(request, packed_);
          const std::optional<Schedule> schedule = choose_schedule(request, winograd_);
          if (name == "auto" && (!schedule || direct_slots(request, packed_) <= schedule->slots)) {
            return plan_direct(request, packed_);
          }
          return plan_winograd(request, winograd_, *schedule);
        });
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
    const auto planner = [&](const ConvRequest& request) {
      return plan_depthwise(request, weights_);
    };
    const ConvRequest request = make_request(filter_, Shape::images, desc);
    std::unique_ptr<Plan> plan = planner(request);
    return plan ? std::move(plan) : plan_in_floats(request, planner);
  }

 private:
  Filter filter_;
  DepthwiseWeights weights_;
};

// Fully connected, or a 1x1 convolution of every pixel: a matrix product. Halves stay halves.
class Pointwise final : public Operator {
 public:
  Pointwise(Filter filter, Shape shape, const void* weights)
      : filter_(std::move(filter)),
        shape_(shape),
        kernel_(choose_kernel(filter_.weight_type, 1, filter_.inputs, filter_.outputs)),
        panels_({kernel_, filter_.inputs, filter_.outputs}, 1) {
    const size_t element = size_of(filter_.weight_type);
    Mover(panels_.packing(element, filter_.inputs * element)).run(weights, panels_.panel(0, 0));
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    const ConvRequest request = make_request(filter_, shape_, desc);
    const auto& [batch, h, w, input, output, residual] = request.geometry;
    const Type type = request.narrowing.type;
    Product product = {type,
                       w.output,
                       filter_.outputs,
                       filter_.inputs,
                       {input.pixel, 0, output.pixel, residual.pixel},
                       size_of(type),
                       filter_.has_bias ? filter_.bias.data() : nullptr,
                       request.narrowing.clamp};
    product.repeat({h.output, {input.row, 0, output.row, residual.row}});
    product.repeat({batch, {input.image, 0, output.image, residual.image}});
    return plan_product(request.tensors, desc, product, {&kernel_, &panels_, filter_.weight_type});
  }

 private:
  Filter filter_;
  Shape shape_;
  const IgemmKernel& kernel_;
  Panels panels_;
};

class IntegerConvolution final : public Operator {
 public:
  IntegerConvolution(Filter filter, Shape shape, CentredWeights centred)
      : filter_(std::move(filter)), shape_(shape), weights_(filter_, std::move(centred)) {}

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    const ConvRequest request = make_request(filter_, shape_, desc);
    weights_.centred().check_overflow(request.narrowing.type);
    const std::string_view name = checked_algorithm(desc);
    if (name == "direct" || request.geometry.pixels() == 0)
      return plan_integer_direct(request, weights_);
    const char* obstacle = weights_.winograd_obstacle();
    if (name.starts_with("winograd-") && name != "winograd-4x4")
      obstacle = "codes have only the 4x4 tile";
    if (obstacle == nullptr &&
        !weights_.winograd_layout().fits(filter_.groups, desc.max_weight_bytes))
      obstacle = "its weights would pass max_weight_bytes, or the limit on sizes";
    if (name != "auto" && obstacle != nullptr)
      unsupported("algorithm is \"%.40s\": %s", desc.algorithm, obstacle);
    const bool direct =
        name == "auto" && (obstacle != nullptr || integer_direct_slots(request, weights_) <=
                                                      integer_winograd_slots(request, weights_));
    return direct ? plan_integer_direct(request, weights_)
                  : plan_integer_winograd(request, weights_);
  }

 private:
  Filter filter_;
  Shape shape_;
  IntegerWeights weights_;
};

std::shared_ptr<Operator> create_quantized(const tw_conv2d_desc& desc, Filter filter, Shape shape) {
  CentredWeights centred(desc, filter);
  centred.check_overflow(filter.likely_type());
  // Floats hold sums this small exactly, so the depthwise kernels give the integers' results.
  if (!DepthwiseWeights::suit(filter) || centred.loosest_bound > 1 << 24)
    return std::make_shared<IntegerConvolution>(std::move(filter), shape, std::move(centred));
  const std::vector<float> weights(centred.values.begin(), centred.values.end());
  std::ranges::copy(centred.bias, filter.bias.begin());
  const GivenWeights given(weights.data(), TW_OHWI, filter);
  return std::make_shared<DepthwiseConvolution>(std::move(filter), given);
}

std::shared_ptr<Operator> create_filter(const tw_conv2d_desc& desc, Shape shape) {
  Filter filter(desc);
  if (is_code(filter.weight_type)) return create_quantized(desc, std::move(filter), shape);
  const tw_window& window = filter.window;
  if (filter.taps() * filter.groups == 1 && window.stride[0] * window.stride[1] == 1 &&
      std::ranges::max(window.padding) == 0)
    return std::make_shared<Pointwise>(std::move(filter), shape, desc.weights);

  std::vector<float> widened;
  if (filter.weight_type == Type::f16) {
    const size_t count = desc.output_channels * filter.depth();
    widened.resize(count + kMaxLanes);
    Widener(Type::f16, Type::f32)({desc.weights, widened.data(), count});
  }
  const GivenWeights given(widened.empty() ? desc.weights : widened.data(), desc.weight_order,
                           filter);
  if (DepthwiseWeights::suit(filter))
    return std::make_shared<DepthwiseConvolution>(std::move(filter), given);
  return std::make_shared<DenseConvolution>(std::move(filter), given);
}

}  // namespace

std::shared_ptr<Operator> create(const tw_conv2d_desc& desc) {
  return create_filter(desc, Shape::images);
}

std::shared_ptr<Operator> create(const tw_fully_connected_desc& desc) {
  tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
  conv.input_channels = desc.input_channels;
  conv.output_channels = desc.output_channels;
  conv.weights = desc.weights;
  conv.bias = desc.bias;
  conv.clamp = desc.clamp;
  conv.arithmetic = desc.arithmetic;
  return create_filter(conv, Shape::rows);
}

}  // namespace tw
