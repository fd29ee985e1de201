// Entry points that build a graph.
#include <algorithm>

#include "src/api/boundary.h"
#include "src/api/graph_handles.h"
#include "src/dispatch/machine.h"

namespace {

using tw::Graph;
using tw::non_null;

// `add` returns the first of `count` new values.
template <class Add>
tw_status add_values(tw_graph* graph, tw_value* values, size_t count, Add add) {
  return tw::to_status_in_default_mode([&] {
    non_null(graph, "graph");
    if (count != 0) non_null(values, "the place for the new value");
    const tw_value first = add(graph->graph);
    graph->plans.clear();
    for (size_t i = 0; i < count; ++i) values[i] = first + i;
  });
}

// The same, with the node's name in any message.
template <class Add>
tw_status add_node(tw_graph* graph, const char* name, tw_value* outputs, size_t count, Add add) {
  return add_values(graph, outputs, count, [&](Graph& target) {
    return tw::in_context("node", target.node_name(name), [&] { return add(target); });
  });
}

template <class T>
std::span<const T> list(const T* first, size_t count, size_t limit, const char* name) {
  if (count > limit) tw::invalid("there are %zu %s: the limit is %zu", count, name, limit);
  return {count != 0 ? non_null(first, name) : first, count};
}

}  // namespace

tw_status tw_graph_create(tw_graph** graph) {
  return tw::to_status([&] {
    non_null(graph, "graph");
    tw::machine();  // reports a bad TILEWRIGHT_MAX_ISA
    *graph = new tw_graph;
  });
}

void tw_graph_destroy(tw_graph* graph) { delete graph; }

tw_status tw_graph_add_input(tw_graph* graph, const char* name, tw_type type, tw_value* value) {
  return add_values(graph, value, 1, [&](Graph& target) { return target.add_input(name, type); });
}

tw_status tw_graph_add_constant(tw_graph* graph, const tw_layout* layout, const void* data,
                                tw_value* value) {
  return add_values(graph, value, 1, [&](Graph& target) {
    return target.add_constant(*non_null(layout, "layout"), data);
  });
}

tw_status tw_graph_add_output(tw_graph* graph, tw_value value) {
  return add_values(graph, nullptr, 0,
                    [&](Graph& target) { return target.add_output(value), value; });
}

tw_status tw_graph_add_node(tw_graph* graph, const tw_node_desc* desc, tw_value* outputs) {
  tw_node_desc node = {};
  if (const tw_status status = tw::to_status([&] { node = tw::read_struct(desc, "desc"); });
      status != TW_OK)
    return status;
  const size_t output_count = node.op != nullptr ? node.op->op->output_count() : 0;
  return add_node(graph, node.name, outputs, output_count, [&](Graph& target) {
    const auto& op = non_null(node.op, "op")->op;
    const size_t most = op->arity() + op->optional_inputs();
    if (node.input_count < op->arity() || node.input_count > most)
      tw::invalid("it has %zu inputs, but its operator takes %zu", node.input_count, op->arity());
    const tw::Apply apply = {
        .op = op,
        .options = {.algorithm = node.algorithm != nullptr ? node.algorithm : "auto",
                    .max_weight_bytes = node.max_weight_bytes,
                    .fast = tw::is_fast(node.precision)}};
    return target.add_node(node.name, apply, list(node.inputs, node.input_count, most, "inputs"),
                           output_count);
  });
}

tw_status tw_graph_add_batch_norm(tw_graph* graph, const char* name, tw_value input,
                                  const tw_batch_norm_desc* desc, tw_value* output) {
  return add_node(graph, name, output, 1, [&](Graph& target) {
    return target.add_batch_norm(name, input, tw::read_struct(desc, "desc"));
  });
}

tw_status tw_graph_add_reshape(tw_graph* graph, const char* name, tw_value input,
                               const int64_t* dims, size_t rank, tw_value* output) {
  return add_node(graph, name, output, 1, [&](Graph& target) {
    const auto given = list(dims, rank, TW_MAX_RANK, "dims");
    if (std::ranges::count(given, TW_INFERRED_DIM) > 1)
      tw::invalid("only one dimension can be inferred");
    for (const int64_t dim : given) target.check_dim(dim);
    return target.add_node(name, tw::Reshape{{given.begin(), given.end()}}, {&input, 1}, 1);
  });
}

tw_status tw_graph_add_lengths(tw_graph* graph, const char* name, tw_value* value) {
  return add_values(graph, value, 1, [&](Graph& target) { return target.add_lengths(name); });
}

tw_status tw_graph_add_length(tw_graph* graph, const char* name, tw_function function, int64_t left,
                              int64_t right, tw_value* output) {
  return add_node(graph, name, output, 1, [&](Graph& target) {
    return target.add_length(name, {function, left, right});
  });
}

tw_status tw_graph_add_slice(tw_graph* graph, const char* name, tw_value input, int32_t axis,
                             int64_t start, int64_t stop, int64_t step, tw_value* output) {
  return add_node(graph, name, output, 1, [&](Graph& target) {
    if (step == 0) tw::invalid("step is 0");
    if (step < 0)
      tw::unsupported("step is %lld: it must be positive", static_cast<long long>(step));
    const tw::Slice slice = {axis, start, stop,
                             static_cast<size_t>(std::min<int64_t>(step, tw::kMaxBytes))};
    return target.add_node(name, slice, {&input, 1}, 1);
  });
}

tw_status tw_graph_add_split(tw_graph* graph, const char* name, tw_value input, int32_t axis,
                             const size_t* lengths, size_t count, tw_value* outputs) {
  return add_node(graph, name, outputs, count, [&](Graph& target) {
    if (count == 0) tw::invalid("count is 0: it must be at least 1");
    const auto given = list(lengths, lengths != nullptr ? count : 0, TW_MAX_VALUES, "parts");
    return target.add_node(name, tw::SplitInto{axis, {given.begin(), given.end()}}, {&input, 1},
                           count);
  });
}

tw_status tw_graph_add_concat(tw_graph* graph, const char* name, const tw_value* inputs,
                              size_t count, int32_t axis, tw_value* output) {
  return add_node(graph, name, output, 1, [&](Graph& target) {
    if (count == 0) tw::invalid("it has no inputs");
    return target.add_node(name, tw::Concat{axis}, list(inputs, count, TW_MAX_VALUES, "inputs"), 1);
  });
}
