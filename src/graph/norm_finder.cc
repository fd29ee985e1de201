// Recognises the forms in which exporters spell out norms.
//
//   layer norm   d = x - mean(x), and then an RMS norm of d over the same axes
//   RMS norm     x / sqrt(mean(x^2) + epsilon), or x times the reciprocal of that root
//   group norm   reshape to [N, groups, -1], instance norm, and reshape back
//
// Each may be followed by a constant scale, and then a constant bias. A match starts at the last
// node and works back towards x, noting the nodes that it passes. The norm without its bias, or
// without both, has matched at an earlier node. That one is left dead, unless something else reads
// it.
#include <algorithm>
#include <cmath>

#include "src/graph/norms.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/operators/norm/group_norm.h"
#include "src/operators/norm/layer_norm.h"
#include "src/operators/reduce/reduce.h"
#include "src/operators/tensor.h"

namespace tw {

class NormFinder::Match {
 public:
  Match(const NormFinder& finder, tw_value result)
      : finder_(finder), result_(result), shape_(finder.shapes_[result]) {}

  std::optional<Norm> find() {
    const tw_value normalised = before_affine(result_);
    std::optional<Norm> norm =
        operator_for<GroupNorm>(normalised) != nullptr || is_reshape(normalised)
            ? group_norm(normalised)
            : layer_norm(normalised);
    std::ranges::sort(nodes_);
    nodes_.erase(std::unique(nodes_.begin(), nodes_.end()), nodes_.end());
    if (!norm || !is_like_result(norm->input) || !nodes_are_private()) return std::nullopt;
    for (const Node* node : nodes_) {
      if (node == nodes_[0] || node->name != nodes_[0]->name)
        norm->name += (node == nodes_[0] ? "" : " + ") + node->name;
    }
    return norm;
  }

 private:
  using Value = std::optional<tw_value>;

  // ---- Single nodes

  template <class Kind>
  const Kind* operator_for(tw_value value) const {
    const Node* node = finder_.writers_[value];
    return node != nullptr ? operator_of<Kind>(*node) : nullptr;
  }

  bool is_reshape(tw_value value) const {
    const Node* node = finder_.writers_[value];
    return node != nullptr && std::holds_alternative<Reshape>(node->action);
  }

  bool is(tw_function function, tw_value value) const {
    const auto* elementwise = operator_for<Elementwise>(value);
    return elementwise != nullptr && !elementwise->rounds() &&
           elementwise->expression()[0].function == function;
  }

  tw_value operand(tw_value value, size_t index) const {
    return finder_.writers_[value]->inputs[index];
  }

  // Notes the node that gives a value, and returns one of its operands.
  tw_value take(tw_value value, size_t index = 0) {
    nodes_.push_back(finder_.writers_[value]);
    return operand(value, index);
  }

  bool is_constant(tw_value value) const {
    return finder_.program_.buffers[finder_.views_[value].buffer].constant != nullptr;
  }

  std::optional<float> number(tw_value value) const {
    if (!is_constant(value) || element_count(finder_.shapes_[value]) != 1) return std::nullopt;
    return constant_values(finder_.program_, finder_.views_[value])[0];
  }

  bool is_power(tw_value value, float exponent) const {
    return is(TW_POWER, value) && number(operand(value, 1)) == exponent;
  }

  bool is_like_result(tw_value value) const {
    const tw_layout& shape = finder_.shapes_[value];
    return shape.type == shape_.type && std::ranges::equal(dims_of(shape), dims_of(shape_));
  }

  // The place of a constant operand of a function of two.
  std::optional<size_t> constant_operand(tw_function function, tw_value value) const {
    for (const size_t index : {1, 0}) {
      if (is(function, value) && is_constant(operand(value, index))) return index;
    }
    return std::nullopt;
  }

  // The axes of a mean that keeps them, or none if the value is not that.
  AxisOrder mean_axes(tw_value value) const {
    const auto* reduce = operator_for<Reduce>(value);
    AxisOrder axes;
    if (reduce == nullptr || reduce->kind() != TW_REDUCE_MEAN || !reduce->keeps_dims() ||
        !is_like_result(operand(value, 0)))
      return axes;
    const std::vector<bool> reduced = reduce->reduced_axes(shape_.rank);
    for (size_t axis = 0; axis < shape_.rank; ++axis) {
      if (reduced[axis]) axes.push_back(axis);
    }
    return axes;
  }

  bool nodes_are_private() const {
    const auto is_taken = [&](size_t reader) {
      return std::ranges::binary_search(nodes_, &finder_.graph_.nodes()[reader]);
    };
    return std::ranges::all_of(nodes_, [&](const Node* node) {
      const tw_value value = node->outputs[0];
      return value == result_ ||
             (!finder_.is_output_[value] &&
              std::ranges::all_of(finder_.graph_.values()[value].readers, is_taken));
    });
  }

  // ---- The scale and the bias

  tw_value before_affine(tw_value value) {
    if (is(TW_MULTIPLY_ADD, value) && is_constant(operand(value, 1)) &&
        is_constant(operand(value, 2))) {
      scale_ = operand(value, 1), bias_ = operand(value, 2);
      return take(value);
    }
    if (const auto index = constant_operand(TW_ADD, value))
      bias_ = operand(value, *index), value = take(value, 1 - *index);
    if (const auto index = constant_operand(TW_MULTIPLY, value))
      scale_ = operand(value, *index), value = take(value, 1 - *index);
    return value;
  }

  // A constant's values over these axes. It must be finite, and not vary along any other axis.
  std::optional<std::vector<float>> values_over(tw_value constant, const AxisOrder& axes) const {
    View view = finder_.views_[constant].broadcast_to(dims_of(shape_));
    for (size_t axis = 0; axis < shape_.rank; ++axis) {
      if (std::ranges::count(axes, axis) != 0) continue;
      if (shape_.dims[axis] != 1 && view.layout.strides[axis] != 0) return std::nullopt;
      view.layout.dims[axis] = 1;
    }
    const std::optional<View> line = view.reshaped(std::array{element_count(view.layout)});
    if (!line) return std::nullopt;
    std::vector<float> values = constant_values(finder_.program_, *line);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      return std::nullopt;
    return values;
  }

  std::optional<Affine> affine_over(const AxisOrder& axes) const {
    std::optional<std::vector<float>> scale = std::vector<float>(), bias = scale;
    if (scale_) scale = values_over(*scale_, axes);
    if (bias_) bias = values_over(*bias_, axes);
    if (!scale || !bias) return std::nullopt;
    return Affine(scale_ ? scale->data() : nullptr, bias_ ? bias->data() : nullptr,
                  std::max(scale->size(), bias->size()), "a norm");
  }

  // ---- Layer norm and RMS norm

  // Given sqrt(v), gives v.
  Value under_root(tw_value value) {
    return is(TW_SQRT, value) || is_power(value, 0.5F) ? Value(take(value)) : std::nullopt;
  }

  // Given 1 / sqrt(v), gives v.
  Value under_reciprocal_root(tw_value value) {
    if (is_power(value, -0.5F)) return take(value);
    if (is_power(value, -1)) return under_root(take(value));
    if (is(TW_DIVIDE, value) && number(operand(value, 0)) == 1.0F)
      return under_root(take(value, 1));
    return std::nullopt;
  }

  // Some exporters subtract the mean twice, once for each use.
  bool are_equal(tw_value a, tw_value b) const {
    return a == b || (is(TW_SUBTRACT, a) && is(TW_SUBTRACT, b) &&
                      finder_.writers_[a]->inputs == finder_.writers_[b]->inputs);
  }

  std::optional<Norm> layer_norm(tw_value value) {
    if (is(TW_DIVIDE, value)) return divided(take(value), under_root(operand(value, 1)));
    for (size_t index = 0, known = nodes_.size(); index < 2 && is(TW_MULTIPLY, value); ++index) {
      const Value sum = under_reciprocal_root(operand(value, 1 - index));
      if (auto norm = divided(take(value, index), sum)) return norm;
      nodes_.resize(known);
    }
    return std::nullopt;
  }

  // The norm that divides `top` by the root of `sum`.
  std::optional<Norm> divided(tw_value top, Value sum) {
    const std::optional<size_t> index = sum ? constant_operand(TW_ADD, *sum) : std::nullopt;
    if (!index) return std::nullopt;
    const std::optional<float> epsilon = number(operand(*sum, *index));
    const tw_value variance = take(*sum, 1 - *index);
    const AxisOrder axes = mean_axes(variance);
    if (!epsilon || !is_epsilon(*epsilon) || axes.empty()) return std::nullopt;
    const tw_value square = take(variance);
    const bool squares = is_power(square, 2) ||
                         (is(TW_MULTIPLY, square) && operand(square, 0) == operand(square, 1));
    if (!squares || !are_equal(top, operand(square, 0))) return std::nullopt;
    const tw_value deviation = take(square);

    const bool centred = is(TW_SUBTRACT, top) && mean_axes(operand(top, 1)) == axes &&
                         operand(operand(top, 1), 0) == operand(top, 0);
    if (centred) take(deviation), take(take(top, 1));
    const tw_value x = centred ? operand(top, 0) : top;
    std::optional<Affine> affine = affine_over(axes);
    if (!affine || !is_like_result(x)) return std::nullopt;
    const AxisOrder order = order_with(x, {}, axes);
    // On any other axes, the separate nodes run where x lies, which is better than moving it.
    if (axes[0] + axes.size() != shape_.rank && !finder_.views_[x].is_in(order))
      return std::nullopt;
    return Norm{"", x, order,
                std::make_shared<LayerNorm>(axes.size(), std::move(*affine), *epsilon, !centred)};
  }

  // Between `first` and `last` come the other axes of x, in the order in which they lie.
  AxisOrder order_with(tw_value x, const AxisOrder& first, const AxisOrder& last) const {
    AxisOrder order = first;
    for (const size_t axis : finder_.views_[x].memory_order()) {
      if (std::ranges::count(first, axis) + std::ranges::count(last, axis) == 0)
        order.push_back(axis);
    }
    order.insert(order.end(), last.begin(), last.end());
    return order;
  }

  // ---- Group norm

  std::optional<Norm> group_norm(tw_value value) {
    const bool reshapes = is_reshape(value);
    const tw_value normalised = reshapes ? take(value) : value;
    const auto* inner = operator_for<GroupNorm>(normalised);
    if (inner == nullptr || !is_like_result(value) || shape_.rank < 2) return std::nullopt;
    const tw_layout& inner_shape = finder_.shapes_[normalised];
    const GroupParameters& given = *inner->parameters();
    const size_t axis = inner->channel_axis(inner_shape.rank);
    tw_value x = take(normalised);
    if (reshapes) {
      if (!is_reshape(x) || axis != 1 || inner_shape.dims[0] != shape_.dims[0] ||
          shape_.dims[1] % given.channels != 0)
        return std::nullopt;
      x = take(x);
    }
    const std::optional<Affine> outer = affine_over({axis});
    if (!outer || !is_like_result(x)) return std::nullopt;

    const auto parameters = reshapes || !outer->empty() ? composed(given, *outer, shape_.dims[axis])
                                                        : inner->parameters();
    const AxisOrder planar = order_with(x, {0, axis}, {}), interleaved = order_with(x, {0}, {axis});
    // A tensor that is in both orders has one channel, or one pixel.
    const View& view = finder_.views_[x];
    const bool channels_first =
        view.is_in(planar) && (parameters->channels == 1 || !view.is_in(interleaved));
    return Norm{"", x, channels_first ? planar : interleaved,
                std::make_shared<GroupNorm>(parameters, channels_first)};
  }

  // One norm that does the work of `inner` and then `outer`. Each channel of `inner` stands for
  // some adjacent ones.
  static std::shared_ptr<const GroupParameters> composed(const GroupParameters& inner,
                                                         const Affine& outer, size_t channels) {
    std::vector<float> scale(channels), bias(channels);
    for (size_t c = 0; c < channels; ++c) {
      const size_t own = c / (channels / inner.channels);
      scale[c] = inner.affine.scale_at(own) * outer.scale_at(c);
      bias[c] = inner.affine.bias_at(own) * outer.scale_at(c) + outer.bias_at(c);
    }
    return std::make_shared<GroupParameters>(
        GroupParameters{.channels = channels,
                        .groups = inner.groups,
                        .affine = Affine(scale.data(), bias.data(), channels, "a norm"),
                        .epsilon = inner.epsilon});
  }

  const NormFinder& finder_;
  tw_value result_;
  const tw_layout& shape_;
  std::vector<const Node*> nodes_;
  Value scale_, bias_;
};

NormFinder::NormFinder(const Graph& graph, const std::vector<tw_layout>& shapes,
                       const std::vector<View>& views, const Program& program)
    : graph_(graph),
      shapes_(shapes),
      views_(views),
      program_(program),
      writers_(shapes.size()),
      is_output_(shapes.size()) {
  for (const Node& node : graph.nodes()) {
    for (const tw_value output : node.outputs) writers_[output] = &node;
  }
  for (const tw_value output : graph.outputs()) is_output_[output] = true;
}

std::optional<Norm> NormFinder::ending_at(const Node& node) const {
  if (node.outputs.size() != 1 || element_count(shapes_[node.outputs[0]]) == 0) return std::nullopt;
  if (operator_of<GroupNorm>(node) != nullptr) {
    in_context("node", node.name, [&] { require_direct(std::get<Apply>(node.action).options); });
    // Through a reshape, it could be offered an output to write, and would then not be dead.
    for (const size_t reader : graph_.values()[node.outputs[0]].readers) {
      const Node& next = graph_.nodes()[reader];
      if (std::holds_alternative<Reshape>(next.action) && ending_at(next)) return Norm{};
    }
  }
  return Match(*this, node.outputs[0]).find();
}

}  // namespace tw
