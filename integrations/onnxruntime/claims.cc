#include "integrations/onnxruntime/claims.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace tw::ort {
namespace {

constexpr int kLatestOpset = 28;

Layer match(const Node& node, const std::vector<bool>& taken) {
  static const std::map<std::string, void (*)(Match&)> matchers = {
      {"AveragePool", match_pool},
      {"BatchNormalization", match_batch_norm},
      {"Concat", match_concat},
      {"Conv", match_conv},
      {"ConvTranspose", match_conv_transpose},
      {"DepthToSpace", match_blocks},
      {"Gemm", match_matrix_product},
      {"GlobalAveragePool", match_pool},
      {"GlobalMaxPool", match_pool},
      {"MatMul", match_matrix_product},
      {"MaxPool", match_pool},
      {"QLinearConv", match_conv},
      {"ReduceMax", match_reduce},
      {"ReduceMean", match_reduce},
      {"ReduceMin", match_reduce},
      {"ReduceSum", match_reduce},
      {"Reshape", match_reshape},
      {"Resize", match_resize},
      {"SpaceToDepth", match_blocks},
      {"Transpose", match_transpose}};
  const auto found = matchers.find(node.op);
  need(!node.is("Add") && !node.is("Relu") && !node.is("Clip"),
       "it is computed only as part of a layer before it");
  need(found != matchers.end() && node.is(node.op.c_str()), "the library has no such operator");
  need(node.version <= kLatestOpset, "its version is later than the provider knows");
  Match attempt(node, taken);
  // The host would fuse such a node with its neighbours, into one on codes.
  const bool takes_codes = found->second == match_conv || found->second == match_pool ||
                           found->second == match_transpose;
  need(takes_codes || node.is_nhwc() ||
           std::ranges::none_of(node.inputs,
                                [](const Value* input) {
                                  return input != nullptr && input->producer != nullptr &&
                                         input->producer->op == "DequantizeLinear";
                                }),
       "the host computes it on codes");
  try {
    found->second(attempt);
  } catch (const client::Error& error) {
    if (error.status == TW_OUT_OF_MEMORY) throw;
    throw Left{error.what()};
  }
  // The host has no kernels for the nodes that it has moved to NHWC.
  if (node.is_nhwc()) attempt.layer.worth = Worth::gains;
  return attempt.layer;
}

// Disjoint sets.
struct Sets {
  explicit Sets(size_t count) : parents(count) { std::iota(parents.begin(), parents.end(), 0); }
  size_t find(size_t item) {
    while (parents[item] != item) item = parents[item] = parents[parents[item]];
    return item;
  }
  void join(size_t a, size_t b) { parents[find(a)] = find(b); }

  std::vector<size_t> parents;
};

}  // namespace

Claims::Claims(const Graph& graph) : reasons(graph.nodes.size()), graph_(graph) {
  std::vector<bool> taken(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (taken[node.index]) continue;
    try {
      layers.push_back(match(node, taken));
      for (const Node* member : layers.back().nodes)
        taken[member->index] = true, reasons[member->index].clear();
    } catch (const Left& left) {
      reasons[node.index] = left.reason;
    }
  }
  std::ranges::sort(layers, {}, [](const Layer& layer) { return layer.nodes.back()->index; });
}

// A node's stage counts the times that a path to it has gone from a layer to the host. No path
// between layers of one stage can then lead through the host.
std::vector<std::vector<const Node*>> Claims::groups() {
  const size_t count = graph_.nodes.size();
  const auto ours = [&](const Node* node) { return reasons[node->index].empty(); };
  std::vector<size_t> stages(count);
  Sets sets(count);
  auto layer = layers.begin();
  for (const Node& node : graph_.nodes) {
    const bool ends_layer = layer != layers.end() && layer->nodes.back() == &node;
    if (ours(&node) && !ends_layer) continue;
    std::vector<const Value*> inputs = ends_layer ? layer->inputs : node.inputs;
    inputs.insert(inputs.end(), node.captures.begin(), node.captures.end());
    std::erase_if(
        inputs, [](const Value* value) { return value == nullptr || value->producer == nullptr; });
    size_t& stage = stages[node.index];
    for (const Value* input : inputs)
      stage = std::max(
          stage, stages[input->producer->index] + (ours(input->producer) && !ends_layer ? 1 : 0));
    if (!ends_layer) continue;
    for (const Value* input : inputs) {
      if (ours(input->producer) && stages[input->producer->index] == stage)
        sets.join(input->producer->index, node.index);
    }
    ++layer;
  }

  std::map<size_t, std::vector<const Layer*>> members;
  for (const Layer& each : layers) members[sets.find(each.nodes.back()->index)].push_back(&each);
  const bool takes_all = std::ranges::all_of(reasons, &std::string::empty);
  std::vector<std::vector<const Node*>> result;
  for (const auto& [root, group] : members) {
    std::vector<const Node*> nodes;
    Worth worth = Worth::glue;
    for (const Layer* each : group) {
      nodes.insert(nodes.end(), each->nodes.begin(), each->nodes.end());
      worth = std::max(worth, each->worth);
    }
    if (worth == Worth::gains || (worth == Worth::even && takes_all)) {
      result.push_back(nodes);
    } else {
      for (const Node* node : nodes)
        reasons[node->index] = "it lies between nodes of the host's, and would gain nothing";
    }
  }
  return result;
}

}  // namespace tw::ort
