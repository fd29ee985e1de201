// Gemm and MatMul.
#include "integrations/onnxruntime/translator.h"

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

Tensor matmul(Builder& builder, const Node& node) {
  require(rank_of(node.input(0)) >= 2 && rank_of(node.input(1)) >= 2, "a side is a vector");
  return product(builder, node, builder.floating(node.input(0)));
}

Tensor gemm(Builder& builder, const Node& node) {
  const auto scaled = [&](const Tensor& x, float factor) {
    return factor == 1 ? x : builder.function(TW_MULTIPLY, {x, builder.number(factor)});
  };
  const Tensor y =
      scaled(product(builder, node, builder.f32(node.input(0))), node.attribute("alpha", 1.0F));
  const float beta = node.attribute("beta", 1.0F);
  if (node.input(2) == nullptr || beta == 0) return y;
  return builder.function(TW_ADD, {y, scaled(builder.f32(node.input(2)), beta)});
}

}  // namespace

Translators product_translators() {
  // The host fuses a MatMul of f32 with the nodes around it, as in attention.
  return {{"Gemm", {gemm, Gain::always}}, {"MatMul", {matmul, Gain::in_f16}}};
}

}  // namespace tw::ort
