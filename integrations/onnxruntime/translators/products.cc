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

Tensor matmul(Builder& builder, const Node& node) {
  require(rank_of(node.input(0)) >= 2 && rank_of(node.input(1)) >= 2, "a side is a vector");
  require(node.integer("transBatchA", 0) == 0 && node.integer("transBatchB", 0) == 0,
          "it transposes its batch");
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
