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

}  // namespace

size_t slice_start(const Slice& slice, size_t length) { return clipped_index(slice.start, length); }

std::vector<tw_layout> infer_shapes(const Graph& graph, std::span<const tw_layout> inputs) {
  Layouts shapes(graph.values().size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (const auto& constant = graph.values()[i].constant) shapes[i] = constant->layout;
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    shapes[graph.inputs()[i].value] = dense_layout(inputs[i].type, dims_of(inputs[i]));
  Layouts given;
  for (const Node& node : graph.nodes()) {
    in_context("node", node.name, [&] {
      given.clear();
      for (const tw_value input : node.inputs) given.push_back(shapes[input]);
      const Layouts outputs =
          std::visit([&](const auto& action) { return infer(action, given, node.outputs.size()); },
                     node.action);
      for (size_t i = 0; i < outputs.size(); ++i)
        shapes[node.outputs[i]] = dense_layout(outputs[i].type, dims_of(outputs[i]));
    });
  }
  return shapes;
}

}  // namespace tw
