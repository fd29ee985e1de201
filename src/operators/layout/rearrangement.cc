#include "src/operators/layout/rearrangement.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "src/operators/cost.h"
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

// Each item is an equal share of every copy.
class RearrangementPlan final : public Plan {
 public:
  RearrangementPlan(const Tensors& layouts, const Rearrangement& work)
      : Plan(layouts), copy_plan_(work, is_dense(tensors.input())) {
    facts.kernel = copy_plan_.kernel();
    use_items(copy_plan_.most_blocks());
    prepares = copy_plan_.zeroes();
    cost.slots = streaming_slots(2.0 * element_count(tensors.output()) *
                                 element_bytes(tensors.output().type));
  }

  void prepare(const Buffers& buffers) const override { copy_plan_.zero(buffers.outputs[kOutput]); }
  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    copy_plan_.copy(buffers.inputs[kInput], buffers.outputs[kOutput], region.rows, extents.rows);
  }

 private:
  CopyPlan copy_plan_;
};

}  // namespace

CopyPlan::CopyPlan(const Rearrangement& work, bool dense_source) : zeros_(work.zeros) {
  std::erase_if(zeros_, is_empty);
  for (CopySpec spec : work.copies) {
    spec.dense_source = dense_source;
    if (!is_empty(spec)) copies_.emplace_back(std::move(spec));
  }
}

void CopyPlan::zero(void* dst) const {
  for (const CopySpec& spec : zeros_) fill_zeros(advance(dst, spec.dst), spec.element, spec.loops);
}

size_t CopyPlan::most_blocks() const {
  size_t most = 1;
  for (const StridedCopy& copy : copies_) most = std::max(most, copy.blocks());
  return std::min<size_t>(most, 8 * TW_MAX_THREADS);
}

void CopyPlan::copy(const void* src, void* dst, Range shares, size_t share_count) const {
  for (const StridedCopy& copy : copies_) {
    const auto start = [&](uint64_t share) {
      return static_cast<size_t>(copy.blocks() * share / share_count);
    };
    const Range blocks = {start(shares.begin), start(shares.end)};
    if (!blocks.empty()) copy.run(src, dst, blocks);
  }
}

std::unique_ptr<Plan> plan_rearrangement(const Tensors& tensors, const PlanOptions& options,
                                         const Rearrangement& work) {
  require_direct(options);
  return std::make_unique<RearrangementPlan>(tensors, work);
}

}  // namespace tw
