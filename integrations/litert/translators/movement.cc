// Nodes that move elements, and resizing.
#include <bit>

#include "integrations/litert/translator.h"

namespace tw::litert {
namespace {

using Integers = std::vector<int32_t>;

void reshape(Builder& builder, const Node& node) {
  Integers dims;
  if (node.has_input(1) && layout_of(builder.model.tensor(node.input(1))).rank == 1) {
    dims = builder.model.integers(node.input(1));
  } else {
    const auto& options = node.options<ReshapeOptions>();
    require(options.rank > 0 && options.rank <= 8 && options.dims[0] != 0, "it gives a scalar");
    dims.assign(options.dims, options.dims + options.rank);
  }
  require(std::ranges::all_of(dims, [](int32_t length) { return length >= TW_INFERRED_DIM; }),
          "a length is negative");
  builder.give(builder.graph.reshape(builder.name(), builder.like_output(node.input(0)),
                                     {dims.begin(), dims.end()}));
}

void transpose(Builder& builder, const Node& node) {
  builder.give(builder.graph.transpose(builder.name(), builder.like_output(node.input(0)),
                                       builder.model.integers(node.input(1))));
}

void concat(Builder& builder, const Node& node) {
  const auto& options = node.options<ConcatOptions>();
  require(options.activation == Activation::none, "it has an activation");
  client::Values parts(node.inputs.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = builder.like_output(node.input(i));
  builder.give(builder.graph.concat(builder.name(), parts, options.axis));
}

void split_input(Builder& builder, const Node& node, int32_t input, int32_t axis_tensor,
                 const size_t* lengths) {
  const Integers axis = builder.model.integers(axis_tensor);
  require(axis.size() == 1, "its axis is not one number");
  for (const int32_t output : node.outputs)
    require(builder.are_alike(input, output), "its parts are quantized differently");
  const client::Values parts = builder.graph.split(builder.name(), builder.stored(input), axis[0],
                                                   node.outputs.size(), lengths);
  for (size_t i = 0; i < parts.size(); ++i) builder.give(parts[i], i);
}

void split_evenly(Builder& builder, const Node& node) {
  split_input(builder, node, node.input(1), node.input(0), nullptr);
}

void split_by_lengths(Builder& builder, const Node& node) {
  const Integers given = builder.model.integers(node.input(1));
  require(given.size() == node.outputs.size() && std::ranges::min(given) >= 0,
          "a length is left open");
  split_input(builder, node, node.input(0), node.input(2),
              std::vector<size_t>(given.begin(), given.end()).data());
}

void slice(Builder& builder, const Node& node) {
  const Integers starts = builder.model.integers(node.input(1)),
                 lengths = builder.model.integers(node.input(2));
  require(starts.size() == lengths.size(), "its parameters differ in length");
  tw_value x = builder.like_output(node.input(0));
  for (int32_t axis = 0; axis < std::ssize(starts); ++axis) {
    require(starts[axis] >= 0 && lengths[axis] >= -1, "a start or a length is negative");
    x = builder.graph.slice(
        builder.name(), x, axis, starts[axis],
        lengths[axis] == -1 ? INT64_MAX : int64_t{starts[axis]} + lengths[axis]);
  }
  builder.give(x);
}

void strided_slice(Builder& builder, const Node& node) {
  const auto& options = node.options<StridedSliceOptions>();
  require((options.ellipses | options.new_axes | options.dropped_axes) == 0 &&
              !options.stops_are_lengths,
          "it changes the rank, or has an ellipsis or offsets");
  const Integers starts = builder.model.integers(node.input(1)),
                 stops = builder.model.integers(node.input(2)),
                 steps = builder.model.integers(node.input(3));
  require(starts.size() == stops.size() && starts.size() == steps.size() &&
              starts.size() <= TW_MAX_RANK,
          "its parameters differ in length");
  tw_value x = builder.like_output(node.input(0));
  for (int32_t axis = 0; axis < std::ssize(starts); ++axis) {
    x = builder.graph.slice(
        builder.name(), x, axis, (options.open_starts >> axis & 1) != 0 ? 0 : starts[axis],
        (options.open_stops >> axis & 1) != 0 ? INT64_MAX : stops[axis], steps[axis]);
  }
  builder.give(x);
}

void pad_in_mode(Builder& builder, const Node& node, tw_pad_mode mode) {
  const Model& model = builder.model;
  const Integers amounts = model.integers(node.input(1));
  require(!amounts.empty() && amounts.size() / 2 <= TW_MAX_RANK && std::ranges::min(amounts) >= 0,
          "its amounts are out of range");
  tw_pad_desc desc = TW_PAD_DESC_INIT;
  desc.rank = amounts.size() / 2, desc.mode = mode;
  for (size_t axis = 0; axis < desc.rank; ++axis)
    desc.before[axis] = amounts[2 * axis], desc.after[axis] = amounts[2 * axis + 1];
  const bool is_quantized = model.type(node.outputs[0]) != TW_F32;
  if (node.has_input(2)) {
    const Constant value = model.floats(node.input(2));
    require(!is_quantized && client::element_count(value.layout) == 1,
            "its value is not one float");
    desc.value = *static_cast<const float*>(value.data);
  } else if (is_quantized) {
    desc.value = model.quantization(node.outputs[0]).zero_point;
  }
  const tw_value x = builder.like_output(node.input(0));
  builder.give(builder.apply(client::create(tw_pad_create, &desc), {x}));
  // Wider borders might pass a window's limit.
  constexpr int32_t kWidestBorder = 64;
  if (mode != TW_PAD_CONSTANT || node.has_input(2) || desc.rank != 4 ||
      (amounts[0] | amounts[1] | amounts[6] | amounts[7]) != 0 ||
      std::ranges::max(amounts) > kWidestBorder)
    return;
  const auto amount = [&](size_t place) { return static_cast<size_t>(amounts[place]); };
  builder.bordered[node.outputs[0]] = {x, {amount(2), amount(4), amount(3), amount(5)}};
}

void pad(Builder& builder, const Node& node) { pad_in_mode(builder, node, TW_PAD_CONSTANT); }

void mirror_pad(Builder& builder, const Node& node) {
  constexpr int32_t kReflect = 1;
  require(node.options<int32_t>() == kReflect, "it repeats the edge");
  pad_in_mode(builder, node, TW_PAD_REFLECT);
}

Translate move_blocks(decltype(tw_depth_to_space_create) constructor) {
  return [=](Builder& builder, const Node& node) {
    const tw_depth_to_space_desc desc = {sizeof desc, static_cast<size_t>(node.options<int32_t>()),
                                         TW_DCR, TW_NHWC, TW_NHWC};
    builder.give(
        builder.apply(client::create(constructor, &desc), {builder.like_output(node.input(0))}));
  };
}

tw_resize_desc describe_resize(const Model& model, const Node& node) {
  const Integers sizes = model.integers(node.input(1));
  const auto& options = node.options<ResizeOptions>();
  require(sizes.size() == 2 && std::ranges::min(sizes) > 0, "its size is not two lengths");
  require(!options.aligns_corners || !options.has_half_pixels,
          "it both aligns corners and has half pixels");
  tw_resize_desc desc = TW_RESIZE_DESC_INIT;
  std::ranges::copy(sizes, desc.sizes);
  desc.coordinates = options.aligns_corners    ? TW_ALIGN_CORNERS
                     : options.has_half_pixels ? TW_HALF_PIXEL
                                               : TW_ASYMMETRIC;
  return desc;
}

void resize_bilinear(Builder& builder, const Node& node) {
  tw_resize_desc desc = describe_resize(builder.model, node);
  desc.interpolation = TW_BILINEAR;
  builder.give_real(
      builder.apply(client::create(tw_resize_create, &desc), {builder.real(node.input(0))}));
}

void resize_nearest(Builder& builder, const Node& node) {
  tw_resize_desc desc = describe_resize(builder.model, node);
  desc.interpolation = TW_NEAREST,
  desc.rounding = desc.coordinates == TW_ASYMMETRIC ? TW_FLOOR : TW_ROUND_PREFER_CEIL;
  // With other factors the host's own rounding errors decide between two pixels.
  for (int axis = 0; axis < 2; ++axis) {
    const size_t length = builder.model.declared_length(node.input(0), axis + 1);
    require(desc.coordinates != TW_ALIGN_CORNERS && length != 0 && desc.sizes[axis] % length == 0 &&
                std::has_single_bit(desc.sizes[axis] / length),
            "it does not enlarge by a power of two");
  }
  builder.give(
      builder.apply(client::create(tw_resize_create, &desc), {builder.like_output(node.input(0))}));
}

}  // namespace

Translators movement_translators() {
  return {{2, "CONCATENATION", 4, concat},
          {5, "DEPTH_TO_SPACE", 2, move_blocks(tw_depth_to_space_create)},
          {100, "MIRROR_PAD", 3, mirror_pad},
          {34, "PAD", 4, pad},
          {60, "PADV2", 4, pad},
          {22, "RESHAPE", 1, reshape},
          {23, "RESIZE_BILINEAR", 4, resize_bilinear},
          {97, "RESIZE_NEAREST_NEIGHBOR", 4, resize_nearest},
          {65, "SLICE", 6, slice},
          {26, "SPACE_TO_DEPTH", 2, move_blocks(tw_space_to_depth_create)},
          {49, "SPLIT", 4, split_evenly},
          {102, "SPLIT_V", 2, split_by_lengths},
          {45, "STRIDED_SLICE", 8, strided_slice},
          {39, "TRANSPOSE", 6, transpose}};
}

}  // namespace tw::litert
