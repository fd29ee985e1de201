// Gemm and MatMul, and their quantized and fused forms.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/activation.h"
#include "integrations/onnxruntime/translators/weights.h"

namespace tw::ort {
namespace {

// Of the weights.
size_t channel_axis(const Node& node) { return node.integer("transB", 0) != 0 ? 0 : 1; }

Tensor multiply_8_bits(Builder& builder, const Node& node, const Tensor& x,
                       const QuantizedWeights& weights, const Requantization& ends) {
  const tw_layout layout = layout_of(weights.values);
  require(layout.rank == 2 && rank_of(node.input(0)) >= 2,
          "its weights are not one matrix, or its input is a vector");
  require(node.integer("transA", 0) == 0 && node.attribute("alpha", 1.0F) == 1 &&
              node.attribute("beta", 1.0F) == 1 && !node.has("activation"),
          "it transposes its input, or does more than add a bias");
  const size_t axis = channel_axis(node);
  const auto create = [&] {
    const client::Bytes transposed =
        axis == 0 ? client::Bytes(0) : client::transposed(layout, weights.values.data());
    const tw_fully_connected_desc desc = {
        .size = sizeof desc,
        .input_channels = layout.dims[1 - axis],
        .output_channels = layout.dims[axis],
        .weights = axis == 0 ? weights.values.data() : transposed.data(),
        .bias = weights.bias(),
        .clamp = ends.clamp,
        .arithmetic = weights.arithmetic(x.type, ends)};
    return client::create(tw_fully_connected_create, &desc);
  };
  return builder.apply_packed(create, x);
}

std::optional<Tensor> product_in_8_bits(Builder& builder, const Node& node) {
  return in_8_bits(builder, node, [&](const Tensor& x, const Requantization& ends) {
    require(node.input(2) == nullptr || rank_of(node.input(2)) == 1, "its bias is not a vector");
    return multiply_8_bits(builder, node, x,
                           QuantizedWeights::dequantized_for(node, channel_axis(node), ends), ends);
  });
}

Tensor qlinear_product(Builder& builder, const Node& node) {
  const Value* bias = node.op == "QGemm" ? node.input(6) : nullptr;
  require(bias == nullptr || rank_of(bias) == 1, "its bias is not a vector");
  return multiply_8_bits(builder, node, builder.stored(node.input(0)),
                         {node, 3, channel_axis(node), bias},
                         qlinear_ends(node, node.op == "QGemm" ? 7 : 6));
}

// A trial cannot tell whether a node will be computed in 8 bits, so floats must serve wherever it
// may.
bool may_take_8_bits(const Node& node) {
  return is_dequantized(node.input(0)) && is_dequantized(node.input(1)) &&
         is_constant(node.input(1)) && rank_of(node.input(1)) == 2 &&
         quantizer_after(node) != nullptr;
}

Tensor product(Builder& builder, const Node& node, const Tensor& left) {
  require(may_take_8_bits(node) || std::ranges::none_of(node.inputs, is_dequantized),
          "the host computes it on quantized values");
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  desc.transpose_input = node.integer("transA", 0) != 0;
  desc.transpose_right = node.integer("transB", 0) != 0;
  const Value* right = node.input(1);
  if (!is_constant(right))
    return builder.apply(client::create(tw_matmul_create, &desc), {left, builder.floating(right)});
  desc.right_layout = layout_of(*right);
  require(desc.right_layout.rank >= 2, "a side is a vector");
  const auto create = [&] {
    const FloatWeights source(*right);
    desc.right = source.data;
    desc.right_layout = client::dense(
        source.type, {desc.right_layout.dims, desc.right_layout.dims + desc.right_layout.rank});
    return client::create(tw_matmul_create, &desc);
  };
  return builder.apply_packed(create, left);
}

Tensor scaled(Builder& builder, const Tensor& x, float factor) {
  return factor == 1 ? x : builder.function(TW_MULTIPLY, {x, builder.number(factor)});
}

// A product of a value with a constant matrix, and any bias that is added to just that.
struct Projection {
  static std::optional<Projection> of(const Node* node, const Value* x) {
    const Value* weights = node->input(1);
    if (node->op != "MatMul" || node->input(0) != x || !weights->data ||
        weights->shape->size() != 2)
      return std::nullopt;
    const Node* next = node->outputs[0]->sole_reader();
    const Value* addend = next != nullptr && next->op == "Add"
                              ? next->input(next->input(0) == node->outputs[0] ? 1 : 0)
                              : nullptr;
    const bool is_bias =
        addend != nullptr && addend->data && *addend->shape == Integers{weights->shape->back()};
    return Projection{node, weights, is_bias ? addend : nullptr,
                      (is_bias ? next : node)->outputs[0]};
  }

  const Node* node;
  const Value *weights, *bias, *result;
};

// Attention's three projections become one product, which reads and prepares their input once. Here
// the weights are still unpacked, so that takes no second copy of them. Returns false for other
// nodes.
bool merge_projections(Builder& builder, const Value* x) {
  std::vector<Projection> all;
  for (const Node* reader : x->readers) {
    if (const std::optional<Projection> projection = Projection::of(reader, x))
      all.push_back(*projection);
  }
  if (all.size() != 3 || is_dequantized(x)) return false;
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  const size_t depth = layout_of(*all[0].weights).dims[0], element = tw_element_bytes(x->type);
  std::vector<size_t> columns;
  Floats bias;
  for (const Projection& each : all) {
    const tw_layout layout = layout_of(*each.weights);
    if (layout.dims[0] != depth || client::element_count(layout) == 0) return false;
    columns.push_back(layout.dims[1]);
    std::ranges::copy(each.bias != nullptr ? floats(*each.bias) : Floats(columns.back()),
                      std::back_inserter(bias));
  }
  const auto create = [&] {
    const client::Bytes weights(depth * bias.size() * element);
    std::byte* next = weights.data();
    for (size_t row = 0; row < depth; ++row) {
      for (size_t i = 0; i < all.size(); ++i)
        next = std::copy_n(
            static_cast<const std::byte*>(all[i].weights->data()) + row * columns[i] * element,
            columns[i] * element, next);
    }
    desc.right = weights.data(), desc.right_layout = client::dense(x->type, {depth, bias.size()});
    desc.bias = bias.data(), desc.bias_count = bias.size();
    return client::create(tw_matmul_create, &desc);
  };
  const std::vector<Tensor> parts = builder.split(builder.apply_packed(create, builder.f32(x)), -1,
                                                  columns.size(), columns.data());
  for (size_t i = 0; i < all.size(); ++i)
    builder.bind(all[i].node->outputs[0], parts[i]), builder.bind(all[i].result, parts[i]);
  return true;
}

Tensor matmul(Builder& builder, const Node& node) {
  require(rank_of(node.input(0)) >= 2 && rank_of(node.input(1)) >= 2, "a side is a vector");
  require(node.integer("transBatchA", 0) == 0 && node.integer("transBatchB", 0) == 0,
          "it transposes its batch");
  if (const std::optional<Tensor> y = product_in_8_bits(builder, node)) return *y;
  if (Projection::of(&node, node.input(0)) && merge_projections(builder, node.input(0)))
    return builder.stored(node.outputs[0]);
  const float alpha = node.attribute("alpha", 1.0F);
  const Tensor left = alpha == 1 ? builder.floating(node.input(0)) : builder.f32(node.input(0));
  return scaled(builder, product(builder, node, left), alpha);
}

Tensor gemm(Builder& builder, const Node& node) {
  if (const std::optional<Tensor> y = product_in_8_bits(builder, node)) return *y;
  Tensor y = scaled(builder, product(builder, node, builder.f32(node.input(0))),
                    node.attribute("alpha", 1.0F));
  if (const float beta = node.attribute("beta", 1.0F); node.input(2) != nullptr && beta != 0)
    y = builder.function(TW_ADD, {y, scaled(builder, builder.f32(node.input(2)), beta)});
  return activate(builder, node, y);
}

}  // namespace

Translators product_translators() {
  return {{"Gemm", gemm},
          {"MatMul", matmul},
          {"QLinearMatMul", qlinear_product},
          {"com.microsoft.FusedGemm", gemm},
          {"com.microsoft.FusedMatMul", matmul},
          {"com.microsoft.QGemm", qlinear_product}};
}

}  // namespace tw::ort
