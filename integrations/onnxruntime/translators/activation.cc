#include "integrations/onnxruntime/translators/activation.h"

namespace tw::ort {

Tensor activate(Builder& builder, const Node& node, const Tensor& x) {
  static const std::map<std::string, tw_function> functions = {
      {"Clip", TW_CLAMP}, {"HardSigmoid", TW_HARD_SIGMOID}, {"LeakyRelu", TW_LEAKY_RELU},
      {"Relu", TW_RELU},  {"Sigmoid", TW_SIGMOID},          {"Tanh", TW_TANH}};
  if (!node.has("activation")) return x;
  const auto found = functions.find(node.text("activation", ""));
  require(found != functions.end(), "the library has no such activation");
  // FusedConv lists the parameters, and FusedGemm names them.
  Floats parameters = node.attribute(
      "activation_params",
      Floats{node.attribute("activation_alpha", 0.0F), node.attribute("activation_beta", 0.0F)});
  parameters.resize(2);
  return builder.function(found->second, {x}, parameters[0], parameters[1]);
}

}  // namespace tw::ort
