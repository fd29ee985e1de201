#include "src/graph/dataflow.h"

#include <algorithm>

namespace tw {

Dataflow::Dataflow(Program& program) : program_(program), uses_(program.buffers.size()) {
  for (size_t i = 0; i < program.operations.size(); ++i) enter(i, 1);
}

void Dataflow::enter(size_t index, int count) {
  const Operation& operation = program_.operations[index];
  if (operation.parts.empty()) return;
  for (const View& input : operation.inputs()) uses_[input.buffer].readers += count;
  for (const View& output : operation.outputs()) {
    uses_[output.buffer].writers += count;
    if (count > 0) uses_[output.buffer].writer = index;
  }
}

std::optional<size_t> Dataflow::source(const View& view) const {
  const Uses& uses = uses_[view.buffer];
  return uses.writers == 1 ? std::optional(uses.writer) : std::nullopt;
}

std::optional<size_t> Dataflow::private_source(const View& view) const {
  return program_.buffers[view.buffer].in_arena() && uses_[view.buffer].readers == 1 ? source(view)
                                                                                     : std::nullopt;
}

size_t Dataflow::add_buffer(size_t bytes) {
  uses_.emplace_back();
  program_.buffers.push_back({.address = {Address::Base::arena}, .bytes = bytes});
  return program_.buffers.size() - 1;
}

void Dataflow::replace(size_t index, Operation operation) {
  enter(index, -1);
  program_.operations[index] = std::move(operation);
  enter(index, 1);
}

void Dataflow::merge(size_t earlier, size_t later, std::vector<Part> parts) {
  std::string name = program_.operations[earlier].name;
  if (program_.operations[later].name != name) name += " + " + program_.operations[later].name;
  replace(earlier, {});
  replace(later, {std::move(name), std::move(parts)});
}

void drop_dead_operations(Program& program) {
  std::vector<bool> needed(program.buffers.size());
  for (size_t i = program.operations.size(); i-- > 0;) {
    Operation& operation = program.operations[i];
    const bool live = std::ranges::any_of(operation.outputs(), [&](const View& view) {
      return needed[view.buffer] || !program.buffers[view.buffer].in_arena();
    });
    if (!live) operation.parts.clear();
    for (const View& input : operation.inputs()) needed[input.buffer] = true;
  }
  drop_empty_operations(program);
}

void drop_empty_operations(Program& program) {
  std::erase_if(program.operations,
                [](const Operation& operation) { return operation.parts.empty(); });
}

}  // namespace tw
