// Operators that only move elements.
#include <numeric>
#include <utility>

#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/images.h"
#include "integrations/onnxruntime/translators/quantization.h"

namespace tw::ort {
namespace {

// The most pieces that a Gather or a Tile may join, since each is copied on its own.
constexpr int64_t kMaxPieces = 16;

Tensor identity(Builder& builder, const Node& node) { return builder.stored(node.input(0)); }

Tensor dropout(Builder& builder, const Node& node) {
  require(node.input(2) == nullptr && node.output(1) == nullptr, "it may train, or gives its mask");
  return identity(builder, node);
}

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
  require(node.input(1) != nullptr, "its shape is an attribute");
  Integers dims = builder.lengths(node.input(1));
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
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
  const auto join = [&](const auto& part) {
    std::vector<Tensor> parts(node.inputs.size());
    std::ranges::transform(node.inputs, parts.begin(), part);
    return builder.concat(parts, any_axis(node.integer("axis", 0)));
  };
  if (alike) return join([&](const Value* input) { return builder.stored(input); });
  // Each part is quantized first, which rounds alike and may join the table before it.
  const auto quantized = [&](const Tensor& first, const Requantization& ends) {
    require(!ends.clamps(), "it is clamped");
    return join([&](const Value* input) {
      const Tensor x = builder.stored(input);
      return x.is_stored_like({.type = first.type, .quantization = ends.output})
                 ? x
                 : builder.convert(TW_QUANTIZE, builder.f32(input), first.type, ends.output);
    });
  };
  if (const std::optional<Tensor> y = in_8_bits(builder, node, quantized)) return *y;
  return join([&](const Value* input) { return builder.f32(input); });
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

// Each run of consecutive indices is a slice.
Tensor gather(Builder& builder, const Node& node) {
  const Value& given = constant(node.input(1), "its indices are not constant");
  const Integers indices = integers(given);
  const int64_t rank = rank_of(node.input(0));
  const auto axis = static_cast<int32_t>(axis_index(node.integer("axis", 0), rank));
  const Tensor x = builder.stored(node.input(0));
  require(!indices.empty() && std::ranges::max(indices) < INT64_MAX,
          "its indices are empty, or out of range");
  std::vector<Tensor> runs;
  for (size_t first = 0, i = 0; i < indices.size(); ++i) {
    const int64_t stop = indices[i] == -1 ? INT64_MAX : indices[i] + 1;
    if (i + 1 < indices.size() && indices[i + 1] == stop) continue;
    require(std::ssize(runs) < kMaxPieces, "its indices are scattered");
    runs.push_back(builder.slice(x, axis, indices[std::exchange(first, i + 1)], stop, 1));
  }
  // A slice drops an index that is out of range, and the reshape then fails.
  Integers dims = input_dims(rank);
  dims.insert(dims.erase(dims.begin() + axis), given.shape->begin(), given.shape->end());
  return builder.reshape(runs.size() == 1 ? runs[0] : builder.concat(runs, axis), dims);
}

Tensor tile(Builder& builder, const Node& node) {
  const Integers repeats = list(node, 1, "repeats");
  Tensor x = builder.stored(node.input(0));
  for (int32_t axis = 0; axis < std::ssize(repeats); ++axis) {
    require(repeats[axis] > 0 && repeats[axis] <= kMaxPieces, "it does not make 1 to 16 copies");
    if (repeats[axis] > 1) x = builder.concat(std::vector(repeats[axis], x), axis);
  }
  return x;
}

}  // namespace

Translators movement_translators() {
  return {{"Concat", concat},       {"DepthToSpace", move_blocks},
          {"Flatten", flatten},     {"Identity", identity},
          {"Reshape", reshape},     {"Dropout", dropout},
          {"Gather", gather},       {"Tile", tile},
          {"Slice", slice},         {"SpaceToDepth", move_blocks},
          {"Split", split},         {"Squeeze", squeeze},
          {"Transpose", transpose}, {"Unsqueeze", unsqueeze}};
}

}  // namespace tw::ort
