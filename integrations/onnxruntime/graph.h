// A graph of ONNX Runtime's, as plain data.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilewright.h"

struct OrtGraph;
struct OrtNode;

namespace tw::ort {

using Integers = std::vector<int64_t>;

struct Node;

struct Value {
  size_t count() const;  // of a constant's elements

  std::string name;
  tw_type type = TW_TYPE_NONE;    // also for the types that the library lacks
  std::optional<Integers> shape;  // a length that is not known is negative
  // Set for constants. The data lasts as long as the graph.
  std::function<const void*()> data;
  const Node* producer = nullptr;
  std::vector<const Node*> consumers;  // once for each use
  bool is_output = false;
};

struct Node {
  // Null for an optional one that is left out.
  const Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  bool is(const char* name) const { return op == name && (domain.empty() || is_nhwc()); }
  bool is_nhwc() const { return domain == "com.ms.internal.nhwc"; }
  template <class T>
  T attribute(const char* key, const T& otherwise) const {
    const auto found = attributes.find(key);
    const T* value = found != attributes.end() ? std::get_if<T>(&found->second) : nullptr;
    return value != nullptr ? *value : otherwise;
  }
  int64_t integer(const char* key, int64_t otherwise) const { return attribute(key, otherwise); }

  const OrtNode* handle;
  size_t index;  // in the graph's order, in which producers come first
  std::string name, op, domain;
  int version;
  std::vector<const Value*> inputs, outputs;
  std::vector<const Value*> captures;  // what its subgraphs read
  std::map<std::string, std::variant<int64_t, float, std::string, Integers>> attributes;
};

struct Graph {
  explicit Graph(const OrtGraph* graph);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  std::string name;
  std::deque<Node> nodes;
  std::map<std::string, Value> values;
};

}  // namespace tw::ort
