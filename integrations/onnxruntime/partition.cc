#include "integrations/onnxruntime/partition.h"

#include <algorithm>
#include <cstring>
#include <map>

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

client::Bytes Resources::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (blocks_.empty()) return client::Bytes(bytes);
  client::Bytes block = std::move(blocks_.back());
  blocks_.pop_back();
  return block.size() >= bytes ? std::move(block) : client::Bytes(bytes);
}

void Resources::give_back(client::Bytes block) {
  const std::lock_guard lock(mutex_);
  blocks_.push_back(std::move(block));
}

Partition::Partition(const OrtGraph* nodes, Ort::ConstNode fused, Resources& resources)
    : resources_(resources) {
  const Graph graph(nodes);
  const Claims claims(graph);
  for (const Node& node : graph.nodes) {
    if (!claims.reasons[node.index].empty())
      throw std::logic_error("Tilewright cannot compile " + node.op + ": " +
                             claims.reasons[node.index]);
  }
  std::map<std::string, size_t> numbers;
  for (const Ort::ConstValueInfo& input : fused.GetInputs()) {
    numbers[input.GetName()] = input_types_.size();
    input_types_.push_back(graph.values.at(input.GetName()).type);
  }
  size_t next = input_types_.size();
  for (const Layer& layer : claims.layers) {
    for (const Value* input : layer.inputs) {
      if (!input->data || !numbers.try_emplace(input->name, next).second) continue;
      ++next;
      client::Bytes data(input->count() * tw_element_bytes(input->type));
      if (data.size() != 0) std::memcpy(data.data(), input->data(), data.size());
      constants_.push_back(
          {input->type, {input->shape->begin(), input->shape->end()}, std::move(data)});
    }
  }
  for (const Layer& layer : claims.layers) {
    Stage& stage = stages_.emplace_back(Stage{layer.compile(), {}});
    for (const Value* input : layer.inputs) stage.inputs.push_back(numbers.at(input->name));
    numbers[layer.output->name] = next++;
  }
  for (const Ort::ConstValueInfo& output : fused.GetOutputs())
    outputs_.push_back(numbers.at(output.GetName()));
}

std::shared_ptr<const Partition::Planned> Partition::plan(
    const std::vector<Integers>& shapes) const {
  auto planned = std::make_shared<Planned>(Planned{shapes, {}, Program(resources_.threads)});
  Program& program = planned->program;
  std::vector<View> tensors;
  for (size_t i = 0; i < shapes.size(); ++i)
    tensors.push_back(
        program.external_input(input_types_[i], {shapes[i].begin(), shapes[i].end()}));
  for (const Constant& constant : constants_)
    tensors.push_back(program.external_input(constant.type, constant.shape));
  for (const Stage& stage : stages_) {
    std::vector<View> inputs;
    for (const size_t input : stage.inputs) inputs.push_back(tensors[input]);
    tensors.push_back(stage.emit(program, inputs));
  }
  for (const size_t output : outputs_) {
    program.external_output(tensors[output]);
    planned->output_shapes.emplace_back(tensors[output].shape.begin(), tensors[output].shape.end());
  }
  program.finish();
  return planned;
}

std::shared_ptr<const Partition::Planned> Partition::find_plan(
    const std::vector<Integers>& shapes) {
  constexpr size_t kKeptPlans = 8;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(plans_, shapes, &Planned::input_shapes);
  if (found != plans_.end()) {
    std::rotate(plans_.begin(), found, found + 1);
  } else {
    plans_.insert(plans_.begin(), plan(shapes));
    if (plans_.size() > kKeptPlans) plans_.pop_back();
  }
  return plans_.front();
}

void Partition::run(Ort::KernelContext context) {
  std::vector<Integers> shapes;
  std::vector<void*> externals;
  for (size_t i = 0; i < input_types_.size(); ++i) {
    const Ort::ConstValue input = context.GetInput(i);
    shapes.push_back(input.GetTensorTypeAndShapeInfo().GetShape());
    externals.push_back(const_cast<void*>(input.GetTensorRawData()));
  }
  for (const Constant& constant : constants_) externals.push_back(constant.data.data());
  const std::shared_ptr<const Planned> planned = find_plan(shapes);
  for (size_t i = 0; i < outputs_.size(); ++i)
    externals.push_back(context.GetOutput(i, planned->output_shapes[i]).GetTensorMutableRawData());

  HostThreads host = {context.GetOrtKernelContext(), resources_.spinning};
  client::Bytes memory = resources_.take(planned->program.memory_bytes());
  planned->program.run(externals, memory.data(),
                       {HostThreads::parallel_for, &host, resources_.threads, HostThreads::awake});
  resources_.give_back(std::move(memory));
}

}  // namespace tw::ort
