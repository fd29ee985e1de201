#include "src/operators/layout/transpose.h"

#include "src/operators/create.h"
#include "src/operators/layout/rearrangement.h"
#include "src/operators/tensor.h"

namespace tw {

std::vector<tw_layout> Transpose::infer(std::span<const tw_layout> inputs) const {
  const tw_layout& input = inputs[kInput];
  require_rank(input, "input", permutation.size(), "the permutation has");
  tw_layout output = shape_only(input.type, dims_of(input));
  for (size_t i = 0; i < output.rank; ++i) output.dims[i] = input.dims[permutation[i]];
  return {output};
}

std::unique_ptr<Plan> Transpose::plan(const Tensors& tensors, const PlanOptions& options) const {
  const tw_layout &input = tensors.input(), &output = tensors.output();
  CopySpec copy = {element_bytes(input.type), {}};
  for (size_t i = 0; i < output.rank; ++i)
    copy.loops.push_back(
        {.length = output.dims[i], .src = input.strides[permutation[i]], .dst = output.strides[i]});
  return plan_rearrangement(tensors, options, {.zeros = {}, .copies = {copy}});
}

std::shared_ptr<Operator> create(const tw_transpose_desc& desc) {
  if (desc.rank > TW_MAX_RANK)
    invalid("the permutation has %zu axes: the limit is %d", desc.rank, TW_MAX_RANK);
  std::vector<size_t> axes;
  for (size_t i = 0; i < desc.rank; ++i) {
    const size_t axis = checked_axis(non_null(desc.permutation, "permutation")[i], desc.rank);
    if (std::ranges::count(axes, axis) != 0) invalid("the permutation has axis %zu twice", axis);
    axes.push_back(axis);
  }
  return std::make_shared<Transpose>(std::move(axes));
}

}  // namespace tw
