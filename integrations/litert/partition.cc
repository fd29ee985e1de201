#include "integrations/litert/partition.h"

#include <cstdlib>

#include "integrations/litert/translator.h"

namespace tw::litert {
namespace {

void resize(Context* context, int32_t tensor, const tw_layout& layout) {
  if (std::ranges::any_of(client::shape(layout), [](size_t length) { return length > INT32_MAX; }))
    throw std::runtime_error("an output is too long for the host");
  auto* const list = static_cast<int32_t*>(std::malloc((1 + layout.rank) * sizeof(int32_t)));
  if (list == nullptr) throw std::bad_alloc();
  list[0] = static_cast<int32_t>(layout.rank);
  std::copy_n(layout.dims, layout.rank, list + 1);
  if (context->resize(context, &context->tensors[tensor], reinterpret_cast<IntList*>(list)) !=
      Status::ok)
    throw std::runtime_error("the host did not resize an output");
}

}  // namespace

Partition::Partition(Builder builder, const Subset& subset) {
  const Model& model = builder.model;
  for (const int32_t index : subset.nodes->items()) {
    const Node& node = model.node(index);
    if (!model.is_constant(node.outputs[0])) translate(builder, node);
  }
  // Only other partitions would read a constant, and they have it from the model.
  for (const int32_t output : subset.outputs->items()) {
    if (model.is_constant(output)) continue;
    outputs_.push_back(output);
    builder.graph.output(builder.stored(output));
  }
  inputs_ = builder.inputs(), graph_ = std::move(builder.graph);
  input_data_.resize(inputs_.size()), output_data_.resize(outputs_.size());
}

void Partition::prepare(Context* context, std::shared_ptr<tw_thread_pool> pool) {
  if (outputs_.empty()) return;
  pool_ = std::move(pool);
  std::vector<tw_layout> layouts(inputs_.size());
  std::ranges::transform(inputs_, layouts.begin(),
                         [&](int32_t input) { return layout_of(context->tensors[input]); });
  const client::GraphPlan& plan =
      plan_.emplace(graph_, layouts, tw_thread_pool_executor(pool_.get())->concurrency);
  for (size_t i = 0; i < outputs_.size(); ++i) resize(context, outputs_[i], plan.outputs()[i]);
  if (workspace_.size() < plan.info().workspace_bytes)
    workspace_ = client::Bytes(plan.info().workspace_bytes);
}

void Partition::run(Context* context) {
  if (!plan_) return;
  const auto data = [&](int32_t tensor) { return context->tensors[tensor].data; };
  std::ranges::transform(inputs_, input_data_.begin(), data);
  std::ranges::transform(outputs_, output_data_.begin(), data);
  plan_->run(input_data_, output_data_, workspace_.data(), tw_thread_pool_executor(pool_.get()));
}

}  // namespace tw::litert
