// Softmax, and the norms that take their own moments.
#include <numeric>

#include "integrations/onnxruntime/translator.h"

namespace tw::ort {
namespace {

// Before opset 13, a softmax is over all the axes from its own on. No reshape could bring their
// lengths back after merging them, so it is spelled out.
Tensor softmax_of_last_axes(Builder& builder, const Tensor& x, size_t count, bool log) {
  std::vector<int32_t> axes(count);
  std::iota(axes.begin(), axes.end(), -static_cast<int32_t>(count));
  const auto reduce = [&](tw_reduction kind, const Tensor& input) {
    tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
    desc.kind = kind;
    desc.axes = axes.data();
    desc.axis_count = count;
    desc.keep_dims = true;
    return builder.apply(client::create(tw_reduce_create, &desc), {input});
  };
  const Tensor shifted = builder.function(TW_SUBTRACT, {x, reduce(TW_REDUCE_MAX, x)});
  const Tensor powers = builder.function(TW_EXP, {shifted}), sum = reduce(TW_REDUCE_SUM, powers);
  return log ? builder.function(TW_SUBTRACT, {shifted, builder.function(TW_LOG, {sum})})
             : builder.function(TW_DIVIDE, {powers, sum});
}

// How many axes there are from the node's own on.
size_t last_axes(const Node& node, int64_t usual_axis) {
  const int64_t axis = node.integer("axis", usual_axis);
  const int64_t rank = axis < 0 ? TW_MAX_RANK : rank_of(node.input(0));
  return rank - axis_index(axis, rank);
}

Tensor softmax(Builder& builder, const Node& node) {
  tw_softmax_desc desc = TW_SOFTMAX_DESC_INIT;
  desc.log = node.op == "LogSoftmax";
  if (node.version >= 13) {
    desc.axis = any_axis(node.integer("axis", -1));
  } else if (const size_t count = last_axes(node, 1); count > 1) {
    return softmax_of_last_axes(builder, builder.f32(node.input(0)), count, desc.log);
  }
  return builder.apply(client::create(tw_softmax_create, &desc), {builder.floating(node.input(0))});
}

// True of a constant that cannot be broadcast along any of the last `count` axes.
bool spans(const Value* value, size_t count) {
  if (!is_constant(value)) return false;
  const tw_layout layout = layout_of(*value);
  return layout.rank == count &&
         std::all_of(layout.dims, layout.dims + count, [](size_t length) { return length > 1; });
}

// The operator takes the usual scale and bias itself. Any others become nodes after it.
Tensor normalize(Builder& builder, const Node& node, const Tensor& x, const Value* scale,
                 const Value* bias, float usual_epsilon) {
  require(node.output(1) == nullptr && node.output(2) == nullptr, "it gives its moments");
  tw_layer_norm_desc desc = TW_LAYER_NORM_DESC_INIT;
  desc.axis_count = last_axes(node, -1);
  desc.epsilon = node.attribute("epsilon", usual_epsilon);
  desc.rms = node.op == "RMSNormalization" || node.op.ends_with("SimplifiedLayerNormalization");
  const Floats scales = spans(scale, desc.axis_count) ? floats(*scale) : Floats{};
  const Floats biases = !scales.empty() && spans(bias, desc.axis_count) ? floats(*bias) : Floats{};
  require(biases.empty() || biases.size() == scales.size(), "its constants differ in length");
  desc.count = scales.size();
  desc.scale = scales.empty() ? nullptr : scales.data();
  desc.bias = biases.empty() ? nullptr : biases.data();
  Tensor y = builder.apply(client::create(tw_layer_norm_create, &desc), {x});
  if (scales.empty()) y = builder.function(TW_MULTIPLY, {y, builder.f32(scale)});
  return biases.empty() ? builder.plus(y, bias) : y;
}

Tensor layer_norm(Builder& builder, const Node& node) {
  return normalize(builder, node, builder.f32(node.input(0)), node.input(1), node.input(2), 1e-5F);
}

// The simplified form has no bias after the norm, so the one before it comes an input sooner.
Tensor skip_layer_norm(Builder& builder, const Node& node) {
  const bool simplified = node.op == "SkipSimplifiedLayerNormalization";
  const Tensor biased = builder.plus(builder.f32(node.input(0)), node.input(simplified ? 3 : 4));
  const Tensor sum = builder.plus(biased, node.input(1));
  if (node.output(3) != nullptr) builder.bind(node.outputs[3], sum);
  return normalize(builder, node, sum, node.input(2), simplified ? nullptr : node.input(3), 1e-12F);
}

// Without a count of groups, there is one for each scale.
Tensor normalize_groups(Builder& builder, const Node& node, const Tensor& x,
                        std::optional<size_t> groups = std::nullopt) {
  constexpr const char* kReason = "its scale or bias is not constant";
  const Floats scale = floats(constant(node.input(1), kReason));
  const Floats bias = floats(constant(node.input(2), kReason));
  require(bias.size() == scale.size(), "its constants differ in length");
  const tw_group_norm_desc desc = {.size = sizeof desc,
                                   .channels = scale.size(),
                                   .groups = groups.value_or(scale.size()),
                                   .scale = scale.data(),
                                   .bias = bias.data(),
                                   .epsilon = node.attribute("epsilon", 1e-5F),
                                   .channels_first = true};
  return builder.apply(client::create(tw_group_norm_create, &desc), {x});
}

Tensor instance_norm(Builder& builder, const Node& node) {
  return normalize_groups(builder, node, builder.floating(node.input(0)));
}

Tensor group_norm(Builder& builder, const Node& node) {
  const int64_t groups = node.integer("num_groups", 0);
  require(groups > 0, "it has no groups");
  const Tensor x = builder.floating(node.input(0));
  if (node.version >= 21) return normalize_groups(builder, node, x, groups);
  // Earlier opsets have a scale for each group, so the groups get an axis of their own.
  const int64_t rank = rank_of(node.input(0));
  require(rank >= 2 && rank < TW_MAX_RANK, "its rank is not from 2 to 7");
  Integers apart = input_dims(rank), merged = input_dims(rank + 1);
  apart[1] = merged[2] = TW_INFERRED_DIM;
  apart.insert(apart.begin() + 1, groups);
  merged.erase(merged.begin() + 1);
  return builder.reshape(normalize_groups(builder, node, builder.reshape(x, apart)), merged);
}

}  // namespace

Translators norm_translators() {
  return {{"GroupNormalization", group_norm},
          {"InstanceNormalization", instance_norm},
          {"LayerNormalization", layer_norm},
          {"LogSoftmax", softmax},
          {"RMSNormalization", layer_norm},
          {"SimplifiedLayerNormalization", layer_norm},
          {"Softmax", softmax},
          {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
          {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm}};
}

}  // namespace tw::ort
