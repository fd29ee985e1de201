#include "bench/profile/layer.h"

#include <utility>

namespace tw::bench {
namespace {

template <class List>
std::string join(const List& values, const char* separator) {
  std::string text;
  for (const auto value : values)
    text.append(text.empty() ? "" : separator).append(std::to_string(value));
  return text;
}

}  // namespace

size_t arity(tw_function function) {
  return function == TW_MULTIPLY_ADD || function == TW_SELECT ? 3 : function <= TW_PRELU ? 2 : 1;
}

tw_elementwise_desc usual_desc(tw_function function) {
  tw_elementwise_desc desc = TW_ELEMENTWISE_DESC_INIT;
  desc.function = function;
  if (function == TW_CLAMP) desc.beta = 6;
  if (function == TW_LEAKY_RELU) desc.alpha = 0.01F;
  if (function == TW_HARD_SIGMOID) desc.alpha = 1 / 6.0F, desc.beta = 0.5F;
  if (function == TW_QUANTIZE || function == TW_DEQUANTIZE) desc.alpha = 1;
  if (function == TW_QUANTIZE) desc.output_type = TW_S8;
  return desc;
}

std::string describe(const Layer& layer) {
  std::string text = join(layer.input, "x");
  if (layer.outputs != 0) text.append(" to ").append(std::to_string(layer.outputs));
  if (!layer.right.empty()) return text + " by " + join(layer.right, "x");
  if (layer.kind == Kind::reduce) return text + " over " + join(layer.axes, ",");
  if (layer.kind == Kind::transpose) return text + " by " + join(layer.axes, ",");
  if (layer.kind == Kind::depth_to_space || layer.kind == Kind::space_to_depth)
    return text + " block " + std::to_string(layer.blocks.block);
  if (layer.kind == Kind::fully_connected || layer.kind == Kind::pack || layer.is_glue())
    return text;
  text.append(" k").append(join(layer.window.kernel, "x"));
  for (const auto& [label, pair] :
       {std::pair(" s", layer.window.stride), {" d", layer.window.dilation}}) {
    if (pair[0] * pair[1] != 1) text.append(label).append(std::to_string(pair[0]));
    if (pair[0] != pair[1]) text.append("x").append(std::to_string(pair[1]));
  }
  return layer.groups != 1 ? text + " g" + std::to_string(layer.groups) : text;
}

}  // namespace tw::bench
