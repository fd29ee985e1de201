// Pooling and reductions.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/images.h"
#include "integrations/onnxruntime/translators/quantization.h"

namespace tw::ort {
namespace {

// The limits that tw_pooling gives. The library applies them only when it plans, which is too late
// to leave a node to the host.
constexpr size_t kMaxPadding = 8192, kMaxSide = 16384, kMaxQuantizedArea = 65536;

bool is_global(const Node& node) { return node.op.find("Global") != std::string::npos; }

// An extreme of integers needs no scale.
Tensor input_for(Builder& builder, const Node& node, bool sums) {
  return !sums && is_8_bit(node.input(0)->type) && !node.input(0)->is_bool
             ? builder.stored(node.input(0))
             : builder.floating(node.input(0));
}

// Dilated taps can step from the padding on one side of a short image to that on the other. The
// library refuses such a window, so the model must at least declare an image that is longer.
bool may_miss_image(const Node& node, const auto& window, size_t axis) {
  if (window.dilation[axis] == 1 || window.padding[axis] == 0) return false;
  const Integers shape = node.input(0)->shape.value_or(Integers{});
  const size_t from_end = std::size(window.kernel) - axis;
  return shape.size() < 2 + from_end ||
         shape[shape.size() - from_end] < static_cast<int64_t>(window.dilation[axis]);
}

// Fills in a tw_pooling or a tw_pool3d_desc, and returns the taps of its window.
size_t read_pooling(const Node& node, auto& pooling) {
  pooling.global = is_global(node);
  if (pooling.global) return 1;
  pooling.ceil_mode = node.integer("ceil_mode", 0) != 0;
  auto& window = pooling.window;
  read_window(node, node.attribute("kernel_shape", Integers{}), window);
  require(
      auto_pad(node) == "NOTSET" || (std::ranges::max(window.dilation) == 1 && !pooling.ceil_mode),
      "hosts differ on auto_pad with dilation or ceil_mode");
  const size_t axes = std::size(window.kernel);
  size_t taps = 1;
  for (size_t axis = 0; axis < axes; ++axis) {
    const size_t padding = std::max(window.padding[axis], window.padding[axis + axes]);
    taps *= window.kernel[axis];
    // The depth times the height counts as one side.
    require(padding <= kMaxPadding && (axis + 1 < axes ? taps : window.kernel[axis]) <= kMaxSide,
            "its window is out of range");
    require(padding < window.kernel[axis] && !may_miss_image(node, window, axis),
            "a window might lie wholly in the padding");
  }
  return taps;
}

bool averages(const Node& node) { return node.op.ends_with("AveragePool"); }
bool counts_padding(const Node& node) { return node.integer("count_include_pad", 0) != 0; }

tw_window_flags pooling_flags(const Node& node) {
  // The host has another kernel from opset 19 on.
  return padding_flags(node) | TW_ROUND_TOWARDS_ZERO |
         (counts_padding(node) && node.version < 19 ? TW_COUNT_OVERHANG : 0);
}

client::Operator create_pool(const Node& node, const tw_pooling& pooling) {
  if (!averages(node)) {
    tw_max_pool2d_desc desc = TW_MAX_POOL2D_DESC_INIT;
    desc.pooling = pooling, desc.window_flags = pooling_flags(node);
    return client::create(tw_max_pool2d_create, &desc);
  }
  tw_average_pool2d_desc desc = TW_AVERAGE_POOL2D_DESC_INIT;
  desc.pooling = pooling, desc.window_flags = pooling_flags(node);
  desc.count_padding = counts_padding(node);
  return client::create(tw_average_pool2d_create, &desc);
}

client::Operator create_pool(const Node& node, tw_pool3d_desc desc) {
  desc.window_flags = pooling_flags(node), desc.count_padding = counts_padding(node);
  return client::create(averages(node) ? tw_average_pool3d_create : tw_max_pool3d_create, &desc);
}

template <class Pooling>
Tensor pool_with(Builder& builder, const Node& node, size_t rank, Pooling plain) {
  const size_t taps = read_pooling(node, plain);
  const auto compute = [&](const Tensor& x, const Pooling& pooling) {
    const client::Operator op = create_pool(node, pooling);
    return from_nhwc(builder, builder.apply(op, {to_nhwc(builder, x, rank)}), rank);
  };
  const auto quantized = [&](const Tensor& x, const Requantization& ends) {
    require(taps <= kMaxQuantizedArea, "its window is out of range");
    Pooling pooling = plain;
    pooling.input_quantization = ends.input;
    pooling.output_quantization = ends.output;
    pooling.clamp = ends.clamp;
    return compute(x, pooling);
  };
  if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;
  return compute(input_for(builder, node, averages(node)), plain);
}

Tensor pool(Builder& builder, const Node& node) {
  require(node.output(1) == nullptr, "it gives indices");
  require(node.integer("channels_last", 0) == 0, "its channels are last");
  const size_t rank = is_global(node) ? rank_of(node.input(0))
                                      : node.attribute("kernel_shape", Integers{}).size() + 2;
  return rank == 5 ? pool_with(builder, node, rank, tw_pool3d_desc TW_POOL3D_DESC_INIT)
                   : pool_with(builder, node, rank, tw_pooling TW_POOLING_INIT);
}

Tensor reduce(Builder& builder, const Node& node, tw_reduction kind, const Tensor& x,
              const std::optional<Requantization>& ends = std::nullopt) {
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
  if (ends) desc.input_quantization = ends->input, desc.output_quantization = ends->output;
  return builder.apply(client::create(tw_reduce_create, &desc), {x});
}

Translator reduction(tw_reduction kind) {
  return [kind](Builder& builder, const Node& node) {
    const bool sums = kind == TW_REDUCE_SUM || kind == TW_REDUCE_MEAN;
    const auto quantized = [&](const Tensor& x, const Requantization& ends) {
      require(sums && !ends.clamps(), "it gains nothing in 8 bits, or is clamped");
      return reduce(builder, node, kind, x, ends);
    };
    if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;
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
          {"ReduceSumSquare", sum_of_squares},
          {"com.microsoft.QLinearAveragePool", pool},
          {"com.microsoft.QLinearGlobalAveragePool", pool}};
}

}  // namespace tw::ort
