// Pooling and reductions.
#include <algorithm>

#include "integrations/onnxruntime/layers/match.h"

namespace tw::ort {
namespace {

// Plans once, to hear of a window that lies in the padding while the host can still take the node.
void try_plan(const Emit& emit, const Value& input, bool doubtful) {
  const bool known = input.shape && std::all_of(input.shape->begin() + 1, input.shape->end(),
                                                [](int64_t length) { return length >= 0; });
  need(known || !doubtful, "on an image of unknown size, a window might lie wholly in the padding");
  if (!known) return;
  Shape shape(input.shape->begin(), input.shape->end());
  shape[0] = 1;
  Program program(1);
  const View view = program.external_input(input.type, shape);
  emit(program, {&view, 1});
}

// The library refuses an image that is smaller than the window. The host rounds its count of
// strides towards zero, and so gives an empty result, or one window that is cut short.
struct Pool {
  View operator()(Program& program, std::span<const View> inputs) const {
    const tw_window& window = pooling.window;
    Shape shape = inputs[0].shape;
    tw_pooling padded = pooling;
    bool fits = true;
    for (size_t axis = 0; axis < 2 && !pooling.global && !window.same_padding; ++axis) {
      size_t& length = shape[axis + 1];
      const size_t stride = window.stride[axis], reach = length + window.padding[axis];
      const size_t room = reach + window.padding[axis + 2];
      const size_t span = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
      if (room + 2 * stride <= span) return program.apply(op, inputs[0]);  // an error there too
      if (room < span) {
        fits = false, length = span - room < stride ? 1 : 0;
        padded.window.padding[axis + 2] += span - room;
      } else {
        length = (room - span + (pooling.ceil_mode ? stride - 1 : 0)) / stride + 1;
        if (pooling.ceil_mode && (length - 1) * stride >= reach) --length;
      }
    }
    if (fits) return program.apply(op, inputs[0]);
    if (shape[1] == 0 || shape[2] == 0) return program.allocate(inputs[0].type, shape);
    if (pooling.ceil_mode) return program.apply(op, inputs[0]);
    if (counts_overhang) return program.apply(create(padded), inputs[0]);
    // ceil_mode cuts a window short in the same way, but may add one along the other axis.
    tw_pooling rounded = pooling;
    rounded.ceil_mode = true;
    const View all = program.apply(create(rounded), inputs[0]);
    View result = program.allocate(all.type, shape);
    program.copy(all.slice(1, 0, shape[1]).slice(2, 0, shape[2]), result);
    return result;
  }

  SharedOperator create(const tw_pooling& given) const {
    return average
               ? share(tw_average_pool2d_create,
                       tw_average_pool2d_desc{sizeof(tw_average_pool2d_desc), given, counts_padding,
                                              0})
               : share(tw_max_pool2d_create, tw_max_pool2d_desc{sizeof(tw_max_pool2d_desc), given,
                                                                TW_NO_INDICES, TW_S32, 0});
  }

  tw_pooling pooling;
  bool average, counts_padding;
  bool counts_overhang;  // whether the mean of a window that is cut short is over all its taps
  SharedOperator op = create(pooling);
};

}  // namespace

void match_pool(Match& match) {
  const Node& node = match.node;
  const bool average = node.op.ends_with("AveragePool");
  need(is_float(node.input(0)->type) || (!average && is_quantized(node.input(0)->type)),
       "its type is not f32 or f16");
  // The host cannot move it to NHWC with a second output, even one that is left out.
  need(node.outputs.size() == 1, "it gives indices");
  tw_pooling pooling = TW_POOLING_INIT;
  pooling.global = node.op.starts_with("Global");
  pooling.ceil_mode = node.integer("ceil_mode", 0) != 0;
  const Integers kernel = node.attribute("kernel_shape", Integers{});
  const Images images(node, pooling.global ? std::nullopt : std::optional(kernel.size() + 2));
  if (!pooling.global) pooling.window = images.window(kernel);

  const tw_window& window = pooling.window;
  const bool dilated = window.dilation[0] * window.dilation[1] != 1;
  need(!dilated || !average, "it averages with dilation");
  need(images.auto_pad() == "NOTSET" || !(dilated || pooling.ceil_mode),
       "hosts differ on auto_pad with dilation or ceil_mode");
  bool doubtful = window.kernel[0] * window.kernel[1] > 8192;
  for (size_t i = 0; i < 4; ++i)
    doubtful = doubtful || window.padding[i] >= (dilated ? 1 : window.kernel[i % 2]);
  if (const std::optional<Match::Codes> codes = match.fuse_codes()) {
    pooling.input_quantization = codes->input, pooling.output_quantization = codes->output,
    pooling.clamp = codes->clamp;
  } else {
    need(images.nhwc || !match.reads_codes(), "the host computes it on codes");
    if (is_float(node.input(0)->type)) pooling.clamp = match.fuse_clamp();
  }

  const bool counts_padding = node.integer("count_include_pad", 0) != 0;
  Emit emit =
      images.wrap(Pool{pooling, average, counts_padding, counts_padding && node.version < 19});
  if (!images.nhwc) try_plan(emit, *match.layer.inputs[0], doubtful);
  match.layer.compile = [emit] { return emit; };
}

void match_reduce(Match& match) {
  const Node& node = match.node;
  tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
  desc.kind = node.op == "ReduceSum"    ? TW_REDUCE_SUM
              : node.op == "ReduceMean" ? TW_REDUCE_MEAN
              : node.op == "ReduceMin"  ? TW_REDUCE_MIN
                                        : TW_REDUCE_MAX;
  const bool sums = desc.kind == TW_REDUCE_SUM || desc.kind == TW_REDUCE_MEAN;
  need(is_float(node.input(0)->type) || (!sums && is_quantized(node.input(0)->type)),
       "its type is not f32 or f16");
  const auto rank = static_cast<int64_t>(rank_of(*node.input(0)));
  const Integers given = node.input(1) != nullptr
                             ? integers(constant(node.input(1), "its axes are not constant"))
                             : node.attribute("axes", Integers{});
  need(std::ranges::all_of(given, [&](int64_t axis) { return axis >= -rank && axis < rank; }),
       "an axis is out of range");
  const std::vector<int32_t> axes(given.begin(), given.end());
  desc.axes = axes.data();
  desc.axis_count =
      axes.empty() && node.integer("noop_with_empty_axes", 0) == 0 ? TW_ALL_AXES : axes.size();
  desc.keep_dims = node.integer("keepdims", 1) != 0;
  match.layer.worth = Worth::even;
  const SharedOperator op = share(tw_reduce_create, desc);
  // The host's mean of nothing is 0, where the library's is NaN.
  if (desc.kind == TW_REDUCE_MEAN) desc.kind = TW_REDUCE_SUM;
  Emit emit = [op, of_nothing = share(tw_reduce_create, desc)](Program& program,
                                                               std::span<const View> inputs) {
    return program.apply(inputs[0].empty() ? of_nothing : op, inputs[0]);
  };
  match.layer.compile = [emit] { return emit; };
}

}  // namespace tw::ort
