#include "integrations/onnxruntime/translators/dynamic.h"

#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/weights.h"

namespace tw::ort {
namespace {

constexpr const char* kVariable = "its weights, their quantization or its bias are not constant";

Tensor dynamic_layer(Builder& builder, const Node& node) {
  const std::optional<DynamicLayer> layer = DynamicLayer::ending_at(node);
  if (!layer) throw Refusal("no DynamicQuantizeLinear gives its input");
  return layer->product->op == "ConvInteger" ? dynamic_convolution(builder, *layer)
                                             : dynamic_product(builder, *layer);
}

}  // namespace

DynamicArithmetic::DynamicArithmetic(const DynamicLayer& layer, size_t channels)
    : weight_type_(layer.product->input(1)->type),
      scales_(floats(constant(layer.weight_scales, kVariable))),
      bias_(layer.bias != nullptr ? floats(constant(layer.bias, kVariable)) : Floats{}),
      zero_point_(weights_zero_point(layer.weight_zero_point)) {
  // A scale for each channel is broadcast against the sums, and must lie along their channels.
  const tw_layout scales = layout_of(*layer.weight_scales),
                  weights = layout_of(*layer.product->input(1));
  const size_t from_end = layer.product->op == "ConvInteger" ? weights.rank - 1 : 1;
  require(scales.rank <= weights.rank &&
              (scales_.size() == 1 || (scales_.size() == channels && scales.rank >= from_end &&
                                       scales.dims[scales.rank - from_end] == channels)),
          "its weights are not scaled by output channel");
  check_quantized(*layer.product->input(1), scales_, channels);
  require(bias_.empty() || bias_.size() == channels,
          "its bias does not have a value for each channel");
}

tw_arithmetic DynamicArithmetic::get() const {
  tw_arithmetic arithmetic = TW_ARITHMETIC_INIT;
  arithmetic.weight_type = weight_type_, arithmetic.weight_zero_point = zero_point_;
  arithmetic.weight_scales = scales_.data(), arithmetic.weight_scale_count = scales_.size();
  return arithmetic;
}

Tensor dynamic_product(Builder& builder, const DynamicLayer& layer) {
  const Value& weights = constant(layer.product->input(1), kVariable);
  const tw_layout layout = layout_of(weights);
  require(layout.rank == 2 && rank_of(layer.input) >= 2,
          "its weights are not one matrix, or its input is a vector");
  require(layer.product->outputs[0]->type != TW_F16, "it gives f16");
  const size_t depth = layout.dims[0], columns = layout.dims[1];
  const DynamicArithmetic arithmetic(layer, columns);
  const auto create = [&] {
    const client::Bytes transposed = client::transposed(layout, weights.data());
    const tw_fully_connected_desc desc = {
        sizeof desc,       depth,         columns,         transposed.data(),
        arithmetic.bias(), TW_CLAMP_INIT, arithmetic.get()};
    return client::create(tw_fully_connected_create, &desc);
  };
  return builder.apply_packed(create, builder.f32(layer.input));
}

Translators dynamic_translators() {
  return {{kDynamicLayer, dynamic_layer},
          {"com.microsoft.DynamicQuantizeMatMul", dynamic_layer},
          {"com.microsoft.MatMulIntegerToFloat", dynamic_layer}};
}

}  // namespace tw::ort
