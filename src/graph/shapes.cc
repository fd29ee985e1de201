#include "src/graph/shapes.h"

#include <algorithm>

#include "src/operators/tensor.h"

namespace tw {
namespace {

using Layouts = std::vector<tw_layout>;

size_t clipped_index(int64_t index, size_t length) {
  const auto end = static_cast<int64_t>(length);
  return static_cast<size_t>(std::clamp<int64_t>(index < 0 ? index + end : index, 0, end));
}

Layouts infer(const Apply& apply, const Layouts& inputs, size_t) {
  Layouts outputs = apply.op->infer(inputs);
  if (apply.keeps_shape && !std::ranges::equal(dims_of(outputs[0]), dims_of(inputs[0])))
    invalid("input has shape %s: it lacks the %zu channels", shape_text(inputs[0]).c_str(),
            element_count(inputs[1]));
  return outputs;
}

Layouts infer(const Reshape& reshape, const Layouts& inputs, size_t) {
  const tw_layout& input = inputs[0];
  // Lengths that are copied count on neither side, so that the rest can be inferred if one is 0.
  tw_layout uncopied = input;
  std::vector<size_t> dims;
  size_t given = 1;
  for (const int64_t dim : reshape.dims) {
    const size_t source =
        dim < TW_INFERRED_DIM ? checked_axis(TW_INPUT_DIM(dim), input.rank) : input.rank;
    dims.push_back(source < input.rank
                       ? input.dims[source]
                       : static_cast<size_t>(std::clamp<int64_t>(dim, 0, kMaxBytes + 1)));
    if (source < input.rank && uncopied.dims[source] != 1) {
      uncopied.dims[source] = 1;
    } else if (dim != TW_INFERRED_DIM) {
      given = checked_product({given, dims.back()}, "the new shape");
    }
  }
  const size_t inferred = std::ranges::find(reshape.dims, TW_INFERRED_DIM) - reshape.dims.begin();
  if (inferred < dims.size()) dims[inferred] = given != 0 ? element_count(uncopied) / given : 0;
  const tw_layout output = dense_layout(input.type, dims);
  if (element_count(output) != element_count(input))
    invalid("input has shape %s, which cannot become %s", shape_text(input).c_str(),
            shape_text(output).c_str());
  return {output};
}

Layouts infer(const Length& length, const Layouts&, size_t) {
  const auto [function, left, right] = length;
  int64_t result = 0;
  const bool fails = function == TW_ADD        ? __builtin_add_overflow(left, right, &result)
                     : function == TW_SUBTRACT ? __builtin_sub_overflow(left, right, &result)
                     : function == TW_MULTIPLY ? __builtin_mul_overflow(left, right, &result)
                                               : right == 0 || left == INT64_MIN;
  if (!fails && function == TW_DIVIDE) result = left / right;
  if (fails || result != static_cast<ptrdiff_t>(result))
    invalid("the lengths %lld and %lld give no length", static_cast<long long>(left),
            static_cast<long long>(right));
  return {shape_only(TW_S64, std::array{static_cast<size_t>(result)})};
}

Layouts infer(const Slice& slice, const Layouts& inputs, size_t) {
  tw_layout output = inputs[0];
  size_t& length = output.dims[checked_axis(slice.axis, output.rank)];
  const size_t start = slice_start(slice, length), stop = clipped_index(slice.stop, length);
  length = stop > start ? (stop - start - 1) / slice.step + 1 : 0;
  return {output};
}

Layouts infer(const SplitInto& split, const Layouts& inputs, size_t parts) {
  const size_t axis = checked_axis(split.axis, inputs[0].rank), length = inputs[0].dims[axis];
  Layouts outputs(parts, inputs[0]);
  size_t left = length;
  bool fits = true;
  for (size_t i = 0; i < parts; ++i) {
    const size_t part =
        split.lengths.empty() ? std::min(divide_up(length, parts), left) : split.lengths[i];
    fits = fits && part <= left;
    left -= outputs[i].dims[axis] = part;
  }
  if (!fits || left != 0)
    invalid("input has shape %s: the parts do not add up to the length of axis %zu",
            shape_text(inputs[0]).c_str(), axis);
  return outputs;
}

Layouts infer(const Concat& concat, const Layouts& inputs, size_t) {
  const auto filled = std::ranges::find_if(inputs, element_count);
  const tw_layout& model = filled != inputs.end() ? *filled : inputs[0];
  const size_t axis = checked_axis(concat.axis, model.rank);
  tw_layout output = model;
  output.dims[axis] = 0;
  for (const tw_layout& input : inputs) {
    require_type(input, "an input", model.type);
    tw_layout alike = input;
    alike.dims[axis] = model.dims[axis];
    const bool fits = std::ranges::equal(dims_of(alike), dims_of(model));
    if (!fits && element_count(input) != 0) {
      invalid("inputs of shapes %s and %s differ along another axis than %zu",
              shape_text(model).c_str(), shape_text(input).c_str(), axis);
    }
    if (fits)
      output.dims[axis] = checked_product({output.dims[axis] + input.dims[axis]}, "the output");
  }
  return {output};
}

int64_t looked_up(int64_t dim, const Layouts& shapes) {
  const std::optional<DimOf> source = DimOf::in(dim);
  if (!source) return dim;
  const tw_layout& shape = shapes[source->value];
  return static_cast<ptrdiff_t>(shape.dims[checked_axis(source->axis, shape.rank)]);
}

// These give a node's action with numbers for the lengths that it takes from other values.

const auto& resolved(const auto& action, const Layouts&, const Layouts&) { return action; }

Length resolved(const Length& length, const Layouts&, const Layouts& shapes) {
  return {length.function, looked_up(length.left, shapes), looked_up(length.right, shapes)};
}

Reshape resolved(const Reshape& given, const Layouts& inputs, const Layouts& shapes) {
  Reshape reshape = given;
  for (int64_t axis = 0; axis < std::ssize(reshape.dims); ++axis) {
    int64_t& dim = reshape.dims[axis];
    if (!DimOf::in(dim)) continue;
    dim = looked_up(dim, shapes);
    if (dim < TW_INFERRED_DIM ||
        (dim == TW_INFERRED_DIM && std::ranges::count(reshape.dims, dim) > 1))
      invalid("a dimension is %lld: only one can be inferred, and no other is negative",
              static_cast<long long>(dim));
    if (dim == 0 && element_count(inputs[0]) != 0) dim = TW_INPUT_DIM(axis);
  }
  return reshape;
}

}  // namespace

size_t slice_start(const Slice& slice, size_t length) { return clipped_index(slice.start, length); }

std::vector<tw_layout> infer_shapes(const Graph& graph, std::span<const tw_layout> inputs) {
  Layouts shapes(graph.values().size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (const auto& constant = graph.values()[i].constant) shapes[i] = constant->layout;
  }
  const auto set = [&](tw_value value, const tw_layout& layout) {
    shapes[value] =
        graph.values()[value].is_lengths ? layout : dense_layout(layout.type, dims_of(layout));
  };
  for (size_t i = 0; i < inputs.size(); ++i) set(graph.inputs()[i].value, inputs[i]);
  Layouts given;
  for (const Node& node : graph.nodes()) {
    in_context("node", node.name, [&] {
      given.clear();
      for (const tw_value input : node.inputs) given.push_back(shapes[input]);
      const Layouts outputs = std::visit(
          [&](const auto& action) {
            return infer(resolved(action, given, shapes), given, node.outputs.size());
          },
          node.action);
      for (size_t i = 0; i < outputs.size(); ++i) set(node.outputs[i], outputs[i]);
    });
  }
  return shapes;
}

}  // namespace tw
