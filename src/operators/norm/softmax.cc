// Softmax on any axis.
//
// A line is the elements that differ only on that axis. If they are adjacent in memory, a vector
// holds part of one line. Otherwise it holds one element of each of several adjacent lines, so
// nothing has to be transposed. Either way a line is never cut between threads.
#include "src/operators/create.h"
#include "src/operators/norm/normalization.h"
#include "src/operators/norm/walk.h"
#include "src/operators/tensor.h"
#include "src/runtime/memory.h"

namespace tw {
namespace {

constexpr double kVectorSlots = 14;

Loop loop_on(const Tensors& tensors, size_t axis) {
  return {tensors.input().dims[axis], tensors.input().strides[axis],
          tensors.output().strides[axis]};
}

class SoftmaxPlan final : public Plan {
 public:
  SoftmaxPlan(const Tensors& layouts, size_t axis, const SoftmaxKernel& kernel)
      : Plan(layouts),
        kernel_(kernel),
        elements_(loop_on(tensors, axis)),
        walk_(tensors.input(), tensors.output(), {axis + 1, tensors.input().rank}) {
    const size_t element = size_of(kernel.type);
    const bool last = axis + 1 == tensors.input().rank;
    along_ = last || (walk_.items() == 1 && elements_.src == element && elements_.dst == element);
    adjacent_ = walk_.take_dense_run(element);
    for (size_t i = axis; i-- > 0;) walk_.add_outer(loop_on(tensors, i));
    if (!last) {
      use_items(walk_.items());
      extents.channels = adjacent_.length, grain.channels = kCacheLine;
    }
    const double vectors = along_
                               ? 1.0 * divide_up(elements_.length, kernel.lanes)
                               : 1.0 * elements_.length * divide_up(adjacent_.length, kernel.lanes);
    cost.slots = pass_slots(tensors.input(), 2, vectors * walk_.items(), kVectorSlots);
    facts.kernel = kernel.name;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    walk_.for_each_run(extents, region, [&](size_t src, size_t dst, Loop run) {
      const void* x = advance(buffers.inputs[kInput], src);
      void* y = advance(buffers.outputs[kOutput], dst);
      if (along_) return kernel_.along({x, y, run, elements_});
      const size_t skipped = region.channels.begin * adjacent_.src;
      for (size_t i = 0; i < run.length; ++i) {
        kernel_.across({.src = advance(x, skipped + i * run.src),
                        .dst = advance(y, skipped + i * run.dst),
                        .lines = {region.channels.size(), adjacent_.src, adjacent_.dst},
                        .elements = elements_});
      }
    });
  }

 private:
  const SoftmaxKernel& kernel_;
  Loop elements_;  // of a line
  Loop adjacent_;  // lines
  Walk walk_;      // over the rest of the axes
  bool along_;
};

class Softmax final : public Normalization {
 public:
  Softmax(int32_t axis, bool log) : axis_(axis), log_(log) {}

  std::shared_ptr<const Operator> reordered(std::span<const size_t> order) const override {
    const auto place = std::ranges::find(order, checked_axis(axis_, order.size()));
    return std::make_shared<Softmax>(static_cast<int32_t>(place - order.begin()), log_);
  }

  bool is_softmax_of_rows(const tw_layout& input) const override {
    return !log_ && checked_axis(axis_, input.rank) + 1 == input.rank;
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    require_direct(options);
    const SoftmaxKernel* kernel = find_kernel<SoftmaxKernel>([&](const SoftmaxKernel& each) {
      return each.type == type_of(tensors.input().type) && each.log == log_;
    });
    return std::make_unique<SoftmaxPlan>(tensors, checked_axis(axis_, tensors.input().rank),
                                         *kernel);
  }

 private:
  void check_shape(const tw_layout& input) const override { checked_axis(axis_, input.rank); }

  int32_t axis_;
  bool log_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_softmax_desc& desc) {
  return std::make_shared<Softmax>(desc.axis, desc.log);
}

}  // namespace tw
