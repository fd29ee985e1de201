// Operators that only move elements.
#include <cmath>
#include <numeric>

#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/images.h"

namespace tw::ort {
namespace {

// An axis for the library, which checks it against each run's rank.
int32_t any_axis(int64_t axis) {
  axis_index(axis, TW_MAX_RANK);
  return static_cast<int32_t>(axis);
}

// The dimensions of a reshape that keeps an input's first `count`.
Integers input_dims(int64_t count) {
  Integers dims(count);
  for (int64_t axis = 0; axis < count; ++axis) dims[axis] = TW_INPUT_DIM(axis);
  return dims;
}

Tensor identity(Builder& builder, const Node& node) { return builder.stored(node.input(0)); }

Tensor transpose(Builder& builder, const Node& node) {
  std::vector<int32_t> permutation;
  for (const int64_t axis : node.attribute("perm", Integers{}))
    permutation.push_back(any_axis(axis));
  if (permutation.empty()) {
    permutation.resize(rank_of(node.input(0)));
    std::iota(permutation.rbegin(), permutation.rend(), 0);
  }
  return builder.transpose(builder.stored(node.input(0)), permutation);
}

Tensor reshape(Builder& builder, const Node& node) {
  Integers dims = list(node, 1, "shape");
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    require(dims[axis] >= TW_INFERRED_DIM, "a length is negative");
    if (dims[axis] == 0 && node.integer("allowzero", 0) == 0) dims[axis] = TW_INPUT_DIM(axis);
  }
  return builder.reshape(builder.stored(node.input(0)), dims);
}

// A reshape infers only one length, so each side takes its own.
Tensor flatten(Builder& builder, const Node& node) {
  int64_t axis = node.integer("axis", 1);
  if (axis < 0) axis += rank_of(node.input(0));
  Integers dims = input_dims(axis_index(axis, TW_MAX_RANK));
  dims.push_back(TW_INFERRED_DIM);
  const Tensor rows = builder.reshape(builder.stored(node.input(0)), dims);
  return builder.reshape(rows, {TW_INFERRED_DIM, TW_INPUT_DIM(axis)});
}

Tensor squeeze(Builder& builder, const Node& node) {
  const Integers axes = list(node, 1, "axes");
  require(!axes.empty(), "without axes, its rank depends on its input's lengths");
  const int64_t rank = rank_of(node.input(0));
  Integers dims = input_dims(rank);
  for (const int64_t axis : axes)
    std::erase(dims, TW_INPUT_DIM(static_cast<int64_t>(axis_index(axis, rank))));
  return builder.reshape(builder.stored(node.input(0)), dims);
}

Tensor unsqueeze(Builder& builder, const Node& node) {
  const Integers axes = list(node, 1, "axes");
  Integers dims(rank_of(node.input(0)) + axes.size());
  for (const int64_t axis : axes) dims[axis_index(axis, std::ssize(dims))] = 1;
  for (int64_t next = 0; int64_t & dim : dims) {
    if (dim == 0) dim = TW_INPUT_DIM(next++);
  }
  return builder.reshape(builder.stored(node.input(0)), dims);
}

Tensor slice(Builder& builder, const Node& node) {
  const Integers starts = list(node, 1, "starts"), ends = list(node, 2, "ends");
  Integers axes = list(node, 3, "axes"), steps = list(node, 4, "steps");
  if (steps.empty()) steps.resize(starts.size(), 1);
  if (axes.empty()) {
    axes.resize(starts.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "its lists differ in length");
  Tensor x = builder.stored(node.input(0));
  for (size_t i = 0; i < starts.size(); ++i) {
    require(steps[i] > 0, "a step is not positive");
    x = builder.slice(x, any_axis(axes[i]), starts[i], ends[i], steps[i]);
  }
  return x;
}

Tensor split(Builder& builder, const Node& node) {
  const Integers given = list(node, 1, "split");
  const std::vector<size_t> lengths(given.begin(), given.end());
  require(lengths.empty() || lengths.size() == node.outputs.size(),
          "it does not have a length for each output");
  const std::vector<Tensor> parts =
      builder.split(builder.stored(node.input(0)), any_axis(node.integer("axis", 0)),
                    node.outputs.size(), lengths.empty() ? nullptr : lengths.data());
  for (size_t i = 1; i < parts.size(); ++i) {
    if (node.outputs[i] != nullptr) builder.bind(node.outputs[i], parts[i]);
  }
  return parts[0];
}

Tensor concat(Builder& builder, const Node& node) {
  const bool alike = std::ranges::all_of(node.inputs, [&](const Value* input) {
    return builder.stored(input).is_stored_like(builder.stored(node.input(0)));
  });
  std::vector<Tensor> parts(node.inputs.size());
  std::ranges::transform(node.inputs, parts.begin(), [&](const Value* input) {
    return alike ? builder.stored(input) : builder.f32(input);
  });
  return builder.concat(parts, any_axis(node.integer("axis", 0)));
}

// The operator takes either layout on each side. Beside the host's tensors it takes the host's.
Tensor move_blocks(Builder& builder, const Node& node) {
  const bool first = node.input(0)->producer == nullptr, last = node.outputs[0]->readers.empty();
  const int64_t block = node.integer("blocksize", 0);
  require(block >= 2, "its blocks are under 2 pixels wide");
  const tw_depth_to_space_desc desc = {.size = sizeof desc,
                                       .block = static_cast<size_t>(block),
                                       .order = node.text("mode", "DCR") == "CRD" ? TW_CRD : TW_DCR,
                                       .input_layout = first ? TW_NCHW : TW_NHWC,
                                       .output_layout = last ? TW_NCHW : TW_NHWC};
  const client::Operator op = client::create(
      node.op == "DepthToSpace" ? tw_depth_to_space_create : tw_space_to_depth_create, &desc);
  const Tensor x = builder.stored(node.input(0));
  const Tensor y = builder.apply(op, {first ? x : to_nhwc(builder, x)});
  return last ? y : from_nhwc(builder, y);
}

// Repeats each row (axis 1) or each pixel (axis 2) of an NHWC image. The copies are joined along
// the next axis, then split off it and merged into this one.
Tensor repeat(Builder& builder, const Tensor& x, int32_t axis, int64_t times) {
  if (times == 1) return x;
  Integers apart = input_dims(4), merged = input_dims(5);
  apart[axis + 1] = TW_INFERRED_DIM;
  apart.insert(apart.begin() + axis + 1, times);
  merged[axis] = TW_INFERRED_DIM;
  merged.erase(merged.begin() + axis + 1);
  return builder.reshape(builder.reshape(builder.concat(std::vector(times, x), axis + 1), apart),
                         merged);
}

Tensor resize(Builder& builder, const Node& node) {
  constexpr float kLargestScale = 8;
  constexpr const char* kReason = "it does not repeat each pixel of an image, up to 8 times a side";
  const std::string coordinates = node.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = node.text("nearest_mode", "round_prefer_floor");
  const bool repeats = coordinates == "asymmetric"
                           ? rounding == "floor"
                           : coordinates.ends_with("half_pixel") && rounding.starts_with("round");
  require(node.version >= 11 && repeats && node.text("mode", "nearest") == "nearest" &&
              !node.has("axes"),
          kReason);
  Integers scales;
  for (const float scale : floats(constant(node.input(2), kReason))) {
    require(scale >= 1 && scale <= kLargestScale && scale == std::floor(scale), kReason);
    scales.push_back(static_cast<int64_t>(scale));
  }
  require(scales.size() == 4 && scales[0] == 1 && (scales[1] == 1 || scales[3] == 1), kReason);
  const auto enlarge = [&](const Tensor& image, int64_t down, int64_t across) {
    return repeat(builder, repeat(builder, image, 2, across), 1, down);
  };
  const Tensor x = builder.stored(node.input(0));
  if (scales[1] != 1) return enlarge(x, scales[1], scales[2]);
  return from_nhwc(builder, enlarge(to_nhwc(builder, x), scales[2], scales[3]));
}

}  // namespace

Translators movement_translators() {
  return {{"Concat", {concat}},       {"DepthToSpace", {move_blocks, Gain::always}},
          {"Flatten", {flatten}},     {"Identity", {identity}},
          {"Reshape", {reshape}},     {"Resize", {resize}},
          {"Slice", {slice}},         {"SpaceToDepth", {move_blocks, Gain::always}},
          {"Split", {split}},         {"Squeeze", {squeeze}},
          {"Transpose", {transpose}}, {"Unsqueeze", {unsqueeze}}};
}

}  // namespace tw::ort
