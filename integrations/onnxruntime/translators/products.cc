// Gemm and MatMul, and the host's fused forms of them.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/activation.h"

namespace tw::ort {
namespace {

Tensor product(Builder& builder, const Node& node, const Tensor& left) {
  require(std::ranges::none_of(node.inputs, is_dequantized),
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
    desc.right = right->data();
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
  if (Projection::of(&node, node.input(0)) && merge_projections(builder, node.input(0)))
    return builder.stored(node.outputs[0]);
  const float alpha = node.attribute("alpha", 1.0F);
  const Tensor left = alpha == 1 ? builder.floating(node.input(0)) : builder.f32(node.input(0));
  return scaled(builder, product(builder, node, left), alpha);
}

Tensor gemm(Builder& builder, const Node& node) {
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
          {"com.microsoft.FusedGemm", gemm},
          {"com.microsoft.FusedMatMul", matmul}};
}

}  // namespace tw::ort
