#include "src/operators/layout/rearrangement.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "src/operators/tensor.h"
#include "src/runtime/memory.h"

namespace tw {
namespace {

bool is_empty(const CopySpec& spec) {
  return spec.element == 0 || std::ranges::count(spec.loops, 0, &Loop::length) != 0;
}

void fill_zeros(void* dst, size_t bytes, std::span<const Loop> loops) {
  if (loops.empty()) return void(std::memset(dst, 0, bytes));
  for (size_t i = 0; i < loops[0].length; ++i)
    fill_zeros(advance(dst, i * loops[0].dst), bytes, loops.subspan(1));
}

class RearrangementPlan final : public Plan {
 public:
  RearrangementPlan(const Tensors& layouts, size_t max_threads, const Rearrangement& work)
      : Plan(layouts), mover_(work, is_dense(tensors.input)) {
    kernel = mover_.kernel();
    use_threads(streaming_slots(2.0 * span_bytes(tensors.output)), max_threads);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    mover_.zero(buffers.output);
    const size_t tasks = threads == 1 ? 1 : 8 * threads;
    workers.for_each(tasks, [&](size_t task, std::byte*) {
      mover_.copy(buffers.input, buffers.output, task, tasks);
    });
  }

 private:
  Mover mover_;
};

}  // namespace

Mover::Mover(const Rearrangement& work, bool dense_source) : zeros_(work.zeros) {
  std::erase_if(zeros_, is_empty);
  for (CopySpec spec : work.copies) {
    spec.dense_source = dense_source;
    if (!is_empty(spec)) copies_.emplace_back(std::move(spec));
  }
}

void Mover::zero(void* dst) const {
  for (const CopySpec& spec : zeros_) fill_zeros(advance(dst, spec.dst), spec.element, spec.loops);
}

void Mover::copy(const void* src, void* dst, size_t task, size_t tasks) const {
  for (const StridedCopy& copy : copies_) {
    // Spread evenly, even if there are fewer blocks than tasks.
    const auto start = [&](uint64_t i) { return static_cast<size_t>(copy.blocks() * i / tasks); };
    const Range blocks = {start(task), start(task + 1)};
    if (!blocks.empty()) copy.run(src, dst, blocks);
  }
}

std::unique_ptr<Plan> plan_rearrangement(const Tensors& tensors, const tw_plan_desc& desc,
                                         const Rearrangement& work) {
  require_direct(desc);
  return std::make_unique<RearrangementPlan>(tensors, desc.max_threads, work);
}

}  // namespace tw
