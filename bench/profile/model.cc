#include "bench/profile/model.h"

#include <cmath>
#include <functional>
#include <numeric>
#include <optional>

#include "bench/profile/timing.h"
#include "bench/profile/values.h"
#include "src/api/boundary.h"
#include "src/api/graph_handles.h"
#include "src/graph/shapes.h"

namespace tw::bench {
namespace {

// The length of each output's sum. It is a double so that absurd flags cannot overflow it.
double depth_of(const Layer& layer) {
  return std::ceil(1.0 * layer.input.back() / layer.groups) * layer.window.kernel[0] *
         layer.window.kernel[1];
}

client::Bytes random_weights(const Layer& layer, tw_type type) {
  const double count =
      layer.constant_right
          ? std::accumulate(layer.right.begin(), layer.right.end(), 1.0, std::multiplies())
          : depth_of(layer) * layer.outputs;
  if (count > 0x1p34) throw std::runtime_error("the weights would pass 64 GiB");
  return random_values(type, static_cast<size_t>(count),
                       static_cast<float>(layer.gain * std::sqrt(2 / depth_of(layer))));
}

struct Weights {
  tw_type tensor_type, type;
  client::Bytes values;
  tw_clamp clamp;
};

template <class Desc>
client::Operator create_filter(tw_status (*constructor)(const Desc*, tw_operator**), Desc desc,
                               const Layer& layer, const Weights& weights) {
  const std::vector<int32_t> bias(layer.outputs);  // zeros, as floats too
  const float scale = 1e-3F;
  desc.input_channels = layer.input.back();
  desc.output_channels = layer.outputs;
  desc.weights = weights.values.data();
  desc.bias = bias.data();
  desc.clamp = weights.clamp;
  desc.arithmetic = {weights.tensor_type, weights.type, {1, 0}, {1, 0}, &scale, 1, 0};
  return client::create(constructor, &desc);
}

client::Operator create_operator(const Layer& layer, const Weights& weights) {
  switch (layer.kind) {
    case Kind::conv: {
      tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
      desc.window = layer.window;
      desc.groups = layer.groups;
      return create_filter(tw_conv2d_create, desc, layer, weights);
    }
    case Kind::fully_connected:
      return create_filter<tw_fully_connected_desc>(tw_fully_connected_create,
                                                    TW_FULLY_CONNECTED_DESC_INIT, layer, weights);
    case Kind::matmul: {
      tw_matmul_desc desc = layer.matmul;
      if (layer.constant_right)
        desc.right = weights.values.data(),
        desc.right_layout = client::dense(weights.type, layer.right);
      return client::create(tw_matmul_create, &desc);
    }
    case Kind::max_pool: {
      tw_max_pool2d_desc desc = TW_MAX_POOL2D_DESC_INIT;
      desc.pooling.window = layer.window;
      return client::create(tw_max_pool2d_create, &desc);
    }
    case Kind::average_pool: {
      tw_average_pool2d_desc desc = TW_AVERAGE_POOL2D_DESC_INIT;
      desc.pooling.window = layer.window;
      return client::create(tw_average_pool2d_create, &desc);
    }
    case Kind::transpose: {
      const tw_transpose_desc desc = {sizeof desc, layer.axes.data(), layer.axes.size()};
      return client::create(tw_transpose_create, &desc);
    }
    case Kind::depth_to_space:
      return client::create(tw_depth_to_space_create, &layer.blocks);
    case Kind::space_to_depth:
      return client::create(tw_space_to_depth_create, &layer.blocks);
    case Kind::pack:
      return client::create(tw_pack_create, &layer.pack);
    case Kind::reduce: {
      tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
      desc.kind = layer.reduction;
      desc.axes = layer.axes.data();
      desc.axis_count = layer.axes.size();
      return client::create(tw_reduce_create, &desc);
    }
    default:
      return nullptr;
  }
}

// The bounds of a layer that only clamps.
std::optional<tw_clamp> clamp_of(const Layer& layer) {
  const tw_elementwise_desc& desc = layer.elementwise;
  if (desc.function == TW_RELU) return tw_clamp{0, INFINITY};
  if (desc.function == TW_CLAMP) return tw_clamp{desc.alpha, desc.beta};
  return std::nullopt;
}

// Images have few channels and either sign, and other tensors are as after a ReLU. Functions get
// both signs if they are defined for both.
float least_input(const Layer& layer) {
  if (layer.kind != Kind::elementwise) return layer.input.back() > 4 ? 0 : -INFINITY;
  const tw_function function = layer.elementwise.function;
  const bool positive =
      function == TW_LOG || function == TW_SQRT || function == TW_POWER || function == TW_DIVIDE;
  return positive ? 0.1F : -INFINITY;
}

}  // namespace

Model::Model(const Network& network, const Settings& settings)
    : settings_(settings),
      alone_(std::ranges::count_if(network, std::not_fn(&Layer::is_glue)) <= 1) {
  if (settings_.weight_type == TW_TYPE_NONE)
    settings_.weight_type = is_quantized_type(settings.type) ? TW_S8 : settings.type;
  for (size_t i = 0; i < network.size(); ++i) {
    const Layer &layer = network[i], *next = i + 1 < network.size() ? &network[i + 1] : nullptr;
    const bool feeds_function =
        next != nullptr && next->kind == Kind::elementwise && next->sources[0] == layer.name;
    // The graph fuses only floats, so a quantized filter is created with its activation.
    const std::optional<tw_clamp> clamp =
        feeds_function && layer.is_filter() && is_quantized_type(settings.type) ? clamp_of(*next)
                                                                                : std::nullopt;
    Node node = {.layer = layer, .inputs = find_sources(layer)};
    if (layer.kind == Kind::elementwise) {
      node.output = add_function(node, feeds_function);
    } else if (layer.kind == Kind::concat) {
      node.output = graph_.concat(layer.name, node.inputs, -1);
    } else if (layer.kind == Kind::flatten) {
      node.output = graph_.reshape(layer.name, node.inputs[0], {TW_INPUT_DIM(0), TW_INFERRED_DIM});
    } else {
      node.output = add_operator(node, clamp.value_or(tw_clamp TW_CLAMP_INIT));
    }
    if (clamp) ++i;
    values_[network[i].name] = node.output;
    nodes_.push_back(std::move(node));
  }
  graph_.output(nodes_.back().output);
  shapes_ = infer_shapes(graph_.get()->graph, input_layouts_);
}

tw_layout Model::layout_of(tw_value value) const {
  return infer_shapes(graph_.get()->graph, input_layouts_)[value];
}

client::Values Model::find_sources(const Layer& layer) {
  client::Values found;
  for (const std::string& name : layer.sources) {
    if (!values_.contains(name)) {
      const tw_type type =
          !found.empty() && layer.kind == Kind::matmul ? settings_.weight_type : settings_.type;
      const tw_layout layout =
          client::dense(type, found.empty()          ? layer.input
                              : !layer.right.empty() ? layer.right
                                                     : client::shape(layout_of(found[0])));
      values_[name] = graph_.input(name, type);
      input_layouts_.push_back(layout);
      layout_of(values_[name]);  // This refuses an impossible shape before it is allocated.
      inputs_.push_back(random_values(type, client::element_count(layout), 1, least_input(layer)));
    }
    found.push_back(values_[name]);
  }
  return found;
}

// Quantized values pass through a function as f32, and stay so if another function follows.
tw_value Model::add_function(const Node& node, bool feeds_function) {
  const std::string& name = node.layer.name;
  const tw_elementwise_desc& desc = node.layer.elementwise;
  const bool converts =
      desc.function == TW_CAST || desc.function == TW_QUANTIZE || desc.function == TW_DEQUANTIZE;
  const bool wrapped = is_quantized_type(settings_.type) && !converts;
  client::Values inputs = node.inputs;
  for (tw_value& input : inputs) {
    if (wrapped && is_quantized_type(layout_of(input).type))
      input = graph_.function(name, TW_DEQUANTIZE, {input}, 1);
  }
  const tw_value result =
      graph_.function(name, desc.function, inputs, desc.alpha, desc.beta, desc.output_type);
  return wrapped && !feeds_function
             ? graph_.function(name, TW_QUANTIZE, {result}, 1, 0, settings_.type)
             : result;
}

tw_value Model::add_operator(Node& node, tw_clamp clamp) {
  const Layer& layer = node.layer;
  const Weights weights = {settings_.type, settings_.weight_type,
                           random_weights(layer, settings_.weight_type), clamp};
  node.weight_bytes = weights.values.size();
  const double start = now();
  const client::Operator op = create_operator(layer, weights);
  creation_seconds_ += now() - start;
  // Only the inside of a graph can be told that a node's weights stay in cache.
  const PlanOptions options = {.algorithm = algorithm_for(layer, op),
                               .warm_weights = alone_ && settings_.warm,
                               .fast = settings_.precision == TW_FAST};
  return graph_.get()->graph.add_node(layer.name.c_str(), Apply{.op = op->op, .options = options},
                                      node.inputs, 1);
}

std::string Model::algorithm_for(const Layer& layer, const client::Operator& op) const {
  if (alone_ || settings_.algorithm == "auto" || settings_.algorithm == "direct")
    return settings_.algorithm;
  tw_plan_desc desc = TW_PLAN_DESC_INIT;
  desc.input = client::dense(settings_.type, layer.input);
  desc.algorithm = settings_.algorithm.c_str();
  try {
    const client::Plan trial(op, desc);
    return settings_.algorithm;
  } catch (const client::Error& error) {
    if (error.status != TW_UNSUPPORTED) throw;
    return "auto";
  }
}

Model::Work Model::work_of(const std::string& step_name) const {
  Work work;
  std::vector<const Node*> fused;
  for (const Node& node : nodes_) {
    if ((" + " + step_name + " + ").find(" + " + node.layer.name + " + ") != std::string::npos)
      fused.push_back(&node);
  }
  // The graph names the copy into an output itself.
  if (fused.empty()) fused.push_back(&nodes_.back());
  for (const Node* node : fused) {
    const std::string& name = node->layer.name;
    work.name += work.name.empty() ? name : " + " + name.substr(name.rfind('.') + 1);
    for (const tw_value input : node->inputs) {
      if (std::ranges::count(fused, input, &Node::output) == 0)
        work.input_bytes += client::dense_bytes(shapes_[input]);
    }
    work.weight_bytes += node->weight_bytes;
    if (node->layer.is_filter())
      work.direct_multiply_adds +=
          depth_of(node->layer) * client::element_count(shapes_[node->output]);
  }
  work.shape = describe(fused[0]->layer);
  work.output_bytes = client::dense_bytes(shapes_[fused.back()->output]);
  return work;
}

}  // namespace tw::bench
