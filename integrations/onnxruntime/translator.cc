#include "integrations/onnxruntime/translator.h"

namespace tw::ort {
namespace {

constexpr int kLatestOpset = 28;

const Translator& translator_for(const Node& node) {
  static const Translators table = [] {
    Translators all;
    for (const auto family :
         {attention_translators, convolution_translators, dynamic_translators,
          elementwise_translators, movement_translators, norm_translators, product_translators,
          quantization_translators, reduction_translators, resizing_translators})
      all.merge(family());
    return all;
  }();
  const auto found = table.find(!node.domain.empty()               ? node.domain + "." + node.op
                                : node.role == Role::dynamic_layer ? kDynamicLayer
                                                                   : node.op);
  require(found != table.end(), "the library has no such operator");
  return found->second;
}

}  // namespace

void translate(Builder& builder, const Node& node) {
  const Translator translator = node.leaves_no_tensor() ? nullptr : translator_for(node);
  require(node.version <= kLatestOpset, "its version is later than the provider knows");
  require(node.input(0) != nullptr && node.outputs[0] != nullptr,
          "an input or an output is missing");
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const Value* value : *values)
      require(value == nullptr || !value->shape || rank_of(value) <= TW_MAX_RANK,
              "its rank is over 8");
  }
  // A constant is read where it is used, and an earlier node may have computed this one too.
  if (is_constant(node.outputs[0]) || builder.is_bound(node.outputs[0])) return;
  builder.begin(node);
  if (node.role == Role::lengths)
    builder.bind_lengths(node.outputs[0], translate_lengths(builder, node));
  if (translator) builder.bind(node.outputs[0], translator(builder, node));
}

}  // namespace tw::ort
