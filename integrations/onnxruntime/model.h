// A graph of ONNX Runtime's, as plain data.
#pragma once

#include <algorithm>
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
using Floats = std::vector<float>;

struct Node;

struct Value {
  // The node that alone reads the value, or null.
  const Node* sole_reader() const {
    return readers.size() == 1 && !is_output ? readers[0] : nullptr;
  }

  std::string name;
  tw_type type = TW_TYPE_NONE;  // also for the types that the library lacks
  bool is_bool = false;         // which is TW_U8
  // A length that is not known is negative. Unless the value is a constant, the others may be left
  // over from an earlier version of the model, so no result may depend on them.
  std::optional<Integers> shape;
  std::function<const void*()> data;  // set for initializers; it lasts as long as the graph
  const Node* producer = nullptr;
  std::vector<const Node*> readers;  // once for each use
  bool is_output = false;
};

// roles.h explains these.
enum class Role : uint8_t { tensors, lengths, part, dynamic_layer };

struct Node {
  // These two are null for an optional one that is left out.
  const Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  const Value* output(size_t index) const {
    return index < outputs.size() ? outputs[index] : nullptr;
  }
  bool is_one_of(std::initializer_list<std::string_view> types) const {
    return std::ranges::count(types, op) != 0;
  }
  bool leaves_no_tensor() const { return role == Role::lengths || role == Role::part; }
  bool has(const char* key) const { return attributes.contains(key); }
  template <class T>
  T attribute(const char* key, const T& otherwise) const {
    const auto found = attributes.find(key);
    const T* value = found != attributes.end() ? std::get_if<T>(&found->second) : nullptr;
    return value != nullptr ? *value : otherwise;
  }
  int64_t integer(const char* key, int64_t otherwise) const { return attribute(key, otherwise); }
  std::string text(const char* key, const std::string& otherwise) const {
    return attribute(key, otherwise);
  }

  const OrtNode* handle = nullptr;
  size_t index = 0;  // in the graph's order, in which producers come first
  std::string name, op, domain;
  int version = 0;
  Role role = Role::tensors;
  std::string provider;  // that the host has given it to already, if any
  std::vector<const Value*> inputs, outputs;
  std::vector<const Value*> captures;  // what its subgraphs read
  std::map<std::string, std::variant<int64_t, float, std::string, Integers, Floats>> attributes;
};

struct Model {
  explicit Model(const OrtGraph* graph);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  std::string name;
  std::deque<Node> nodes;
  std::map<std::string, Value> values;
};

}  // namespace tw::ort
