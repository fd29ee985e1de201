#include "integrations/onnxruntime/roles.h"

#include "integrations/onnxruntime/operands.h"

namespace tw::ort {
namespace {

const Node* producer_if(const Value* value, std::initializer_list<std::string_view> types) {
  const Node* node = value != nullptr ? value->producer : nullptr;
  return node != nullptr && node->domain.empty() && node->is_one_of(types) ? node : nullptr;
}

// The node that gives the product its input, and these two as that input's scale and zero point.
const Node* quantizer_of(const Node& product, const Value* scale, const Value* zero_point) {
  const Node* node = producer_if(product.input(0), {"DynamicQuantizeLinear"});
  return node != nullptr && node->outputs == std::vector{product.input(0), scale, zero_point}
             ? node
             : nullptr;
}

std::optional<DynamicLayer> spelled_out(const Value* sums, const Value* scale) {
  const Node *cast = producer_if(sums, {"Cast"}), *scaling = producer_if(scale, {"Mul"});
  const Node* product =
      cast != nullptr ? producer_if(cast->input(0), {"ConvInteger", "MatMulInteger"}) : nullptr;
  for (size_t i = 0; i < 2 && product != nullptr && scaling != nullptr; ++i) {
    if (const Node* quantizer = quantizer_of(*product, scaling->input(i), product->input(2))) {
      return DynamicLayer{.input = quantizer->input(0),
                          .product = product,
                          .weight_scales = scaling->input(1 - i),
                          .weight_zero_point = product->input(3),
                          .bias = nullptr,
                          .parts = {quantizer, product, cast, scaling}};
    }
  }
  return std::nullopt;
}

bool is_short_list(const Value* value) {
  return value != nullptr && value->type == TW_S64 && value->shape && value->shape->size() <= 1;
}

bool computes_lengths(const Node& node) {
  if (!node.domain.empty() || node.outputs.size() != 1 || !is_short_list(node.outputs[0]))
    return false;
  const Value* output = node.outputs[0];
  const auto takes_lengths = [&](const Node* reader) {
    for (size_t i = 0; i < reader->inputs.size(); ++i) {
      if (reader->inputs[i] == output && !reads_lengths(*reader, i)) return false;
    }
    return reader->captures.empty();
  };
  const bool is_arithmetic =
      node.is_one_of({"Add", "Cast", "Concat", "Div", "Gather", "Identity", "Mul", "Reshape",
                      "Slice", "Squeeze", "Sub", "Unsqueeze"}) &&
      is_short_list(node.input(0));
  return (node.op == "Shape" || is_arithmetic) && !output->is_output && !output->readers.empty() &&
         std::ranges::all_of(output->readers, takes_lengths);
}

}  // namespace

std::optional<DynamicLayer> DynamicLayer::ending_at(const Node& node) {
  if (node.op == "Mul" && node.domain.empty() && node.output(0) != nullptr &&
      node.outputs[0]->type == TW_F32) {
    const std::optional<DynamicLayer> layer = spelled_out(node.input(0), node.input(1));
    return layer ? layer : spelled_out(node.input(1), node.input(0));
  }
  if (node.domain != "com.microsoft") return std::nullopt;
  if (node.op == "DynamicQuantizeMatMul")
    return DynamicLayer{node.input(0), &node, node.input(2), node.input(3), node.input(4), {}};
  if (const Node* quantizer = quantizer_of(node, node.input(2), node.input(4));
      quantizer != nullptr && node.op == "MatMulIntegerToFloat")
    return DynamicLayer{quantizer->input(0), &node,         node.input(3),
                        node.input(5),       node.input(6), {quantizer}};
  if (const Node* quantizer = quantizer_of(node, node.input(3), node.input(6));
      quantizer != nullptr && node.op == "QAttention")
    return DynamicLayer{quantizer->input(0), &node,         node.input(4),
                        node.input(7),       node.input(2), {quantizer}};
  return std::nullopt;
}

bool reads_lengths(const Node& node, size_t input) {
  return node.role == Role::lengths ? node.op != "Shape"
                                    : node.op == "Reshape" && node.domain.empty() && input == 1;
}

void assign_roles(Model& model) {
  for (size_t i = model.nodes.size(); i-- > 0;) {
    Node& node = model.nodes[i];
    if (computes_lengths(node)) node.role = Role::lengths;
    if (const std::optional<DynamicLayer> layer = DynamicLayer::ending_at(node)) {
      node.role = Role::dynamic_layer;
      for (const Node* part : layer->parts) model.nodes[part->index].role = Role::part;
    }
  }
}

}  // namespace tw::ort
