// Gemm and MatMul.
#include "integrations/onnxruntime/layers/match.h"

namespace tw::ort {

void match_matrix_product(Match& match) {
  const Node& node = match.node;
  const Value &left = *node.input(0), &right = *node.input(1);
  const bool gemm = node.op == "Gemm";
  need(is_float(left.type), "its type is not f32 or f16");
  need(gemm || (rank_of(left) >= 2 && rank_of(right) >= 2), "a side is a vector");
  const float alpha = node.attribute("alpha", 1.0F), beta = node.attribute("beta", 1.0F);
  need(alpha == 1 || right.data, "alpha is not 1, and the right side is not constant");
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  desc.transpose_input = node.integer("transA", 0) != 0;
  desc.transpose_right = node.integer("transB", 0) != 0;
  const int64_t columns = right.shape && right.shape->size() >= 2
                              ? right.shape->end()[desc.transpose_right ? -2 : -1]
                              : -1;
  Layer& layer = match.layer;
  // The host fuses a MatMul of f32 with the nodes around it, as in attention.
  layer.worth = gemm || left.type == TW_F16 ? Worth::gains : Worth::even;
  if (!right.data) layer.inputs.push_back(&right);
  const size_t sides = layer.inputs.size();

  std::vector<float> bias;
  if (const Value* c = beta != 0 ? node.input(2) : nullptr) {
    if (c->data && columns > 0 &&
        (c->count() == 1 ||
         (c->count() == static_cast<size_t>(columns) && c->shape->back() == columns))) {
      bias = floats(*c);
      for (float& value : bias) value *= beta;
      bias.resize(columns, bias[0]);
    } else {
      need(beta == 1 && rank_of(*c) == 2, "C is not a constant row, or a matrix with a beta of 1");
      layer.inputs.push_back(c);
    }
  } else if (columns > 0) {
    bias = match.fuse_channels("Add", columns).value_or(bias);
  }
  if (layer.inputs.size() == sides) match.fuse_residual();
  desc.clamp = match.fuse_clamp();

  layer.compile = [=, &right]() mutable -> Emit {
    std::vector<float> scaled = alpha != 1 ? floats(right) : std::vector<float>();
    for (float& value : scaled) value *= alpha;
    if (right.data) {
      desc.right = alpha != 1 ? scaled.data() : right.data();
      desc.right_layout = client::dense(alpha != 1 ? TW_F32 : right.type,
                                        Shape(right.shape->begin(), right.shape->end()));
    }
    if (!bias.empty()) desc.bias = bias.data(), desc.bias_count = bias.size();
    return [sides, op = share(tw_matmul_create, desc)](Program& program,
                                                       std::span<const View> inputs) {
      return program.apply(op, inputs[0], inputs.size() > sides ? &inputs.back() : nullptr,
                           sides == 2 ? &inputs[1] : nullptr);
    };
  };
}

}  // namespace tw::ort
