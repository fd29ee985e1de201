#include "integrations/onnxruntime/partition.h"

#include "integrations/onnxruntime/roles.h"
#include "integrations/onnxruntime/translator.h"

namespace tw::ort {
namespace {

struct HostThreads {
  static void parallel_for(void* self, tw_task task, void* task_context, size_t count) {
    // No exception may cross the library. Tasks do not mind running in turn, if the host refuses.
    const Ort::Status status(Ort::GetApi().KernelContext_ParallelFor(
        static_cast<HostThreads*>(self)->context, task, count, 0, task_context));
    for (size_t i = 0; !status.IsOK() && i < count; ++i) task(task_context, i);
  }
  static bool awake(void* self) { return static_cast<HostThreads*>(self)->spinning; }

  OrtKernelContext* context;
  bool spinning;
};

}  // namespace

Partition::Partition(const OrtGraph* nodes, Ort::ConstNode fused, Threads threads,
                     tw_precision precision)
    : threads_(threads) {
  Model model(nodes);
  Builder builder(
      model.nodes.size() == 1 ? Builder::Purpose::lone_node : Builder::Purpose::partition,
      precision);
  const std::vector<Ort::ConstValueInfo> inputs = fused.GetInputs(), outputs = fused.GetOutputs();

  for (const Ort::ConstValueInfo& output : outputs)
    model.values.at(output.GetName()).is_output = true;
  assign_roles(model);
  for (const Node& node : model.nodes) translate(builder, node);
  for (const Ort::ConstValueInfo& output : outputs)
    builder.add_output(model.values.at(output.GetName()));
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < inputs.size(); ++i) places[inputs[i].GetName()] = i;
  for (const auto& [value, lengths] : builder.inputs())
    inputs_.push_back({places.at(value->name), value->type, lengths});
  graph_ = std::move(builder).finish();
}

void Partition::run(Ort::KernelContext context) const {
  std::vector<tw_layout> layouts;
  std::vector<const void*> inputs;
  for (const auto& [index, type, lengths] : inputs_) {
    const Ort::ConstValue input = context.GetInput(index);
    Integers shape = input.GetTensorTypeAndShapeInfo().GetShape();
    if (lengths != 0) {
      if (input.GetTensorTypeAndShapeInfo().GetElementCount() != lengths)
        throw Ort::Exception("a Reshape is given another number of lengths than the model declares",
                             ORT_INVALID_ARGUMENT);
      shape.assign(input.GetTensorData<int64_t>(), input.GetTensorData<int64_t>() + lengths);
    }
    layouts.push_back(client::dense(type, {shape.begin(), shape.end()}));
    inputs.push_back(input.GetTensorRawData());
  }
  const client::GraphPlan plan(graph_, layouts, threads_.count);
  std::vector<void*> outputs;
  for (const tw_layout& layout : plan.outputs()) {
    const Integers shape(layout.dims, layout.dims + layout.rank);
    outputs.push_back(context.GetOutput(outputs.size(), shape).GetTensorMutableRawData());
  }

  // Memory from the session's allocator is kept or returned as the session's options say.
  Ort::Allocator allocator(context.GetAllocator(*memory_));
  Ort::MemoryAllocation workspace = allocator.GetAllocation(plan.info().workspace_bytes);
  if (workspace.get() == nullptr && workspace.size() != 0) throw std::bad_alloc();
  HostThreads host = {context.GetOrtKernelContext(), threads_.spinning};
  const tw_executor executor = {HostThreads::parallel_for, &host, threads_.count,
                                HostThreads::awake};
  plan.run(inputs, outputs, workspace.get(), &executor);
}

}  // namespace tw::ort
