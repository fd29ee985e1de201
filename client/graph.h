// Ownership and exceptions over the graph API, for the project's own C++ callers.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/client.h"

namespace tw::client {

using Values = std::vector<tw_value>;

class Graph {
 public:
  // With TW_FAST, every node has that precision.
  explicit Graph(tw_precision precision = TW_FULL)
      : graph_(create<tw_graph>(tw_graph_create)), precision_(precision) {}

  tw_graph* get() const { return graph_.get(); }

  tw_value input(const std::string& name, tw_type type) {
    return add(tw_graph_add_input, name.c_str(), type);
  }
  tw_value constant(const tw_layout& layout, const void* data) {
    return add(tw_graph_add_constant, &layout, data);
  }
  void output(tw_value value) { check(tw_graph_add_output(get(), value)); }

  // An operator's second output, if it has one, is the value after its first.
  tw_value apply(const std::string& name, const Operator& op, const Values& inputs,
                 const char* algorithm = nullptr, size_t max_weight_bytes = SIZE_MAX,
                 tw_precision precision = TW_FULL) {
    const tw_node_desc desc = {sizeof desc,      name.c_str(),
                               op.get(),         inputs.data(),
                               inputs.size(),    algorithm,
                               max_weight_bytes, precision != TW_FULL ? precision : precision_};
    tw_value outputs[2] = {};
    check(tw_graph_add_node(get(), &desc, outputs));
    return outputs[0];
  }
  tw_value function(const std::string& name, tw_function which, const Values& inputs,
                    float alpha = 0, float beta = 0, tw_type output_type = TW_TYPE_NONE) {
    tw_elementwise_desc desc = TW_ELEMENTWISE_DESC_INIT;
    desc.function = which, desc.alpha = alpha, desc.beta = beta, desc.output_type = output_type;
    return apply(name, create(tw_elementwise_create, &desc), inputs);
  }
  tw_value transpose(const std::string& name, tw_value x, const std::vector<int32_t>& permutation) {
    const tw_transpose_desc desc = {sizeof desc, permutation.data(), permutation.size()};
    return apply(name, create(tw_transpose_create, &desc), {x});
  }
  tw_value batch_norm(const std::string& name, tw_value x, const tw_batch_norm_desc& desc) {
    return add(tw_graph_add_batch_norm, name.c_str(), x, &desc);
  }
  tw_value reshape(const std::string& name, tw_value x, const std::vector<int64_t>& dims) {
    return add(tw_graph_add_reshape, name.c_str(), x, dims.data(), dims.size());
  }
  tw_value lengths(const std::string& name) { return add(tw_graph_add_lengths, name.c_str()); }
  int64_t length(const std::string& name, tw_function which, int64_t left, int64_t right) {
    return TW_DIM_OF(add(tw_graph_add_length, name.c_str(), which, left, right), 0);
  }
  tw_value slice(const std::string& name, tw_value x, int32_t axis, int64_t start, int64_t stop,
                 int64_t step = 1) {
    return add(tw_graph_add_slice, name.c_str(), x, axis, start, stop, step);
  }
  // Without lengths, the `count` parts are equal.
  Values split(const std::string& name, tw_value x, int32_t axis, size_t count,
               const size_t* lengths = nullptr) {
    Values parts(count);
    check(tw_graph_add_split(get(), name.c_str(), x, axis, lengths, count, parts.data()));
    return parts;
  }
  tw_value concat(const std::string& name, const Values& inputs, int32_t axis) {
    return add(tw_graph_add_concat, name.c_str(), inputs.data(), inputs.size(), axis);
  }

 private:
  template <class Function, class... Arguments>
  tw_value add(Function call, Arguments... arguments) {
    tw_value value = 0;
    check(call(get(), arguments..., &value));
    return value;
  }

  std::unique_ptr<tw_graph, Destroy> graph_;
  tw_precision precision_;
};

class GraphPlan {
 public:
  GraphPlan(const Graph& graph, std::span<const tw_layout> inputs, size_t max_threads = 1) {
    const tw_graph_plan_desc desc = {sizeof desc, inputs.data(), inputs.size(), max_threads};
    plan_ = create<tw_graph_plan>(tw_graph_plan_create, graph.get(), &desc);
    check(tw_graph_plan_get_info(get(), &info_));
  }

  const tw_graph_plan* get() const { return plan_.get(); }
  const tw_graph_plan_info& info() const { return info_; }
  std::span<const tw_layout> outputs() const { return {info_.outputs, info_.output_count}; }
  std::vector<tw_step_info> steps() const {
    std::vector<tw_step_info> all(info_.step_count, TW_STEP_INFO_INIT);
    for (size_t i = 0; i < all.size(); ++i) check(tw_graph_plan_get_step(get(), i, &all[i]));
    return all;
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs, void* workspace,
           const tw_executor* executor = nullptr, bool (*cancelled)(void*) = nullptr,
           void* cancel_context = nullptr) const {
    const tw_graph_run_desc desc = {
        sizeof desc, inputs.data(),         inputs.size(), outputs.data(), outputs.size(),
        workspace,   info_.workspace_bytes, executor,      cancelled,      cancel_context};
    check(tw_graph_run(get(), &desc));
  }

 private:
  std::unique_ptr<tw_graph_plan, Destroy> plan_;
  tw_graph_plan_info info_ = TW_GRAPH_PLAN_INFO_INIT;
};

}  // namespace tw::client
