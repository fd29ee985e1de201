// Conv, QLinearConv, FusedConv, ConvInteger and ConvTranspose.

#include <variant>

#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/activation.h"
#include "integrations/onnxruntime/translators/dynamic.h"
#include "integrations/onnxruntime/translators/images.h"
#include "integrations/onnxruntime/translators/quantization.h"
#include "integrations/onnxruntime/translators/weights.h"

namespace tw::ort {
namespace {

client::Operator create_operator(const tw_conv2d_desc& desc) {
  return client::create(tw_conv2d_create, &desc);
}
client::Operator create_operator(const tw_conv3d_desc& desc) {
  return client::create(tw_conv3d_create, &desc);
}

// Fills in what both kinds of convolution have. The groups divide the weights' first axis.
template <class Desc>
void describe_window(const Node& node, const tw_layout& weights, Desc& desc) {
  const Integers kernel(weights.dims + std::min<size_t>(weights.rank, 2),
                        weights.dims + weights.rank);
  const int64_t groups = node.integer("group", 1);
  read_window(node, kernel, desc.window);
  desc.window_flags = padding_flags(node);
  require(client::element_count(weights) != 0 && groups > 0 && weights.dims[0] % groups == 0,
          "its weights are empty, or do not fit its groups");
  require(node.attribute("kernel_shape", kernel) == kernel,
          "kernel_shape is not that of its weights");
  desc.groups = groups;
}

// A convolution of images or of volumes, with all but its weights, bias and arithmetic.
class Convolution {
 public:
  Convolution(const Node& node, const tw_layout& weights) {
    if (weights.rank == 5) desc_ = tw_conv3d_desc TW_CONV3D_DESC_INIT;
    std::visit(
        [&](auto& desc) {
          describe_window(node, weights, desc);
          desc.input_channels = weights.dims[1] * desc.groups;
          desc.output_channels = weights.dims[0];
          desc.weight_order = TW_OIHW;
        },
        desc_);
  }

  client::Operator create(const void* weights, const void* bias, const tw_arithmetic& arithmetic,
                          tw_clamp clamp = TW_CLAMP_INIT) const {
    return std::visit(
        [&](auto desc) {
          desc.weights = weights, desc.bias = bias, desc.arithmetic = arithmetic,
          desc.clamp = clamp;
          return create_operator(desc);
        },
        desc_);
  }

 private:
  std::variant<tw_conv2d_desc, tw_conv3d_desc> desc_ = tw_conv2d_desc TW_CONV2D_DESC_INIT;
};

Tensor convolve_8_bits(Builder& builder, const Node& node, const Tensor& x,
                       const QuantizedWeights& weights, const Requantization& ends) {
  const tw_layout layout = layout_of(weights.values);
  const Convolution convolution(node, layout);
  const auto create = [&] {
    return convolution.create(weights.values.data(), weights.bias(),
                              weights.arithmetic(x.type, ends), ends.clamp);
  };
  return from_nhwc(builder, builder.apply_packed(create, to_nhwc(builder, x, layout.rank)),
                   layout.rank);
}

Tensor convolve_floats(Builder& builder, const Node& node, const Tensor& x) {
  const Value& weights = constant(node.input(1), kVariableWeights);
  const tw_layout layout = layout_of(weights);
  const Convolution convolution(node, layout);
  const Floats bias = bias_of(node.input(2), layout.dims[0]);
  const auto create = [&] {
    const FloatWeights source(weights);
    tw_arithmetic arithmetic = TW_ARITHMETIC_INIT;
    arithmetic.type = x.type, arithmetic.weight_type = source.type;
    return convolution.create(source.data, node.input(2) != nullptr ? bias.data() : nullptr,
                              arithmetic);
  };
  return from_nhwc(builder, builder.apply_packed(create, to_nhwc(builder, x, layout.rank)),
                   layout.rank);
}

Tensor conv(Builder& builder, const Node& node) {
  const auto quantized = [&](const Tensor& x, const Requantization& ends) {
    return convolve_8_bits(builder, node, x, QuantizedWeights::dequantized_for(node, 0, ends),
                           ends);
  };
  if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;
  return convolve_floats(builder, node, builder.floating(node.input(0)));
}

Tensor fused_conv(Builder& builder, const Node& node) {
  const Tensor y = convolve_floats(builder, node, builder.f32(node.input(0)));
  return activate(builder, node, builder.plus(y, node.input(3)));
}

Tensor qlinear_conv(Builder& builder, const Node& node) {
  return convolve_8_bits(builder, node, builder.stored(node.input(0)), {node, 3, 0, node.input(8)},
                         qlinear_ends(node, 6));
}

template <class Desc>
Tensor convolve_transposed(Builder& builder, const Node& node, Desc desc,
                           tw_status (*constructor)(const Desc*, tw_operator**)) {
  const Value& weights = *node.input(1);
  const tw_layout layout = layout_of(weights);

  describe_window(node, layout, desc);
  const size_t axes = layout.rank - 2;
  const Integers extra = node.attribute("output_padding", Integers(axes));
  require(extra.size() == axes, "its attributes differ in rank");
  for (size_t i = 0, axis = std::size(desc.output_padding) - axes; i < axes; ++i, ++axis) {
    desc.output_padding[axis] = extra[i];
    require(
        desc.output_padding[axis] < std::max(desc.window.stride[axis], desc.window.dilation[axis]),
        "its output_padding is out of range");
  }
  desc.input_channels = layout.dims[0];
  desc.output_channels = layout.dims[1] * desc.groups;
  desc.weight_order = TW_IOHW;
  const auto convolve = [&](const Tensor& x, const auto& create) {
    return from_nhwc(builder, builder.apply_packed(create, to_nhwc(builder, x, layout.rank)),
                     layout.rank);
  };
  const auto quantized = [&](const Tensor& x, const Requantization& ends) {
    require(desc.groups == 1, "its groups share their scales");
    const QuantizedWeights source = QuantizedWeights::dequantized_for(node, 1, ends);
    Desc own = desc;
    own.weights = source.values.data(), own.bias = source.bias();
    own.arithmetic = source.arithmetic(x.type, ends), own.clamp = ends.clamp;
    return convolve(x, [&] { return client::create(constructor, &own); });
  };
  if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;

  const Floats bias = bias_of(node.input(2), desc.output_channels);
  const auto create = [&] {
    const FloatWeights source(weights);
    desc.weights = source.data;
    desc.arithmetic.type = TW_TYPE_NONE, desc.arithmetic.weight_type = source.type;
    desc.bias = node.input(2) != nullptr ? bias.data() : nullptr;
    return client::create(constructor, &desc);
  };
  return convolve(builder.floating(node.input(0)), create);
}

Tensor conv_transpose(Builder& builder, const Node& node) {
  require(!node.has("output_shape"),
          "with output_shape, its padding depends on its input's lengths");
  return layout_of(constant(node.input(1), kVariableWeights)).rank == 5
             ? convolve_transposed(builder, node,
                                   tw_conv_transpose3d_desc TW_CONV_TRANSPOSE3D_DESC_INIT,
                                   tw_conv_transpose3d_create)
             : convolve_transposed(builder, node,
                                   tw_conv_transpose2d_desc TW_CONV_TRANSPOSE2D_DESC_INIT,
                                   tw_conv_transpose2d_create);
}

}  // namespace

Tensor dynamic_convolution(Builder& builder, const DynamicLayer& layer) {
  const Value& weights = constant(layer.product->input(1), kVariableWeights);
  const tw_layout layout = layout_of(weights);
  require(layout.rank < 5, "it is on volumes");
  const Convolution convolution(*layer.product, layout);
  const DynamicArithmetic arithmetic(layer, layout.dims[0]);
  const auto create = [&] { return convolution.create(weights.data(), nullptr, arithmetic.get()); };
  return from_nhwc(
      builder,
      builder.apply_packed(create, to_nhwc(builder, builder.f32(layer.input), layout.rank)),
      layout.rank);
}

Translators convolution_translators() {
  return {{"Conv", conv},
          {"ConvTranspose", conv_transpose},
          {"QLinearConv", qlinear_conv},
          {"com.microsoft.FusedConv", fused_conv}};
}

}  // namespace tw::ort
