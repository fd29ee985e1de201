// Shape, and the arithmetic on its results that ends in a Reshape. Each length is a dimension as
// the graph takes them, so these nodes cost nothing in a run.
#include <algorithm>

#include "integrations/onnxruntime/translator.h"

namespace tw::ort {
namespace {

// As Python takes start:stop.
Integers sliced(const Integers& all, int64_t start, int64_t stop) {
  const auto place = [&](int64_t index) {
    return all.begin() +
           std::clamp<int64_t>(index < 0 ? index + std::ssize(all) : index, 0, std::ssize(all));
  };
  return {place(start), std::max(place(start), place(stop))};
}

Integers shape(Builder& builder, const Node& node) {
  const tw_value value = builder.stored(node.input(0)).value;
  Integers dims(rank_of(node.input(0)));
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) dims[axis] = TW_DIM_OF(value, axis);
  return sliced(dims, node.integer("start", 0), node.integer("end", TW_MAX_RANK));
}

Integers gather(Builder& builder, const Node& node) {
  const Integers all = builder.lengths(node.input(0));
  Integers picked = integers(constant(node.input(1), "its indices are not constant"));
  for (int64_t& index : picked) index = all[axis_index(index, std::ssize(all))];
  return picked;
}

Integers slice(Builder& builder, const Node& node) {
  const Integers starts = list(node, 1, "starts"), ends = list(node, 2, "ends"),
                 steps = list(node, 4, "steps");
  require(starts.size() == 1 && ends.size() == 1 && (steps.empty() || steps == Integers{1}),
          "it does not take one run of lengths");
  return sliced(builder.lengths(node.input(0)), starts[0], ends[0]);
}

Integers concat(Builder& builder, const Node& node) {
  Integers all;
  for (const Value* input : node.inputs)
    std::ranges::copy(builder.lengths(input), std::back_inserter(all));
  return all;
}

Integers arithmetic(Builder& builder, const Node& node, tw_function which) {
  const Integers left = builder.lengths(node.input(0)), right = builder.lengths(node.input(1));
  require(left.size() == right.size() || left.size() == 1 || right.size() == 1,
          "its inputs do not broadcast");
  Integers results(left.size() == 1 ? right.size() : left.size());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = builder.length(which, left[i % left.size()], right[i % right.size()]);
  return results;
}

}  // namespace

Integers translate_lengths(Builder& builder, const Node& node) {
  static const std::map<std::string, tw_function> kFunctions = {
      {"Add", TW_ADD}, {"Div", TW_DIVIDE}, {"Mul", TW_MULTIPLY}, {"Sub", TW_SUBTRACT}};
  if (kFunctions.contains(node.op)) return arithmetic(builder, node, kFunctions.at(node.op));
  if (node.op == "Shape") return shape(builder, node);
  if (node.op == "Gather") return gather(builder, node);
  if (node.op == "Slice") return slice(builder, node);
  if (node.op == "Concat") return concat(builder, node);
  // The others change only its rank.
  return builder.lengths(node.input(0));
}

}  // namespace tw::ort
