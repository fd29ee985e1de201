// The reduce operator: its axes, and the shape of its output.
#include <vector>

#include "src/operators/create.h"
#include "src/operators/reduce/plan.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

class Reduce final : public Operator {
 public:
  explicit Reduce(const tw_reduce_desc& desc)
      : kind_(desc.kind),
        all_axes_(desc.axis_count == TW_ALL_AXES),
        keep_dims_(desc.keep_dims),
        rule_(TW_CLAMP_INIT, desc.input_quantization, desc.output_quantization) {
    if (kind_ < TW_REDUCE_SUM || kind_ > TW_REDUCE_MAX)
      invalid("kind is %d, which is not a tw_reduction", kind_);
    if (all_axes_ || desc.axis_count == 0) return;
    constexpr size_t kMaxAxes = 1024;
    if (desc.axis_count > kMaxAxes)
      invalid("axis_count is %zu: the limit is %zu", desc.axis_count, kMaxAxes);
    axes_.assign(non_null(desc.axes, "axes"), desc.axes + desc.axis_count);
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    require_direct(desc);
    const tw_layout& input = desc.input;
    const auto rank = static_cast<int32_t>(input.rank);
    std::vector<bool> reduced(rank, all_axes_);
    for (const int32_t axis : axes_) {
      if (axis < -rank || axis >= rank)
        invalid("axis %d is out of range for an input of rank %d", axis, rank);
      reduced[axis < 0 ? axis + rank : axis] = true;
    }

    tw_layout kept = input;
    std::vector<size_t> dims;
    for (int32_t i = 0; i < rank; ++i) {
      if (reduced[i]) kept.dims[i] = 1;
      if (!reduced[i] || keep_dims_) dims.push_back(kept.dims[i]);
    }
    const tw_layout output = resolve(desc.output, "output", input.type, dims);
    for (int32_t i = 0, next = 0; i < rank; ++i) {
      if (!reduced[i] || keep_dims_) kept.strides[i] = output.strides[next++];
    }
    if (auto tiny = plan_tiny_sum({input, output}, kept, kind_)) return tiny;
    return plan_reduction({input, output}, kept, kind_, rule_, desc.max_threads);
  }

 private:
  tw_reduction kind_;
  std::vector<int32_t> axes_;
  bool all_axes_, keep_dims_;
  OutputRule rule_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_reduce_desc& desc) {
  return std::make_shared<Reduce>(desc);
}

}  // namespace tw
