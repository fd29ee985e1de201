// Lays the buffers between operations out in one arena, so that they share its bytes in turn.
#include <algorithm>
#include <utility>

#include "src/graph/program.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

struct Lifetime {
  size_t first = SIZE_MAX, last = 0;  // operations
  size_t writers = 0;
};

std::vector<Lifetime> lifetimes_of(const Program& program) {
  std::vector<Lifetime> lifetimes(program.buffers.size());
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    for (const View& input : operation.inputs()) lifetimes[input.buffer].last = index;
    for (const View& output : operation.outputs()) {
      Lifetime& lifetime = lifetimes[output.buffer];
      lifetime = {
          .first = std::min(lifetime.first, index), .last = index, .writers = lifetime.writers + 1};
    }
  }
  return lifetimes;
}

// An input that nothing needs afterwards, and that each element of the output may overwrite. It is
// still in cache, where a new buffer would not be.
const View* input_to_overwrite(const Program& program, size_t index,
                               const std::vector<Lifetime>& lifetimes) {
  const Operation& operation = program.operations[index];
  const View output = operation.outputs()[kOutput];
  const Buffer& written = program.buffers[output.buffer];
  if (!written.in_arena() || lifetimes[output.buffer].writers != 1) return nullptr;
  const Operation::Views all = operation.inputs();
  // Only the last part that has a buffer of its own writes the output.
  const Part& part = *std::ranges::find_if(
      operation.parts, [&](const Part& each) { return each.outputs[kOutput] == output; });
  if (part.op && !part.op->takes_residual()) return nullptr;
  for (size_t i = part.op ? kResidual : 0; i < part.inputs.size(); ++i) {
    const View& input = part.inputs[i];
    const Buffer& read = program.buffers[input.buffer];
    if (input.exists() && read.in_arena() && read.bytes == written.bytes &&
        lifetimes[input.buffer].last == index && input.offset == output.offset &&
        same_elements(input.layout, output.layout) &&
        std::ranges::count(all, input.buffer, &View::buffer) == 1)
      return &input;
  }
  return nullptr;
}

}  // namespace

size_t place_buffers(Program& program) {
  std::vector<Lifetime> lifetimes = lifetimes_of(program);
  struct Block {
    size_t begin, end, last_operation;
  };
  std::vector<Block> live;  // by their places
  size_t arena_bytes = 0;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    std::erase_if(live, [&](const Block& block) { return block.last_operation < index; });
    const View* overwritten = input_to_overwrite(program, index, lifetimes);
    for (const View& output : program.operations[index].outputs()) {
      Buffer& buffer = program.buffers[output.buffer];
      const Lifetime& lifetime = lifetimes[output.buffer];
      if (!buffer.in_arena() || lifetime.first != index) continue;
      if (const View* input = std::exchange(overwritten, nullptr)) {
        buffer.address.offset = program.buffers[input->buffer].address.offset;
        std::ranges::find(live, buffer.address.offset, &Block::begin)->last_operation =
            lifetime.last;
        continue;
      }
      // Each buffer takes the lowest place that is free.
      const size_t bytes = round_up(buffer.bytes, kCacheLine);
      size_t begin = 0;
      auto next = live.begin();
      for (; next != live.end() && next->begin < begin + bytes; ++next) begin = next->end;
      live.insert(next, {begin, checked_product({begin + bytes}, "the workspace"), lifetime.last});
      buffer.address.offset = begin;
      arena_bytes = std::max(arena_bytes, begin + bytes);
    }
  }
  return arena_bytes;
}

}  // namespace tw
