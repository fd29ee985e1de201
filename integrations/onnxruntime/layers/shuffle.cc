// ShuffleNet's channel shuffle. It arrives as a chain of Reshape and Transpose nodes, in a form
// that depends on how far the host has pushed its own transposes, so the chain is followed by its
// strides.
#include <algorithm>
#include <deque>

#include "integrations/onnxruntime/layers/match.h"

namespace tw::ort {
namespace {

struct Factor {
  int64_t length, stride;  // in the chain's input
};
using Axis = std::deque<Factor>;  // outermost first

// A batch of unknown length stands as 2. Empty if any other length is unknown, or 0.
Integers lengths(const Value& value) {
  Integers shape = value.shape.value_or(Integers{});
  if (!shape.empty() && shape[0] < 0) shape[0] = 2;
  return !shape.empty() && std::ranges::min(shape) > 0 ? shape : Integers{};
}

// All axes as one, in the fewest factors.
Axis flatten(const std::vector<Axis>& axes) {
  Axis flat;
  for (const Axis& axis : axes) {
    for (const Factor& factor : axis) {
      if (!flat.empty() && flat.back().stride == factor.length * factor.stride) {
        flat.back() = {flat.back().length * factor.length, factor.stride};
      } else {
        flat.push_back(factor);
      }
    }
  }
  return flat;
}

// Empty if an axis would end partway through a factor that it does not divide.
std::vector<Axis> reshape(Axis flat, const Integers& shape) {
  std::vector<Axis> axes;
  for (int64_t left : shape) {
    for (axes.emplace_back(); left != 1; left /= axes.back().back().length) {
      if (flat.empty()) return {};
      Factor& next = flat.front();
      const int64_t taken = std::min(left, next.length);
      if (left % taken != 0 || next.length % taken != 0) return {};
      next.length /= taken;
      axes.back().push_back({taken, next.length * next.stride});
      if (next.length == 1) flat.pop_front();
    }
  }
  return flat.empty() ? axes : std::vector<Axis>();
}

std::vector<Axis> follow(const std::vector<Axis>& axes, const Node& node, bool any_batch) {
  if (node.op == "Reshape")
    return node.input(1) != nullptr && node.input(1)->data
               ? reshape(flatten(axes), lengths(*node.outputs[0]))
               : std::vector<Axis>();
  const Integers permutation = node.attribute("perm", Integers{});
  // What holds for a batch of 2 holds for any other only if the batch stays first.
  if (any_batch && !permutation.empty() && permutation[0] != 0) return {};
  std::vector<Axis> moved;
  for (const int64_t axis : permutation) moved.push_back(axes.at(axis));
  return moved;
}

}  // namespace

bool match_shuffle(Match& match) {
  const Layer before = match.layer;
  const Value& input = *match.node.input(0);
  const Integers shape = lengths(input);
  if (shape.empty() || shape.size() >= TW_MAX_RANK) return false;
  int64_t count = 1;
  for (const int64_t length : shape) count *= length;
  std::vector<Axis> axes = reshape({{count, 1}}, shape);
  for (const Node* node = &match.node; node != nullptr && !axes.empty();) {
    axes = follow(axes, *node, input.shape->front() < 0);
    const Axis flat = flatten(axes);
    const size_t outer = count != shape.back() ? 1 : 0;
    if (match.layer.output->shape == input.shape && flat.size() == outer + 2 &&
        flat[outer].stride == 1 && flat[outer].length * flat.back().length == shape.back() &&
        flat.back().stride == flat[outer].length) {
      match.layer.compile = [groups = flat.back().length]() -> Emit {
        return [groups](Program& program, std::span<const View> inputs) {
          return program.shuffle(inputs[0], groups);
        };
      };
      return true;
    }
    node = match.next("Reshape") != nullptr ? match.next("Reshape") : match.next("Transpose");
    if (node != nullptr) match.append(*node);
  }
  match.layer = before;
  return false;
}

void match_reshape(Match& match) {
  need(match.node.input(0)->type != TW_TYPE_NONE && match_shuffle(match),
       "it is computed only as part of a channel shuffle");
}

}  // namespace tw::ort
