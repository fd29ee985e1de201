// A node is supported if a trial of its translation succeeds. If every node of a model is, and they
// gain, they make one partition. Otherwise the host gets back those that it would fuse with its
// own, the rest are grouped, and each group that gains becomes a partition.
//
// A decomposed LayerNorm or GELU has one input, so its nodes are always in one group: they are
// taken whole, or else left whole for the host to fuse.
#include "integrations/onnxruntime/claims.h"

#include <numeric>

#include "integrations/onnxruntime/gain.h"
#include "integrations/onnxruntime/roles.h"
#include "integrations/onnxruntime/translator.h"

namespace tw::ort {
namespace {

constexpr const char* kNoGain = "it would gain nothing";
constexpr const char* kFusedByHost = "the host may fuse it with a node of its own";

constexpr const char* kNeededApart = "its result is needed outside its partition, or as a tensor";

// Empty if the node is supported.
std::string obstacle(const Node& node, const std::set<std::string>& excluded) try {
  require(node.provider.empty(), "it has a provider already");
  require(!excluded.contains(node.op), "its type is excluded");
  for (const Value* input : node.inputs)
    require(!is_constant(input) || input->data || !excluded.contains(input->producer->op),
            "the type of a node that gives its weights is excluded");
  Builder builder(Builder::Purpose::trial);
  translate(builder, node);
  for (const Value* output : node.outputs) {
    if (output == nullptr || node.leaves_no_tensor()) continue;
    require(output->type != TW_TYPE_NONE, "the library has no such type");
    builder.add_output(*output);
  }
  return "";
} catch (const Refusal& refusal) {
  return refusal.what();
} catch (const client::Error& error) {
  if (error.status == TW_OUT_OF_MEMORY) throw;
  return error.what();
}

std::vector<const Node*> producers(const Node& node) {
  std::vector<const Node*> result;
  for (const auto* values : {&node.inputs, &node.captures}) {
    for (const Value* value : *values) {
      if (value != nullptr && value->producer != nullptr) result.push_back(value->producer);
    }
  }
  return result;
}

std::vector<const Node*> readers(const Node& node) {
  std::vector<const Node*> result;
  for (const Value* value : node.outputs) {
    if (value != nullptr) result.insert(result.end(), value->readers.begin(), value->readers.end());
  }
  return result;
}

bool is_one_of(const Node* node, std::initializer_list<std::string_view> types) {
  return node != nullptr && node->is_one_of(types);
}

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }
  size_t find(size_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }
  void join(size_t a, size_t b) { parents_[find(a)] = find(b); }

 private:
  std::vector<size_t> parents_;
};

class Partitioner {
 public:
  Partitioner(const Model& model, Claims& claims)
      : nodes_(model.nodes), claims_(claims), leading_(nodes_.size()) {}

  void run(const Options& options) {
    for (const Node& node : nodes_) {
      if (node.op == "MatMul" && is_cheap(&node) && follows_hosts_softmax(node.input(0)->producer))
        leave_attention(node);
    }
    do {
      leave_edges();
    } while (leave_stranded());
    for (std::vector<const Node*>& group : groups()) {
      if (group.empty()) continue;
      if (options.force || gains(group, false, options.precision)) {
        claims_.partitions.push_back(std::move(group));
      } else {
        for (const Node* node : group) leave(*node, kNoGain);
      }
    }
  }

  // Leaves the nodes that have no tensor to give, yet are needed outside their group, and those
  // that need such nodes. Lengths that are not computed as such must come from the host. Returns
  // whether it left any. As a whole, all nodes are in one group.
  bool leave_stranded(bool as_whole = false) {
    std::vector<size_t> group_of(nodes_.size());
    const auto all = as_whole ? std::vector<std::vector<const Node*>>() : groups();
    for (size_t i = 0; i < all.size(); ++i) {
      for (const Node* node : all[i]) group_of[node->index] = i;
    }
    const auto before = std::ranges::count(claims_.reasons, "");
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node& node = nodes_[i];
      const auto is_beside = [&](const Node* reader) {
        const bool continues_layer =
            (reader->role == Role::part || reader->role == Role::dynamic_layer) &&
            !reader->op.starts_with("DynamicQuantize");
        return is_ours(reader) && group_of[reader->index] == group_of[node.index] &&
               (node.role == Role::lengths || continues_layer);
      };
      const auto is_output = [](const Value* value) {
        return value != nullptr && value->is_output;
      };
      if (node.leaves_no_tensor() && (!std::ranges::all_of(readers(node), is_beside) ||
                                      std::ranges::any_of(node.outputs, is_output)))
        leave(node, kNeededApart);
      for (size_t i = 0; i < node.inputs.size() && is_ours(&node); ++i) {
        const Node* source = node.inputs[i] != nullptr ? node.inputs[i]->producer : nullptr;
        if (source != nullptr && source->role != Role::lengths && reads_lengths(node, i))
          leave(*source, kNeededApart);
      }
    }
    for (const Node& node : nodes_) {
      const std::optional<DynamicLayer> layer = DynamicLayer::ending_at(node);
      if (layer &&
          !std::ranges::all_of(layer->parts, [&](const Node* part) { return is_ours(part); }))
        leave(node, "another part of its layer is left");
    }
    return std::ranges::count(claims_.reasons, "") != before;
  }

 private:
  bool is_ours(const Node* node) const { return claims_.reasons[node->index].empty(); }
  bool is_cheap(const Node* node) const { return is_ours(node) && !is_layer(*node); }
  void leave(const Node& node, const char* reason) {
    if (is_ours(&node)) claims_.reasons[node.index] = reason;
  }

  // Exporters put a cast, a mask or a dropout between attention's Softmax and its second product.
  bool follows_hosts_softmax(const Node* node, int steps = 3) const {
    if (is_one_of(node, {"Softmax"})) return !is_ours(node);
    return steps != 0 && is_one_of(node, {"Cast", "Dropout", "Mul", "Where"}) &&
           std::ranges::any_of(producers(*node), [&](const Node* each) {
             return follows_hosts_softmax(each, steps - 1);
           });
  }

  // The host fuses attention from its projections to the merging of its heads.
  void leave_attention(const Node& second_product) {
    const Node* last = &second_product;
    while (is_one_of(last->outputs[0]->sole_reader(), {"Reshape", "Transpose"}))
      last = last->outputs[0]->sole_reader();
    std::set<const Node*> seen;
    for (std::vector<const Node*> pending = {last}; !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      const bool is_part = is_one_of(node, {"Add", "Cast", "Div", "Dropout", "MatMul", "Mul",
                                            "Reshape", "Softmax", "Split", "Transpose", "Where"});
      if (!is_part || !seen.insert(node).second) continue;
      leave(*node, kFusedByHost);
      const bool is_projection = node->op == "MatMul" && is_constant(node->input(1));
      if (!is_projection) std::ranges::copy(producers(*node), std::back_inserter(pending));
    }
  }

  // The host has kernels for u8, and turns s8 into that only where it has both the QuantizeLinear
  // and the DequantizeLinear. But a convolution or a pool needs its own QuantizeLinear to run in
  // integers.
  bool starts_hosts_s8_pair(const Node& node) const {
    if (node.op != "QuantizeLinear" || node.outputs[0]->type != TW_S8) return false;
    const Node* source = node.input(0)->producer;
    if (is_one_of(source, {"Clip", "Relu"})) source = source->input(0)->producer;
    return is_one_of(node.outputs[0]->sole_reader(), {"DequantizeLinear"}) &&
           (source == nullptr || !is_ours(source) || !is_layer(*source));
  }

  // The host fuses its nodes with the QuantizeLinear after them and the DequantizeLinear before.
  // And a leading node that the host reads would make the host wait for a partition, and so cut it
  // in two.
  void leave_edges() {
    const auto all_ours = [&](const std::vector<const Node*>& nodes) {
      return std::ranges::all_of(nodes, [&](const Node* node) { return is_ours(node); });
    };
    for (const Node& node : nodes_) {
      if (node.op == "QuantizeLinear" && !all_ours(producers(node))) leave(node, kFusedByHost);
      leading_[node.index] =
          is_cheap(&node) && std::ranges::all_of(producers(node), [&](const Node* each) {
            return !is_ours(each) || leading_[each->index];
          });
    }
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node& node = nodes_[i];
      if (all_ours(readers(node))) continue;
      if (node.op == "DequantizeLinear" || starts_hosts_s8_pair(node)) leave(node, kFusedByHost);
      if (leading_[node.index]) leave(node, kNoGain);
    }
  }

  // A node's stage counts the times that a path to it has gone from our nodes to the host's. No
  // path between our nodes of one stage can then lead through the host.
  std::vector<size_t> stages() const {
    std::vector<size_t> stage(nodes_.size());
    for (const Node& node : nodes_) {
      for (const Node* source : producers(node)) {
        const size_t earliest = stage[source->index] + (is_ours(source) && !is_ours(&node) ? 1 : 0);
        stage[node.index] = std::max(stage[node.index], earliest);
      }
    }
    // A node that only prepares an input goes with the first that reads it.
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node& node = nodes_[i];
      const std::vector<const Node*> later = readers(node);
      if (!is_ours(&node) || later.empty() ||
          !(leading_[node.index] || node.leaves_no_tensor() || node.op == "DequantizeLinear"))
        continue;
      stage[node.index] = SIZE_MAX;
      for (const Node* reader : later)
        stage[node.index] = std::min(stage[node.index], stage[reader->index]);
    }
    return stage;
  }

  // The connected nodes of each stage.
  std::vector<std::vector<const Node*>> groups() const {
    const std::vector<size_t> stage = stages();
    DisjointSets sets(nodes_.size());
    for (const Node& node : nodes_) {
      for (const Node* source : producers(node)) {
        if (is_ours(&node) && is_ours(source) && stage[source->index] == stage[node.index])
          sets.join(source->index, node.index);
      }
    }
    std::vector<std::vector<const Node*>> members(nodes_.size());
    for (const Node& node : nodes_) {
      if (is_ours(&node)) members[sets.find(node.index)].push_back(&node);
    }
    return members;
  }

  const std::deque<Node>& nodes_;
  Claims& claims_;
  std::vector<bool> leading_;  // cheap, and reached by no path of our nodes from a layer
};

}  // namespace

Claims claim(const Model& model, const Options& options, bool is_subgraph) {
  Claims claims;
  std::vector<const Node*> all;
  for (const Node& node : model.nodes) {
    claims.reasons.push_back(obstacle(node, options.excluded));
    all.push_back(&node);
  }
  Partitioner partitioner(model, claims);
  while (partitioner.leave_stranded(true)) {
  }
  if (!is_subgraph && !all.empty() && std::ranges::all_of(claims.reasons, &std::string::empty) &&
      (options.force || gains(all, true, options.precision))) {
    claims.partitions.push_back(std::move(all));
  } else {
    partitioner.run(options);
  }
  return claims;
}

}  // namespace tw::ort
