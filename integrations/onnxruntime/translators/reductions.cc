// Pooling and reductions.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/images.h"
#include "integrations/onnxruntime/translators/quantization.h"

namespace tw::ort {
namespace {

// The limits that tw_pooling gives. The library applies them only when it plans, which is too late
// to leave a node to the host.
constexpr size_t kMaxPadding = 8192, kMaxSide = 16384, kMaxQuantizedArea = 65536;

// An extreme of integers needs no scale.
Tensor input_for(Builder& builder, const Node& node, bool sums) {
  return !sums && is_8_bit(node.input(0)->type) ? builder.stored(node.input(0))
                                                : builder.floating(node.input(0));
}

// Dilated taps can step from the padding on one side of a short image to that on the other. The
// library refuses such a window, so the model must at least declare an image that is longer.
bool may_miss_image(const Node& node, const tw_window& window, size_t axis) {
  if (window.dilation[axis] == 1 || window.padding[axis] == 0) return false;
  const Integers shape = node.input(0)->shape.value_or(Integers{});
  return shape.size() < 3 ||
         shape[shape.size() - 2 + axis] < static_cast<int64_t>(window.dilation[axis]);
}

tw_pooling pooling_of(const Node& node) {
  tw_pooling pooling = TW_POOLING_INIT;
  pooling.global = node.op.starts_with("Global");
  if (pooling.global) return pooling;
  pooling.ceil_mode = node.integer("ceil_mode", 0) != 0;
  const tw_window& window = pooling.window =
      window_of(node, node.attribute("kernel_shape", Integers{}));
  const bool dilated = window.dilation[0] != 1 || window.dilation[1] != 1;
  require(auto_pad(node) == "NOTSET" || !(dilated || pooling.ceil_mode),
          "hosts differ on auto_pad with dilation or ceil_mode");
  for (size_t axis = 0; axis < 2; ++axis) {
    const size_t padding = std::max(window.padding[axis], window.padding[axis + 2]);
    require(padding <= kMaxPadding && window.kernel[axis] <= kMaxSide,
            "its window is out of range");
    require(padding < window.kernel[axis] && !may_miss_image(node, window, axis),
            "a window might lie wholly in the padding");
  }
  return pooling;
}

client::Operator create_pool(const Node& node, const tw_pooling& pooling, bool average) {
  const tw_window_flags flags = padding_flags(node) | TW_ROUND_TOWARDS_ZERO;
  if (!average) {
    tw_max_pool2d_desc desc = TW_MAX_POOL2D_DESC_INIT;
    desc.pooling = pooling;
    desc.window_flags = flags;
    return client::create(tw_max_pool2d_create, &desc);
  }
  tw_average_pool2d_desc desc = TW_AVERAGE_POOL2D_DESC_INIT;
  desc.pooling = pooling;
  desc.count_padding = node.integer("count_include_pad", 0) != 0;
  // The host has another kernel from opset 19 on.
  desc.window_flags = flags | (desc.count_padding && node.version < 19 ? TW_COUNT_OVERHANG : 0);
  return client::create(tw_average_pool2d_create, &desc);
}

Tensor pool(Builder& builder, const Node& node) {
  require(node.output(1) == nullptr, "it gives indices");
  const bool average = node.op.ends_with("AveragePool");
  const tw_pooling plain = pooling_of(node);
  const size_t rank =
      plain.global ? rank_of(node.input(0)) : node.attribute("kernel_shape", Integers{}).size() + 2;
  const auto compute = [&](const Tensor& x, const tw_pooling& pooling) {
    const client::Operator op = create_pool(node, pooling, average);
    return from_nhwc(builder, builder.apply(op, {to_nhwc(builder, x, rank)}), rank);
  };
  const auto quantized = [&](const Tensor& x, const Requantization& ends) {
    require(plain.window.kernel[0] * plain.window.kernel[1] <= kMaxQuantizedArea,
            "its window is out of range");
    tw_pooling pooling = plain;
    pooling.input_quantization = ends.input;
    pooling.output_quantization = ends.output;
    pooling.clamp = ends.clamp;
    return compute(x, pooling);
  };
  if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;
  return compute(input_for(builder, node, average), plain);
}

Tensor reduce(Builder& builder, const Node& node, tw_reduction kind, const Tensor& x) {
  std::vector<int32_t> axes;
  for (const int64_t axis : list(node, 1, "axes"))
    axes.push_back(axis_index(axis, rank_of(node.input(0))));
  tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
  desc.kind = kind;
  desc.axes = axes.data();
  desc.axis_count =
      axes.empty() && node.integer("noop_with_empty_axes", 0) == 0 ? TW_ALL_AXES : axes.size();
  desc.keep_dims = node.integer("keepdims", 1) != 0;
  desc.flags = TW_MEAN_OF_NOTHING_IS_ZERO;
  return builder.apply(client::create(tw_reduce_create, &desc), {x});
}

Translator reduction(tw_reduction kind) {
  return [kind](Builder& builder, const Node& node) {
    const bool sums = kind == TW_REDUCE_SUM || kind == TW_REDUCE_MEAN;
    return reduce(builder, node, kind, input_for(builder, node, sums));
  };
}

Tensor sum_of_squares(Builder& builder, const Node& node) {
  const Tensor x = builder.f32(node.input(0));
  return reduce(builder, node, TW_REDUCE_SUM, builder.function(TW_MULTIPLY, {x, x}));
}

Tensor l2_norm(Builder& builder, const Node& node) {
  return builder.function(TW_SQRT, {sum_of_squares(builder, node)});
}

}  // namespace

Translators reduction_translators() {
  return {{"AveragePool", pool},
          {"GlobalAveragePool", pool},
          {"GlobalMaxPool", pool},
          {"MaxPool", pool},
          {"ReduceL2", l2_norm},
          {"ReduceMax", reduction(TW_REDUCE_MAX)},
          {"ReduceMean", reduction(TW_REDUCE_MEAN)},
          {"ReduceMin", reduction(TW_REDUCE_MIN)},
          {"ReduceSum", reduction(TW_REDUCE_SUM)},
          {"ReduceSumSquare", sum_of_squares}};
}

}  // namespace tw::ort
