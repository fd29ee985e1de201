#include "src/graph/graph_plan.h"

#include "src/graph/program.h"
#include "src/graph/shapes.h"

namespace tw {
namespace {

void add_operation(const Program& program, const Operation& operation, Schedule& schedule) {
  const auto address_of = [&](const View& view) {
    Address address = view.exists() ? program.buffers[view.buffer].address : Address{};
    address.offset += view.offset;
    return address;
  };
  std::vector<Stage> stages;
  std::vector<Address> inputs, outputs;
  for (size_t index = 0; index < operation.parts.size(); ++index) {
    const Part& part = operation.parts[index];
    InplaceVector<size_t, kMaxInputs> sources;
    for (const View& input : part.inputs) {
      sources.push_back(operation.is_previous(index, input) ? Stage::kPrevious : inputs.size());
      if (sources.back() != Stage::kPrevious) inputs.push_back(address_of(input));
    }
    for (Stage& stage : stages_of(part, operation.parts.size() > 1)) {
      for (size_t& source : stage.sources)
        source = source != Stage::kPrevious ? sources[source] : source;
      stage.in_place = operation.is_previous(index, part.outputs[kOutput]);
      stage.observes = part.observes;
      stages.push_back(std::move(stage));
    }
  }
  for (const View& output : operation.outputs()) outputs.push_back(address_of(output));
  schedule.add(operation.name, stages, inputs, outputs);
}

}  // namespace

GraphPlan::GraphPlan(const Graph& graph, std::span<const tw_layout> inputs, size_t max_threads)
    : schedule_(max_threads, 0) {
  const std::vector<tw_layout> shapes = infer_shapes(graph, inputs);
  for (const tw_value output : graph.outputs()) outputs_.push_back(shapes[output]);
  Program program = lower(graph, inputs, shapes);
  fuse(program);
  // The plans that were tried hold transformed weights, which the real ones then share.
  const auto tried = chain_layers(program);
  schedule_ = Schedule(max_threads, place_buffers(program));

  for (const Operation& operation : program.operations) {
    in_context("node", operation.name, [&] { add_operation(program, operation, schedule_); });
    for (const Part& part : operation.parts) used_.push_back(part.op);
  }
  for (const Buffer& buffer : program.buffers) {
    if (buffer.constant) used_.push_back(buffer.constant);
  }
}

}  // namespace tw
