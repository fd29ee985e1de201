// Pooling and reductions.
#include "integrations/litert/translator.h"

namespace tw::litert {
namespace {

void read_quantization(const Model& model, const Node& node, auto& desc) {
  const tw_type type = model.type(node.input(0));
  require(model.type(node.outputs[0]) == type, "its input and output differ in type");
  if (!is_8_bit(type)) return;
  desc.input_quantization = model.quantization(node.input(0));
  desc.output_quantization = model.quantization(node.outputs[0]);
}

template <class Desc>
Translate pool(Desc usual, tw_status (*constructor)(const Desc*, tw_operator**)) {
  return [=](Builder& builder, const Node& node) {
    // The library applies its limits only when it plans, which is too late to leave a node.
    constexpr int64_t kMaxSide = 16384, kMaxArea = 65536;
    const auto& options = node.options<PoolOptions>();
    require(std::max(options.height, options.width) <= kMaxSide &&
                int64_t{options.height} * options.width <= kMaxArea,
            "its window is out of range");
    Desc desc = usual;
    desc.pooling.window = window_of(options), desc.pooling.clamp = clamp_of(options.activation);
    desc.pooling.window.kernel[0] = options.height, desc.pooling.window.kernel[1] = options.width;
    read_quantization(builder.model, node, desc.pooling);
    builder.give(
        builder.apply(client::create(constructor, &desc), {builder.stored(node.input(0))}));
  };
}

Translate reduction(tw_reduction kind) {
  return [=](Builder& builder, const Node& node) {
    const std::vector<int32_t> axes = builder.model.integers(node.input(1));
    tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
    desc.kind = kind, desc.axes = axes.data(), desc.axis_count = axes.size();
    desc.keep_dims = node.options<bool>();
    read_quantization(builder.model, node, desc);
    builder.give(
        builder.apply(client::create(tw_reduce_create, &desc), {builder.stored(node.input(0))}));
  };
}

}  // namespace

Translators reduction_translators() {
  return {{1, "AVERAGE_POOL_2D", 3,
           pool(tw_average_pool2d_desc TW_AVERAGE_POOL2D_DESC_INIT, tw_average_pool2d_create)},
          {17, "MAX_POOL_2D", 3,
           pool(tw_max_pool2d_desc TW_MAX_POOL2D_DESC_INIT, tw_max_pool2d_create)},
          {40, "MEAN", 3, reduction(TW_REDUCE_MEAN)},
          {82, "REDUCE_MAX", 3, reduction(TW_REDUCE_MAX)},
          {89, "REDUCE_MIN", 3, reduction(TW_REDUCE_MIN)},
          {74, "SUM", 2, reduction(TW_REDUCE_SUM)}};
}

}  // namespace tw::litert
