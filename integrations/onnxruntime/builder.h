// What a translator builds with: the library's graph, and the tensor in it for each of the host's
// values.
//
// A tensor need not have its value's type. Between nodes the host keeps f16 values in f32, and so
// does this. A dequantized value stays in 8 bits until a node needs its floats, so that moving it
// or convolving it converts nothing.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "client/graph.h"
#include "integrations/onnxruntime/operands.h"

namespace tw::ort {

struct Tensor {
  // Another tensor whose elements mean the same.
  Tensor with(tw_value other) const { return {other, type, quantization}; }
  bool is_stored_like(const Tensor& other) const;

  tw_value value = 0;
  tw_type type = TW_TYPE_NONE;
  std::optional<tw_quantization> quantization = std::nullopt;  // if it stands for floats
};

class Builder {
 public:
  enum class Purpose : uint8_t {
    trial,      // only to learn whether a node is supported
    lone_node,  // a partition with no values between nodes
    partition,
  };

  explicit Builder(Purpose purpose, tw_precision precision = TW_FULL)
      : purpose_(purpose), graph_(precision) {}

  // ---- For whoever drives the translation

  // The graph gets an input when a node first reads a value that no earlier node has given.
  struct Input {
    const Value* value;
    size_t lengths;  // how many it holds, if it is read as those and not as a tensor; otherwise 0
  };
  const std::vector<Input>& inputs() const { return inputs_; }
  void add_output(const Value& value);
  // Names what is added from now on, in the library's messages.
  void begin(const Node& node) { name_ = node.name.empty() ? node.op : node.name; }
  void bind(const Value* value, const Tensor& tensor) { tensors_[value] = tensor; }
  void bind_lengths(const Value* value, const Integers& dims) { lengths_[value] = dims; }
  bool is_bound(const Value* value) const { return tensors_.contains(value); }
  client::Graph finish() && { return std::move(graph_); }

  // ---- A node's inputs

  // As it is, for a node that only moves elements.
  Tensor stored(const Value* value);
  // Refuses a value that is not f32 or f16.
  Tensor f32(const Value* value);
  // The same for a node that is one operator of the library's, which may then read f16 itself.
  Tensor floating(const Value* value);
  // As dimensions for a reshape. Numbers are at least TW_INFERRED_DIM.
  Integers lengths(const Value* value);
  int64_t length(tw_function which, int64_t left, int64_t right) {
    return graph_.length(name_, which, left, right);
  }
  Tensor number(float value);
  Tensor ones(const std::vector<size_t>& shape);

  // ---- Nodes. Unless it is given, a result's type is that of the first input.

  Tensor apply(const client::Operator& op, const std::vector<Tensor>& inputs);
  // For an operator that packs weights. A trial does not call `create`, so the translator must have
  // refused whatever that would.
  Tensor apply_packed(const std::function<client::Operator()>& create, const Tensor& x);
  Tensor function(tw_function which, const std::vector<Tensor>& inputs, float alpha = 0,
                  float beta = 0);
  Tensor select(const Tensor& condition, const Tensor& x, const Tensor& otherwise) {
    return x.with(function(TW_SELECT, {condition, x, otherwise}).value);
  }
  // Returns x if the addend is left out.
  Tensor plus(const Tensor& x, const Value* addend);
  Tensor convert(tw_function which, const Tensor& x, tw_type type,
                 tw_quantization quantization = TW_QUANTIZATION_INIT);
  Tensor batch_norm(const Tensor& x, const tw_batch_norm_desc& desc);
  Tensor transpose(const Tensor& x, const std::vector<int32_t>& permutation);
  Tensor reshape(const Tensor& x, const Integers& dims);
  Tensor slice(const Tensor& x, int32_t axis, int64_t start, int64_t stop, int64_t step);
  std::vector<Tensor> split(const Tensor& x, int32_t axis, size_t count, const size_t* lengths);
  // Returns x, but fails any run in which that axis has another length.
  Tensor checked(const Tensor& x, int32_t axis, size_t length);
  Tensor concat(const std::vector<Tensor>& inputs, int32_t axis);

 private:
  Tensor f32_constant(const Value& value);

  Purpose purpose_;
  client::Graph graph_;
  std::string name_;
  std::map<const Value*, Tensor> tensors_, f32_tensors_;
  std::map<const Value*, Integers> lengths_;
  std::vector<Input> inputs_;
};

}  // namespace tw::ort
