#include "src/operators/reduce/reduce.h"

#include "src/operators/create.h"
#include "src/operators/reduce/plan.h"
#include "src/operators/tensor.h"

namespace tw {

Reduce::Reduce(const tw_reduce_desc& desc)
    : kind_(desc.kind),
      all_axes_(desc.axis_count == TW_ALL_AXES),
      keep_dims_(desc.keep_dims),
      mean_of_nothing_is_zero_(desc.flags == TW_MEAN_OF_NOTHING_IS_ZERO),
      rule_(TW_CLAMP_INIT, desc.input_quantization, desc.output_quantization) {
  if (kind_ < TW_REDUCE_SUM || kind_ > TW_REDUCE_MAX)
    invalid("kind is %d, which is not a tw_reduction", kind_);
  if (desc.flags > TW_MEAN_OF_NOTHING_IS_ZERO)
    invalid("flags is %#zx, which has unknown bits", desc.flags);
  if (all_axes_ || desc.axis_count == 0) return;
  constexpr size_t kMaxAxes = 1024;
  if (desc.axis_count > kMaxAxes)
    invalid("axis_count is %zu: the limit is %zu", desc.axis_count, kMaxAxes);
  axes_.assign(non_null(desc.axes, "axes"), desc.axes + desc.axis_count);
}

Reduce::Reduce(const Reduce& like, std::vector<int32_t> axes)
    : kind_(like.kind_),
      axes_(std::move(axes)),
      all_axes_(false),
      keep_dims_(true),
      mean_of_nothing_is_zero_(like.mean_of_nothing_is_zero_),
      rule_(like.rule_) {}

std::vector<bool> Reduce::reduced_axes(size_t rank) const {
  std::vector<bool> reduced(rank, all_axes_);
  for (const int32_t axis : axes_) reduced[checked_axis(axis, rank)] = true;
  return reduced;
}

std::vector<tw_layout> Reduce::infer(std::span<const tw_layout> inputs) const {
  const tw_layout& input = inputs[kInput];
  const std::vector<bool> reduced = reduced_axes(input.rank);
  rule_.check(input);
  std::vector<size_t> dims;
  for (size_t i = 0; i < input.rank; ++i) {
    if (!reduced[i] || keep_dims_) dims.push_back(reduced[i] ? 1 : input.dims[i]);
  }
  return {shape_only(input.type, dims)};
}

std::unique_ptr<Plan> Reduce::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  tw_layout kept = tensors.input();
  const std::vector<bool> reduced = reduced_axes(kept.rank);
  for (size_t i = 0, next = 0; i < kept.rank; ++i) {
    if (reduced[i]) kept.dims[i] = 1;
    if (!reduced[i] || keep_dims_) kept.strides[i] = tensors.output().strides[next++];
  }
  const bool zero =
      kind_ == TW_REDUCE_MEAN && mean_of_nothing_is_zero_ && element_count(tensors.input()) == 0;
  if (auto tiny = plan_tiny_sum(tensors, kept, kind_)) return tiny;
  return plan_reduction(tensors, kept, zero ? TW_REDUCE_SUM : kind_, rule_);
}

std::shared_ptr<Operator> create(const tw_reduce_desc& desc) {
  return std::make_shared<Reduce>(desc);
}

}  // namespace tw
