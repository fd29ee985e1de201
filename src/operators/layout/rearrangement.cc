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

void zero(void* dst, size_t bytes, std::span<const Loop> loops) {
  if (loops.empty()) return void(std::memset(dst, 0, bytes));
  for (size_t i = 0; i < loops[0].length; ++i)
    zero(advance(dst, i * loops[0].dst), bytes, loops.subspan(1));
}

void zero_all(const std::vector<CopySpec>& zeros, void* dst) {
  for (const CopySpec& spec : zeros) {
    if (!is_empty(spec)) zero(advance(dst, spec.dst), spec.element, spec.loops);
  }
}

class RearrangementPlan final : public Plan {
 public:
  RearrangementPlan(const Tensors& layouts, size_t max_threads, const Rearrangement& work)
      : Plan(layouts), zeros_(work.zeros) {
    const bool dense = span_bytes(tensors.input) ==
                       element_count(tensors.input) * element_bytes(tensors.input.type);
    for (CopySpec spec : work.copies) {
      spec.dense_source = dense;
      if (!is_empty(spec)) copies_.emplace_back(std::move(spec));
    }
    if (!copies_.empty()) kernel = copies_[0].kernel();
    use_threads(streaming_slots(2.0 * span_bytes(tensors.output)), max_threads);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    zero_all(zeros_, buffers.output);
    const size_t tasks = threads == 1 ? 1 : 8 * threads;
    workers.for_each(tasks, [&](size_t task, std::byte*) {
      for (const StridedCopy& copy : copies_) {
        // Spread evenly, even if there are fewer blocks than tasks.
        const Range blocks = {copy.blocks() * task / tasks, copy.blocks() * (task + 1) / tasks};
        if (!blocks.empty()) copy.run(buffers.input, buffers.output, blocks);
      }
    });
  }

 private:
  std::vector<CopySpec> zeros_;
  std::vector<StridedCopy> copies_;
};

}  // namespace

void Rearrangement::run(const void* src, void* dst) const {
  zero_all(zeros, dst);
  for (const CopySpec& spec : copies) {
    if (is_empty(spec)) continue;
    const StridedCopy copy(spec);
    copy.run(src, dst, {0, copy.blocks()});
  }
}

std::unique_ptr<Plan> plan_rearrangement(const Tensors& tensors, const tw_plan_desc& desc,
                                         const Rearrangement& work) {
  require_direct(desc);
  return std::make_unique<RearrangementPlan>(tensors, desc.max_threads, work);
}

}  // namespace tw
