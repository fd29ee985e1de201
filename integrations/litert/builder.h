// What a translator builds with: the library's graph, and the value in it for each of the host's
// tensors.
#pragma once

#include <array>
#include <functional>

#include "client/graph.h"
#include "integrations/litert/model.h"

namespace tw::litert {

// By the index of their node. A node's trial packs its weights, and its partition takes them over.
using PackedOperators = std::map<int32_t, client::Operator>;

tw_clamp clamp_of(Activation activation);

class Builder {
 public:
  Builder(const Model& given, PackedOperators& packed, tw_precision precision)
      : model(given), graph(precision), packed_(packed) {}

  // The graph gets an input when a node first reads a tensor that no earlier node has written.
  const std::vector<int32_t>& inputs() const { return inputs_; }
  void begin(const Node& node);
  const std::string& name() const { return name_; }

  // A tensor of f32, s8 or u8, as it is.
  tw_value stored(int32_t tensor);
  // In f32. The graph keeps values in 8 bits between this and `give_real`, wherever it can.
  tw_value real(int32_t tensor);
  // In the type and the quantization of the node's first output.
  tw_value like_output(int32_t tensor);
  tw_value number(float value) { return graph.constant(client::dense(TW_F32, {}), &value); }

  tw_value apply(const client::Operator& op, const client::Values& inputs) {
    return graph.apply(name_, op, inputs);
  }
  tw_value apply_packed(const std::function<client::Operator()>& create, tw_value x);
  tw_value function(tw_function which, const client::Values& inputs, float alpha = 0,
                    float beta = 0) {
    return graph.function(name_, which, inputs, alpha, beta);
  }

  // These set one of the node's outputs.
  void give(tw_value y, size_t place = 0) { values_[node_->outputs[place]] = y; }
  void give_real(tw_value y, Activation activation = Activation::none);

  bool are_alike(int32_t first, int32_t second) const;

  // An image with a border of zeros, which a convolution can add for nothing.
  struct Bordered {
    tw_value image;
    std::array<size_t, 4> border;  // as in tw_window
  };
  std::map<int32_t, Bordered> bordered;

  const Model& model;

  client::Graph graph;

 private:
  tw_value quantized_for_output(tw_value y);

  PackedOperators& packed_;
  const Node* node_ = nullptr;
  std::string name_;
  std::map<int32_t, tw_value> values_;
  std::vector<int32_t> inputs_;
};

}  // namespace tw::litert
