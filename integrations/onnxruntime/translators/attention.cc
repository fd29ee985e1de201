// ONNX's Attention, and the host's fused forms. The graph itself finds attention that is spelled
// out.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/dynamic.h"

namespace tw::ort {
namespace {

constexpr int64_t kBatch = TW_INPUT_DIM(0), kSecond = TW_INPUT_DIM(1), kThird = TW_INPUT_DIM(2);

// From [batch, length, heads * size] to [batch, heads, length, size], and back. Both are views.
Tensor split_heads(Builder& builder, const Tensor& x, int64_t heads) {
  require(heads > 0, "it has no heads");
  return builder.transpose(builder.reshape(x, {kBatch, kSecond, heads, TW_INFERRED_DIM}),
                           {0, 2, 1, 3});
}
Tensor join_heads(Builder& builder, const Tensor& x) {
  return builder.reshape(builder.transpose(x, {0, 2, 1, 3}), {kBatch, kSecond, TW_INFERRED_DIM});
}

Tensor attend(Builder& builder, const Node& node, const std::vector<Tensor>& inputs, bool causal) {
  tw_attention_desc desc = TW_ATTENTION_DESC_INIT;
  desc.scale = node.attribute("scale", 0.0F);
  desc.causality = causal ? TW_CAUSAL : TW_NOT_CAUSAL;
  return builder.apply(client::create(tw_attention_create, &desc), inputs);
}

void require_none(const Node& node, size_t first_input, size_t first_output, const char* reason) {
  for (size_t i = first_input; i < node.inputs.size(); ++i)
    require(node.inputs[i] == nullptr, reason);
  for (size_t i = first_output; i < node.outputs.size(); ++i)
    require(node.outputs[i] == nullptr, reason);
}

// Negative unless the model declares it.
int64_t declared_length(const Value* value, int64_t axis) {
  return (*value->shape)[axis_index(axis, rank_of(value))];
}

Tensor attention(Builder& builder, const Node& node) {
  require_none(node, 6, 3, "it takes the keys' lengths, or gives its scores");
  for (const auto& [name, value] : node.attributes) {
    const bool is_known = std::ranges::count(
                              std::initializer_list<std::string_view>{
                                  "is_causal", "kv_num_heads", "q_num_heads",
                                  "qk_matmul_output_mode", "scale", "softmax_precision"},
                              name) != 0;
    const bool is_off = name.ends_with("window_size")
                            ? node.integer(name.c_str(), -1) < 0
                            : name == "softcap" && node.attribute("softcap", 0.0F) == 0;
    require(is_known || is_off, "it caps its scores, or has a window");
  }
  const bool joined = rank_of(node.input(0)) == 3, causal = node.integer("is_causal", 0) != 0;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < 3; ++i) {
    Tensor x = builder.f32(node.input(i));
    if (joined)
      x = split_heads(builder, x, node.integer(i == 0 ? "q_num_heads" : "kv_num_heads", 0));
    if (const Value* past = i != 0 ? node.input(3 + i) : nullptr) {
      require(!causal, "it is causal, and has a past");
      x = builder.concat({builder.f32(past), x}, 2);
    }
    if (i != 0 && node.output(i) != nullptr) builder.bind(node.outputs[i], x);
    inputs.push_back(x);
  }
  if (const Value* mask = node.input(3)) {
    const int64_t keys = node.input(4) == nullptr ? declared_length(node.input(1), -2) : -1,
                  masked = declared_length(mask, -1);
    require(keys < 0 || masked < 0 || keys == masked, "its mask is shorter than its keys");
    inputs.push_back(mask->is_bool ? builder.stored(mask) : builder.f32(mask));
  }
  const Tensor y = attend(builder, node, inputs, causal);
  return joined ? join_heads(builder, y) : y;
}

// The host's mask is the number of keys in each sequence, or else 0 for each key that is padding.
std::optional<Tensor> hosts_mask(Builder& builder, const Node& node, const Value* mask,
                                 const Value* bias) {
  if (mask == nullptr) return bias != nullptr ? std::optional(builder.f32(bias)) : std::nullopt;
  const int64_t rank = rank_of(mask);
  require(rank >= 1 && rank <= 3, "its mask has over three axes");
  const Tensor given = builder.reshape(builder.stored(mask), {kBatch, 1, rank == 3 ? kSecond : 1,
                                                              rank == 3   ? kThird
                                                              : rank == 2 ? kSecond
                                                                          : 1});
  if (rank > 1) {
    const Tensor filter = builder.number(node.attribute("mask_filter_value", -10000.0F));
    return builder.plus(builder.select(given, builder.number(0), filter), bias);
  }
  // A longer list would hold where each sequence starts, too.
  const int64_t batch = declared_length(node.input(0), 0), counts = declared_length(mask, 0);
  require(bias == nullptr && (batch < 0 || counts < 0 || counts == batch),
          "its mask is not just the sequences' lengths");
  return given;
}

// Its one projection gives the query, the key and the value side by side.
Tensor attend_to_projection(Builder& builder, const Node& node, const Tensor& projected,
                            const Value* mask, const Value* bias) {
  require(node.integer("do_rotary", 0) == 0, "it rotates its embeddings");
  const Integers given = node.attribute("qkv_hidden_sizes", Integers{});
  const std::vector<size_t> sizes(given.begin(), given.end());
  require(sizes.empty() || sizes.size() == 3, "it does not have three hidden sizes");
  std::vector<Tensor> inputs =
      builder.split(projected, -1, 3, sizes.empty() ? nullptr : sizes.data());
  for (Tensor& input : inputs) input = split_heads(builder, input, node.integer("num_heads", 0));
  if (const std::optional<Tensor> both = hosts_mask(builder, node, mask, bias))
    inputs.push_back(*both);
  return join_heads(builder, attend(builder, node, inputs, node.integer("unidirectional", 0) != 0));
}

constexpr const char* kHasPast = "it has a past or a present";

Tensor hosts_attention(Builder& builder, const Node& node) {
  require_none(node, 6, 1, kHasPast);
  require(node.input(4) == nullptr, kHasPast);
  const Value& weights = constant(node.input(1), "its weights are not constant");
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  desc.right_layout = layout_of(weights);
  require(desc.right_layout.rank == 2 && weights.data, "its weights are not one matrix of floats");
  const auto create = [&] {
    desc.right = weights.data();
    return client::create(tw_matmul_create, &desc);
  };
  const Tensor projected =
      builder.plus(builder.apply_packed(create, builder.f32(node.input(0))), node.input(2));
  return attend_to_projection(builder, node, projected, node.input(3), node.input(5));
}

Tensor quantized_attention(Builder& builder, const Node& node) {
  require_none(node, 8, 1, kHasPast);
  const std::optional<DynamicLayer> layer = DynamicLayer::ending_at(node);
  if (!layer) throw Refusal("no DynamicQuantizeLinear gives its input");
  return attend_to_projection(builder, node, dynamic_product(builder, *layer), node.input(5),
                              nullptr);
}

Tensor multi_head_attention(Builder& builder, const Node& node) {
  require_none(node, 6, 1, kHasPast);
  require(node.integer("unidirectional", 0) == 0, "it is causal");
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < 3; ++i) {
    inputs.push_back(builder.f32(node.input(i)));
    require(rank_of(node.input(i)) == 3, "its inputs are packed, or in heads");
  }
  // The bias is the query's, the key's and the value's, of which the first two are as long.
  if (const Value* bias = node.input(3)) {
    const Tensor all = builder.f32(bias);
    const int64_t width = declared_length(node.input(0), 2);
    require(width > 0, "the width of its query is not known");
    const int64_t ends[] = {0, width, 2 * width, INT64_MAX};
    for (size_t i = 0; i < 3; ++i)
      inputs[i] =
          builder.function(TW_ADD, {inputs[i], builder.slice(all, 0, ends[i], ends[i + 1], 1)});
  }
  for (Tensor& input : inputs) input = split_heads(builder, input, node.integer("num_heads", 0));
  if (const std::optional<Tensor> both = hosts_mask(builder, node, node.input(4), node.input(5)))
    inputs.push_back(*both);
  return join_heads(builder, attend(builder, node, inputs, false));
}

}  // namespace

Translators attention_translators() {
  return {{"Attention", attention},
          {"com.microsoft.Attention", hosts_attention},
          {"com.microsoft.MultiHeadAttention", multi_head_attention},
          {"com.microsoft.QAttention", quantized_attention}};
}

}  // namespace tw::ort
