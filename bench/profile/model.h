// A network as a graph, with seeded weights and inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/profile/layer.h"
#include "client/graph.h"

namespace tw::bench {

struct Settings {
  tw_type type = TW_F32;
  tw_type weight_type =
      TW_TYPE_NONE;  // by default that of the tensors, or s8 if they are quantized
  std::string algorithm = "auto";
  tw_precision precision = TW_FULL;
  bool warm = false;
};

class Model {
 public:
  // What the layers that were fused into one step amount to.
  struct Work {
    size_t bytes() const { return input_bytes + weight_bytes + output_bytes; }

    std::string name, shape;
    size_t input_bytes = 0, weight_bytes = 0, output_bytes = 0;
    double direct_multiply_adds = 0;  // of the filters
  };

  Model(const Network& network, const Settings& settings);

  const client::Graph& graph() const { return graph_; }
  const std::vector<tw_layout>& input_layouts() const { return input_layouts_; }
  const std::vector<client::Bytes>& inputs() const { return inputs_; }
  double creation_seconds() const { return creation_seconds_; }
  Work work_of(const std::string& step_name) const;

 private:
  struct Node {
    Layer layer;
    client::Values inputs;
    tw_value output = 0;
    size_t weight_bytes = 0;
  };

  tw_layout layout_of(tw_value value) const;
  client::Values find_sources(const Layer& layer);
  tw_value add_function(const Node& node, bool feeds_function);
  tw_value add_operator(Node& node, tw_clamp clamp);
  std::string algorithm_for(const Layer& layer, const client::Operator& op) const;

  Settings settings_;
  bool alone_;  // whether it is one operator, perhaps with a residual and an activation
  client::Graph graph_;
  std::vector<Node> nodes_;
  std::map<std::string, tw_value> values_;
  std::vector<tw_layout> input_layouts_, shapes_;
  std::vector<client::Bytes> inputs_;
  double creation_seconds_ = 0;
};

}  // namespace tw::bench
