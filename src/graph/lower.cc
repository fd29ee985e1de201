// Chooses where each value of a graph lies.
//
// A value's view may have its axes in any order. A transpose therefore costs nothing, and those
// that a backend puts around each convolution of an NCHW model cancel. Convolutions and pools need
// their channels last. Elementwise functions and reductions run in whatever order their input has,
// so a planar image stays planar.
//
// Before an operation gets a buffer of its own, the nodes that read its result are asked for one: a
// concatenation offers a slice of its output, and the graph offers the caller's.
#include <algorithm>
#include <numeric>

#include "src/graph/norms.h"
#include "src/graph/program.h"
#include "src/graph/shapes.h"
#include "src/operators/conversion.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/operators/layout/transpose.h"
#include "src/operators/quantized/dynamic.h"
#include "src/operators/reduce/reduce.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<tw_layout>& shapes)
      : graph_(graph), shapes_(shapes), views_(shapes.size()), callers_views_(shapes.size()) {}

  Program run(std::span<const tw_layout> inputs) {
    using Base = Address::Base;
    program_.buffers.reserve(views_.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const tw_value value = graph_.inputs()[i].value;
      if (!graph_.values()[value].is_lengths)
        views_[value] = {add_buffer({.address = {Base::input, i}}), inputs[i]};
    }
    for (size_t i = 0; i < views_.size(); ++i) {
      if (const auto& constant = graph_.values()[i].constant) {
        const Address address = {.offset = reinterpret_cast<uintptr_t>(constant->data.as<void>())};
        views_[i] = {add_buffer({.address = address, .constant = constant}), constant->layout};
      }
    }
    std::vector<View> outputs;
    for (const tw_value value : graph_.outputs()) {
      outputs.emplace_back(add_buffer({.address = {Base::output, outputs.size()}}), shapes_[value]);
      callers_views_[value] = outputs.back();
    }

    const NormFinder norms(graph_, shapes_, views_, program_);
    for (const Node& node : graph_.nodes()) {
      if (std::holds_alternative<Length>(node.action)) continue;
      name_ = node.name;
      if (lower_norm(node, norms.ending_at(node))) continue;
      std::visit([&](const auto& action) { lower(node, action); }, node.action);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      name_ = "output #" + std::to_string(i);
      copy(views_[graph_.outputs()[i]], outputs[i]);
    }
    return std::move(program_);
  }

 private:
  // ---- Nodes

  void lower(const Node& node, const Apply& apply) {
    if (const auto* transpose = operator_of<Transpose>(node)) {
      views_[node.outputs[0]] = views_[node.inputs[0]].permuted(transpose->permutation);
    } else if (const auto* elementwise = operator_of<Elementwise>(node)) {
      lower_elementwise(node, *elementwise);
    } else if (const auto* reduce = operator_of<Reduce>(node)) {
      lower_reduce(node, *reduce);
    } else if (!lower_reordered(node, apply) && !lower_on_planes(node, apply)) {
      Part part = {.op = apply.op, .options = apply.options, .inputs = {}, .outputs = {}};
      for (const tw_value input : node.inputs) {
        const View& view = views_[input];
        part.inputs.push_back(
            apply.op->reads(view.layout) ? view : copied(view, row_major_order(view.layout.rank)));
      }
      for (const tw_value output : node.outputs)
        part.outputs.push_back(
            place(output, row_major_order(shapes_[output].rank), apply.op.get()));
      if (const auto* dynamic = operator_of<DynamicFilter>(node)) quantize_input(*dynamic, part);
      add(std::move(part));
    }
  }

  void lower(const Node& node, const Reshape&) {
    const View& input = views_[node.inputs[0]];
    const auto dims = dims_of(shapes_[node.outputs[0]]);
    const std::optional<View> view = input.reshaped(dims);
    views_[node.outputs[0]] =
        view ? *view : *copied(input, order_for_reshape(input, dims)).reshaped(dims);
  }

  void lower(const Node&, const Length&) {}

  void lower(const Node& node, const Slice& slice) {
    const View& input = views_[node.inputs[0]];
    const size_t axis = checked_axis(slice.axis, input.layout.rank);
    views_[node.outputs[0]] = input.sliced(axis, slice_start(slice, input.layout.dims[axis]),
                                           shapes_[node.outputs[0]].dims[axis], slice.step);
  }

  void lower(const Node& node, const SplitInto& split) {
    const View& input = views_[node.inputs[0]];
    const size_t axis = checked_axis(split.axis, input.layout.rank);
    size_t start = 0;
    for (const tw_value output : node.outputs) {
      views_[output] = input.sliced(axis, start, shapes_[output].dims[axis]);
      start += shapes_[output].dims[axis];
    }
  }

  void lower(const Node& node, const Concat& concat) {
    const tw_value output = node.outputs[0];
    const size_t axis = checked_axis(concat.axis, shapes_[output].rank);
    const tw_value largest = std::ranges::max(
        node.inputs, {}, [&](tw_value input) { return element_count(shapes_[input]); });
    const bool empty = element_count(shapes_[output]) == 0;
    const View whole = place_concat(
        node, empty ? row_major_order(shapes_[output].rank) : views_[largest].memory_order());
    size_t start = 0;
    for (const tw_value input : node.inputs) {
      if (element_count(shapes_[input]) == 0) continue;
      copy(views_[input], whole.sliced(axis, start, shapes_[input].dims[axis]));
      start += shapes_[input].dims[axis];
    }
  }

  void lower_elementwise(const Node& node, const Elementwise& elementwise) {
    const tw_layout& shape = shapes_[node.outputs[0]];
    // The first input that is not broadcast gives the order, though the caller's only if it must.
    const auto authority = [&](tw_value input) {
      return std::pair(element_count(shapes_[input]),
                       program_.buffers[views_[input].buffer].in_arena());
    };
    const View leader = views_[std::ranges::max(node.inputs, {}, authority)];
    const AxisOrder order = element_count(leader.layout) == element_count(shape)
                                ? leader.broadcast_to(dims_of(shape)).memory_order()
                                : row_major_order(shape.rank);
    Part part = {.rounds = elementwise.rounds(),
                 .inputs = {},
                 .outputs = {place(node.outputs[0], order).permuted(order)}};
    if (element_count(shape) == 0) return;
    InplaceVector<Term, kMaxArity> terms;
    for (const tw_value input : node.inputs)
      terms.push_back(term_for(views_[input], shape, order, part.inputs));
    part.expression = elementwise.expression();
    for_each_term(part.expression, [&](Term& term) {
      term = term.kind == Term::Kind::input ? terms[term.index] : term;
    });
    add(std::move(part));
  }

  // Leaves the part only the product. Filters of one input share the steps before that.
  void quantize_input(const DynamicFilter& filter, Part& part) {
    const View input = part.inputs[kInput];
    if (element_count(input.layout) == 0) return;
    const auto step = [&](const std::shared_ptr<const Operator>& op,
                          const std::vector<View>& inputs) {
      const tw_layout shape = op->infer({&input.layout, 1})[kOutput];
      const View output = allocate(shape, row_major_order(shape.rank));
      add({.op = op, .inputs = inputs, .outputs = {output}});
      return output;
    };
    auto known = std::ranges::find_if(quantized_, [&](const Quantized& each) {
      return each.input == input && each.values.layout.type == filter.quantized_type;
    });
    if (known == quantized_.end()) {
      const View ranges = step(DynamicFilter::measuring(), {input});
      known = quantized_.insert(known, {input, ranges, step(filter.quantizing(), {input, ranges})});
    }
    part.op = filter.product, part.inputs = {known->values, known->ranges};
  }

  // A constant of one element is a number. Any other input is added to the list, unless it is
  // there.
  Term term_for(const View& input, const tw_layout& shape, const AxisOrder& order,
                std::vector<View>& inputs) {
    if (element_count(input.layout) == 1 && program_.buffers[input.buffer].constant)
      return Term::number(constant_values(program_, input)[0]);
    View view = input.broadcast_to(dims_of(shape)).permuted(order);
    const size_t innermost = view.layout.rank != 0 ? view.layout.strides[view.layout.rank - 1] : 0;
    if (innermost != 0 && innermost != element_bytes(view.layout.type)) {
      AxisOrder own;
      for (const size_t axis : order) {
        if (axis + input.layout.rank >= shape.rank)
          own.push_back(axis + input.layout.rank - shape.rank);
      }
      view = copied(input, own).broadcast_to(dims_of(shape)).permuted(order);
    }
    return Term::input(index_in(inputs, view));
  }

  void lower_reduce(const Node& node, const Reduce& reduce) {
    View input = views_[node.inputs[0]];
    const AxisOrder order = input.memory_order();
    if (!input.is_in(order)) input = copied(input, order);
    const std::vector<bool> reduced = reduce.reduced_axes(order.size());
    tw_layout kept = input.layout;
    std::vector<int32_t> axes;
    AxisOrder output_order;
    for (size_t i = 0; i < order.size(); ++i) {
      const size_t axis = order[i];
      if (reduced[axis]) axes.push_back(static_cast<int32_t>(i)), kept.dims[axis] = 1;
      if (reduce.keeps_dims()) output_order.push_back(axis);
      if (!reduce.keeps_dims() && !reduced[axis])
        output_order.push_back(std::count(reduced.begin(), reduced.begin() + axis, false));
    }
    add({.op = std::make_shared<Reduce>(reduce, axes),
         .inputs = {input.permuted(order)},
         .outputs = {
             place(node.outputs[0], output_order).reshaped(dims_of(kept))->permuted(order)}});
  }

  bool lower_norm(const Node& node, const std::optional<Norm>& norm) {
    if (!norm || !norm->op) return norm.has_value();
    name_ = norm->name;
    View input = views_[norm->input];
    if (!input.is_in(norm->order)) input = copied(input, norm->order);
    const View output = place(node.outputs[0], norm->order).permuted(norm->order);
    for (Part& part : parts_of(*norm, input.permuted(norm->order), output, program_))
      add(std::move(part));
    return true;
  }

  bool lower_reordered(const Node& node, const Apply& apply) {
    View input = views_[node.inputs[0]];
    const AxisOrder order = input.memory_order();
    const std::shared_ptr<const Operator> op = apply.op->reordered(order);
    if (!op) return false;
    if (!op->reads(input.permuted(order).layout)) input = copied(input, order);
    add({.op = op,
         .options = apply.options,
         .inputs = {input.permuted(order)},
         .outputs = {place(node.outputs[0], order).permuted(order)}});
    return true;
  }

  // Runs an operator on the planes of a planar image, as if each were an image of one channel. One
  // that enlarges its image works in the order that its output needs, so that any copy is small.
  bool lower_on_planes(const Node& node, const Apply& apply) {
    const AxisOrder planar = {0, 3, 1, 2};
    const auto as_planes = [&](const View& image) {
      const size_t* dims = image.layout.dims;
      return image.permuted(planar).reshaped(
          std::array{dims[0] * dims[3], dims[1], dims[2], size_t{1}});
    };
    View input = views_[node.inputs[0]];
    if (input.layout.rank != 4 || !apply.op->runs_on_planes(input.layout)) return false;
    const bool has_planes = input.is_in(planar) && as_planes(input);
    const bool enlarges = element_count(shapes_[node.outputs[0]]) > 2 * element_count(input.layout);
    if (enlarges ? !leaves_in(node.outputs[0], planar)
                 : !has_planes || apply.op->reads(input.layout))
      return false;
    if (!has_planes) input = copied(input, planar);
    View& output = views_[node.outputs[0]];
    if (!as_planes(place(node.outputs[0], planar))) output = allocate(output.layout, planar);
    add({.op = apply.op,
         .options = apply.options,
         .inputs = {*as_planes(input)},
         .outputs = {*as_planes(output)}});
    return true;
  }

  // ---- Places

  size_t add_buffer(const Buffer& buffer) {
    program_.buffers.push_back(buffer);
    return program_.buffers.size() - 1;
  }

  View allocate(const tw_layout& shape, const AxisOrder& order) {
    const size_t bytes = element_count(shape) * element_bytes(shape.type);
    return View::dense(add_buffer({.address = {Address::Base::arena}, .bytes = bytes}), shape,
                       order);
  }

  // Where a value is to be written, with its axes in this order.
  View place(tw_value value, const AxisOrder& order, const Operator* writer = nullptr,
             size_t depth = 0) {
    if (views_[value].exists()) return views_[value];
    const std::optional<View> wanted = destination(value, order, depth);
    const bool suits = wanted && (writer == nullptr || writer->reads(wanted->layout));
    return views_[value] = suits ? *wanted : allocate(shapes_[value], order);
  }

  // Whether a value reaches the caller in this order, through transposes and elementwise nodes.
  bool leaves_in(tw_value value, AxisOrder order) const {
    while (!callers_views_[value].exists()) {
      if (graph_.values()[value].readers.empty()) return false;
      const Node& reader = graph_.nodes()[graph_.values()[value].readers.back()];
      value = reader.outputs[0];
      if (const auto* transpose = operator_of<Transpose>(reader)) {
        const AxisOrder back = inverse(transpose->permutation);
        for (size_t& axis : order) axis = back[axis];
      } else if (operator_of<Elementwise>(reader) == nullptr ||
                 shapes_[value].rank != order.size()) {
        return false;
      }
    }
    return callers_views_[value].is_in(order);
  }

  // A concatenation is the start of any longer one that begins with the same inputs, as in a dense
  // block.
  View place_concat(const Node& node, const AxisOrder& order, size_t depth = 0) {
    const tw_value output = node.outputs[0];
    const tw_layout& shape = shapes_[output];
    if (views_[output].exists()) return views_[output];
    const size_t axis = checked_axis(std::get<Concat>(node.action).axis, shape.rank);
    const Node* longest = &node;
    for (const size_t index : graph_.values()[node.inputs[0]].readers) {
      const Node& other = graph_.nodes()[index];
      const auto* concat = std::get_if<Concat>(&other.action);
      if (concat != nullptr && other.inputs.size() > longest->inputs.size() &&
          element_count(shape) != 0 &&
          std::ranges::equal(node.inputs, std::span(other.inputs).first(node.inputs.size())) &&
          checked_axis(concat->axis, shape.rank) == axis)
        longest = &other;
    }
    const View whole = place(longest->outputs[0], order, nullptr, depth);
    return views_[output] = whole.sliced(axis, 0, shape.dims[axis]);
  }

  // A place in this order that would spare a later copy of the value.
  std::optional<View> destination(tw_value value, const AxisOrder& order, size_t depth) {
    // Deeper than this, a copy is better than running out of stack.
    constexpr size_t kDeepest = 100;
    if (element_count(shapes_[value]) == 0 || depth == kDeepest) return std::nullopt;
    if (callers_views_[value].exists() && callers_views_[value].is_in(order))
      return callers_views_[value];
    for (const size_t reader : graph_.values()[value].readers) {
      const std::optional<View> offered = offer(graph_.nodes()[reader], value, order, depth + 1);
      if (offered && offered->is_in(order)) return offered;
    }
    return std::nullopt;
  }

  std::optional<View> offer(const Node& reader, tw_value value, const AxisOrder& order,
                            size_t depth) {
    const tw_value output = reader.outputs[0];
    const tw_layout& shape = shapes_[value];
    if (const auto* transpose = operator_of<Transpose>(reader)) {
      const AxisOrder back = inverse(transpose->permutation);
      AxisOrder moved;
      for (const size_t axis : order) moved.push_back(back[axis]);
      const std::optional<View> later = destination(output, moved, depth);
      return later ? std::optional(later->permuted(back)) : std::nullopt;
    }
    if (std::holds_alternative<Reshape>(reader.action)) {
      const std::optional<View> reshaped =
          View::dense(0, shape, order).reshaped(dims_of(shapes_[output]));
      const std::optional<View> later =
          reshaped ? destination(output, reshaped->memory_order(), depth) : std::nullopt;
      return later ? later->reshaped(dims_of(shape)) : std::nullopt;
    }
    const auto* concat = std::get_if<Concat>(&reader.action);
    if (concat == nullptr) return std::nullopt;
    const size_t axis = checked_axis(concat->axis, shape.rank);
    size_t start = 0;
    for (auto input = reader.inputs.begin(); *input != value; ++input)
      start += element_count(shapes_[*input]) != 0 ? shapes_[*input].dims[axis] : 0;
    return place_concat(reader, order, depth).sliced(axis, start, shape.dims[axis]);
  }

  // ---- Operations

  void add(Part part) {
    if (element_count(part.outputs[kOutput].layout) != 0)
      program_.operations.push_back({name_, list_of(std::move(part))});
  }

  void copy(const View& from, const View& to) {
    if (from == to || std::ranges::count(copies_, std::pair(from, to)) != 0) return;
    copies_.emplace_back(from, to);
    add({.op = std::make_shared<Transpose>(row_major_order(from.layout.rank)),
         .inputs = {from},
         .outputs = {to}});
  }

  // A dense copy in this order. Nodes that need the same one share it.
  View copied(const View& view, const AxisOrder& order) {
    const View wanted = View::dense(0, view.layout, order);
    for (const auto& [source, made] : copies_) {
      if (source == view && same_elements(made.layout, wanted.layout) &&
          program_.buffers[made.buffer].in_arena())
        return made;
    }
    const View made = allocate(view.layout, order);
    copy(view, made);
    return made;
  }

  const Graph& graph_;
  const std::vector<tw_layout>& shapes_;
  std::vector<View> views_;          // of each value, once it has one
  std::vector<View> callers_views_;  // of each value that is an output
  std::vector<std::pair<View, View>> copies_;
  struct Quantized {
    View input, ranges, values;
  };
  std::vector<Quantized> quantized_;
  std::string name_;  // of the node in hand
  Program program_;
};

}  // namespace

Program lower(const Graph& graph, std::span<const tw_layout> inputs,
              const std::vector<tw_layout>& shapes) {
  return Lowering(graph, shapes).run(inputs);
}

}  // namespace tw
