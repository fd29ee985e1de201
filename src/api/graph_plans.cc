// Entry points that plan and run a graph.
#include "src/api/boundary.h"
#include "src/api/graph_handles.h"

namespace tw {
namespace {

std::shared_ptr<const CheckedGraphPlan> make_plan(const Graph& graph,
                                                  const tw_graph_plan_desc& desc) {
  const ScopedFloatMode mode(FE_DFL_ENV);
  std::vector<tw_layout> layouts;
  std::vector<BufferCheck> inputs, outputs;
  for (const GraphInput& input : graph.inputs()) {
    const std::string name = "input \"" + input.name + '"';
    const tw_layout& given = desc.inputs[layouts.size()];
    const bool is_lengths = graph.values()[input.value].is_lengths;
    if (is_lengths && given.rank > TW_MAX_RANK)
      invalid("%s has %u lengths: the limit is %d", name.c_str(), given.rank, TW_MAX_RANK);
    layouts.push_back(is_lengths ? given : resolve(given, name.c_str()));
    require_type(layouts.back(), name.c_str(), input.type);
    inputs.emplace_back(name, is_lengths ? tw_layout{} : layouts.back());
  }
  GraphPlan plan(graph, layouts, desc.max_threads);
  for (const tw_layout& output : plan.outputs())
    outputs.emplace_back("output #" + std::to_string(outputs.size()), output);
  return std::make_shared<const CheckedGraphPlan>(
      CheckedGraphPlan{std::move(plan), std::move(inputs), std::move(outputs)});
}

void check_list(const void* list, size_t count, size_t wanted, const char* name) {
  if (count != wanted) invalid("there are %zu %s: the graph has %zu", count, name, wanted);
  if (count != 0) non_null(list, name);
}

void check_buffers(const CheckedGraphPlan& checked, const tw_graph_run_desc& desc) {
  check_list(desc.inputs, desc.input_count, checked.inputs.size(), "inputs");
  check_list(desc.outputs, desc.output_count, checked.outputs.size(), "outputs");
  const Workspace workspace(desc.workspace, desc.workspace_bytes,
                            checked.plan.schedule().workspace_bytes());
  for (size_t i = 0; i < desc.input_count; ++i) {
    if (checked.inputs[i].is_taken()) checked.inputs[i].check(desc.inputs[i], workspace);
  }
  for (size_t i = 0; i < desc.output_count; ++i) {
    const BufferCheck& output = checked.outputs[i];
    output.check(desc.outputs[i], workspace);
    for (size_t k = 0; k < desc.input_count; ++k)
      checked.inputs[k].check_apart(desc.inputs[k], output, desc.outputs[i]);
    for (size_t k = 0; k < i; ++k)
      checked.outputs[k].check_apart(desc.outputs[k], output, desc.outputs[i]);
  }
}

}  // namespace
}  // namespace tw

using tw::non_null;

tw_status tw_graph_plan_create(const tw_graph* graph, const tw_graph_plan_desc* desc,
                               tw_graph_plan** plan) {
  return tw::to_status([&] {
    non_null(graph, "graph"), non_null(plan, "plan");
    const tw_graph_plan_desc given = tw::read_struct(desc, "desc");
    tw::check_list(given.inputs, given.input_count, graph->graph.inputs().size(), "inputs");
    std::vector<size_t> key(1 + given.input_count * tw::kMaxLayoutWords, given.max_threads);
    size_t* end = key.data() + 1;
    for (size_t i = 0; i < given.input_count; ++i) end = tw::write_key(given.inputs[i], end);
    *plan = new tw_graph_plan{
        graph->plans.get({key.data(), end}, [&] { return tw::make_plan(graph->graph, given); })};
  });
}

tw_status tw_graph_plan_get_info(const tw_graph_plan* plan, tw_graph_plan_info* info) {
  return tw::to_status([&] {
    const tw::GraphPlan& source = non_null(plan, "plan")->checked->plan;
    tw::write_struct({.size = 0,
                      .outputs = source.outputs().data(),
                      .output_count = source.outputs().size(),
                      .workspace_bytes = source.schedule().workspace_bytes(),
                      .threads = source.schedule().threads(),
                      .step_count = source.schedule().steps().size()},
                     info, "info");
  });
}

tw_status tw_graph_plan_get_step(const tw_graph_plan* plan, size_t index, tw_step_info* info) {
  return tw::to_status([&] {
    const std::vector<tw::Step>& steps = non_null(plan, "plan")->checked->plan.schedule().steps();
    if (index >= steps.size())
      tw::invalid("index is %zu: the plan has %zu steps", index, steps.size());
    const tw::Step& step = steps[index];
    const tw::PlanFacts& facts = step.plan->facts;
    tw::write_struct({.size = 0,
                      .name = step.name.c_str(),
                      .algorithm = facts.algorithm.c_str(),
                      .kernel = facts.kernel,
                      .threads = step.threads,
                      .weight_bytes = facts.weight_bytes,
                      .multiply_adds = facts.multiply_adds},
                     info, "info");
  });
}

tw_status tw_graph_run(const tw_graph_plan* plan, const tw_graph_run_desc* desc) {
  return tw::to_status([&] {
    const tw::CheckedGraphPlan& checked = *non_null(plan, "plan")->checked;
    const tw_graph_run_desc given = tw::read_struct(desc, "desc");
    tw::check_buffers(checked, given);
    if (!checked.plan.schedule().run({given.inputs, given.outputs, given.workspace}, given.executor,
                                     {given.cancelled, given.cancel_context})) {
      tw::set_last_error("the run was cancelled");
      throw tw::Failure{TW_CANCELLED};
    }
  });
}

void tw_graph_plan_destroy(tw_graph_plan* plan) { delete plan; }
