// A graph as plain data: values, and nodes that compute them from earlier values.
//
// Nothing here depends on a shape. graph_plan.h turns a graph and its inputs' shapes into steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "src/operators/operator.h"
#include "src/runtime/memory.h"
#include "tilewright.h"

namespace tw {

struct Constant {
  bool operator==(const Constant& other) const;

  tw_layout layout;  // dense
  Storage data;
};

struct Value {
  std::shared_ptr<const Constant> constant;  // null for an input, or a node's output
  std::vector<size_t> readers;               // nodes, in order
  bool is_lengths = false;                   // so it has dimensions, but no elements
};

struct Apply {
  std::shared_ptr<const Operator> op;
  PlanOptions options;
  bool keeps_shape = false;  // so its other inputs must not broadcast the first
};

struct Reshape {
  std::vector<int64_t> dims;  // as tw_graph_add_reshape takes them
};

// Arithmetic on lengths, which are as tw_graph_add_length takes them.
struct Length {
  tw_function function;
  int64_t left, right;
};

// What TW_DIM_OF was given, if the dimension is of that kind.
struct DimOf {
  static std::optional<DimOf> in(int64_t dim);

  uint64_t value;
  size_t axis;
};

struct Slice {
  int32_t axis;
  int64_t start, stop;
  size_t step;
};

struct SplitInto {
  int32_t axis;
  std::vector<size_t> lengths;  // empty for equal parts
};

struct Concat {
  int32_t axis;
};

struct Node {
  std::string name;
  std::variant<Apply, Reshape, Length, Slice, SplitInto, Concat> action;
  std::vector<tw_value> inputs, outputs;
};

// Null if the node applies no operator of this kind.
template <class Kind>
const Kind* operator_of(const Node& node) {
  const auto* apply = std::get_if<Apply>(&node.action);
  return apply != nullptr ? dynamic_cast<const Kind*>(apply->op.get()) : nullptr;
}

struct GraphInput {
  std::string name;
  tw_type type;
  tw_value value;
};

// Each addition either fails and changes nothing, or succeeds.
class Graph {
 public:
  tw_value add_input(const char* name, tw_type type);
  tw_value add_lengths(const char* name);
  tw_value add_length(const char* name, const Length& length);
  tw_value add_constant(const tw_layout& layout, const void* data);
  // Returns the first of the node's outputs, which are consecutive.
  tw_value add_node(const char* name, decltype(Node::action) action,
                    std::span<const tw_value> inputs, size_t output_count);
  tw_value add_batch_norm(const char* name, tw_value input, const tw_batch_norm_desc& desc);
  void add_output(tw_value value);

  // Refuses one that refers to no value.
  void check_dim(int64_t dim) const;
  // As messages call it.
  std::string node_name(const char* given) const;

  const std::vector<Value>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<GraphInput>& inputs() const { return inputs_; }
  const std::vector<tw_value>& outputs() const { return outputs_; }

 private:
  void check_value(tw_value value) const;
  // Makes room for this many values, and returns the first.
  tw_value reserve_values(size_t count);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  std::vector<GraphInput> inputs_;
  std::vector<tw_value> outputs_;
};

}  // namespace tw
