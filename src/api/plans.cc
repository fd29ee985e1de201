// Entry points that plan and run one operator.
#include <cstring>

#include "src/api/boundary.h"
#include "src/api/buffer_check.h"
#include "src/operators/attention/attention.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/schedule/schedule.h"

namespace tw {
namespace {

bool is_attention(const Operator& op) { return dynamic_cast<const Attention*>(&op) != nullptr; }

// Checks a descriptor's layouts against the operator, and fills in their strides.
Tensors resolve_tensors(const Operator& op, const tw_plan_desc& desc) {
  Tensors tensors = {.inputs = {resolve(desc.input, "input"), {}, {}}, .outputs = {}};
  if ((desc.right.type != TW_TYPE_NONE) != (op.arity() > kRight)) {
    invalid(op.arity() > kRight
                ? "right has no type: this operator takes a second input, and needs its layout"
                : "right is set, but this operator takes none");
  }
  if (op.arity() > kRight) tensors.inputs[kRight] = resolve(desc.right, "right");
  if (is_attention(op)) {
    tensors.inputs[kValue] = resolve(desc.value, "value");
    if (desc.mask.type != TW_TYPE_NONE) tensors.inputs.push_back(resolve(desc.mask, "mask"));
  } else if (desc.value.type != TW_TYPE_NONE || desc.mask.type != TW_TYPE_NONE) {
    invalid("value or mask is set, but only attention takes those");
  } else if (op.arity() > kResidual) {
    tensors.inputs[kResidual] = resolve(desc.residual, "residual");
  }

  tensors.outputs =
      op.infer(std::span(tensors.inputs).first(op.arity() + (tensors.has(kMask) ? 1 : 0)));
  for (size_t i = 0; i < tensors.outputs.size(); ++i) {
    tw_layout &inferred = tensors.outputs[i], given = i == kOutput ? desc.output : desc.indices;
    for (size_t axis = 0; axis < inferred.rank; ++axis) {
      if (given.strides[axis] == 0) given.strides[axis] = inferred.strides[axis];
    }
    inferred =
        resolve(given, i == kOutput ? "output" : "indices", inferred.type, dims_of(inferred));
  }
  if (op.takes_residual())
    tensors.inputs[kResidual] =
        resolve(desc.residual, "residual", tensors.output().type, dims_of(tensors.output()));
  return tensors;
}

}  // namespace

class OperatorPlan {
 public:
  OperatorPlan(std::shared_ptr<const Operator> op, const tw_plan_desc& desc)
      : op_(std::move(op)),
        elementwise_(dynamic_cast<const Elementwise*>(op_.get()) != nullptr),
        tensors_(resolve_tensors(*op_, desc)),
        schedule_(desc.max_threads, 0) {
    info_.output = output_.layout(), info_.indices = indices_.layout();
    // An empty output is never computed, however long its other dimensions are.
    if (element_count(tensors_.output()) == 0) return;
    const PlanOptions options = {.algorithm = desc.algorithm != nullptr ? desc.algorithm : "auto",
                                 .warm_weights = desc.warm_weights,
                                 .max_weight_bytes = desc.max_weight_bytes,
                                 .fast = is_fast(desc.precision)};
    using enum Address::Base;
    schedule_.add("", op_->stages(tensors_, options),
                  {{input, kInput}, {input, kRight}, {input, kResidual}, {input, kMask}},
                  {{output, kOutput}, {output, kIndices}});
    const PlanFacts& facts = schedule_.steps()[0].plan->facts;
    info_.workspace_bytes = schedule_.workspace_bytes();
    info_.threads = schedule_.threads();
    info_.algorithm = facts.algorithm.c_str(), info_.kernel = facts.kernel;
    info_.weight_bytes = facts.weight_bytes, info_.multiply_adds = facts.multiply_adds;
  }

  const tw_plan_info& info() const { return info_; }

  void run(const tw_buffers& buffers, void* workspace, size_t workspace_bytes,
           const tw_executor* executor) const {
    check(buffers, {workspace, workspace_bytes, info_.workspace_bytes});
    const void* inputs[] = {buffers.input, buffers.right,
                            value_.is_taken() ? buffers.value : buffers.residual, buffers.mask};
    void* outputs[] = {buffers.output, buffers.indices};
    schedule_.run({inputs, outputs, workspace}, executor);
  }

 private:
  void check(const tw_buffers& buffers, const Workspace& workspace) const {
    const auto check_input = [&](const BufferCheck& input, const void* data, bool may_be_output) {
      input.check(data, workspace);
      input.check_apart(data, output_, buffers.output, may_be_output);
    };
    output_.check(buffers.output, workspace);
    check_input(input_, buffers.input, op_->works_in_place());
    if (buffers.right != nullptr || right_.is_taken())
      check_input(right_, buffers.right, elementwise_);
    if (buffers.residual != nullptr || (elementwise_ && residual_.is_taken()))
      check_input(residual_, buffers.residual, true);
    if (buffers.value != nullptr || value_.is_taken()) check_input(value_, buffers.value, false);
    if (buffers.mask != nullptr || mask_.is_taken()) check_input(mask_, buffers.mask, false);
    if (buffers.indices != nullptr || indices_.is_taken()) {
      indices_.check(buffers.indices, workspace);
      input_.check_apart(buffers.input, indices_, buffers.indices);
      output_.check_apart(buffers.output, indices_, buffers.indices);
    }
  }

  std::shared_ptr<const Operator> op_;
  bool elementwise_;
  Tensors tensors_;
  Schedule schedule_;
  BufferCheck input_{"buffers.input", tensors_.input()},
      right_{"buffers.right", tensors_.inputs[kRight]},
      residual_{"buffers.residual", is_attention(*op_) ? tw_layout{} : tensors_.inputs[kResidual]},
      value_{"buffers.value", is_attention(*op_) ? tensors_.inputs[kValue] : tw_layout{}},
      mask_{"buffers.mask", tensors_.has(kMask) ? tensors_.inputs[kMask] : tw_layout{}},
      output_{"buffers.output", tensors_.output()},
      indices_{"buffers.indices",
               tensors_.outputs.size() > kIndices ? tensors_.outputs[kIndices] : tw_layout{}};
  tw_plan_info info_ = {.size = 0,
                        .output = {},
                        .indices = {},
                        .workspace_bytes = 0,
                        .threads = 1,
                        .algorithm = "direct",
                        .kernel = "",
                        .weight_bytes = 0,
                        .multiply_adds = 0};
};

namespace {

std::shared_ptr<const OperatorPlan> make_plan(const tw_operator& op, const tw_plan_desc& desc) {
  const ScopedFloatMode mode(FE_DFL_ENV);
  return std::make_shared<const OperatorPlan>(op.op, desc);
}

std::shared_ptr<const OperatorPlan> find_plan(const tw_operator& op, const tw_plan_desc& desc) {
  // No algorithm has a name as long as this.
  constexpr size_t kNameWords = 64 / sizeof(size_t);
  size_t key[4 + 7 * kMaxLayoutWords + kNameWords] = {desc.max_threads, desc.warm_weights,
                                                      desc.max_weight_bytes,
                                                      static_cast<size_t>(desc.precision)};
  size_t* end = key + 4;
  for (const tw_layout* layout : {&desc.input, &desc.right, &desc.residual, &desc.output,
                                  &desc.indices, &desc.value, &desc.mask})
    end = write_key(*layout, end);
  if (desc.algorithm != nullptr) {
    const size_t length = strnlen(desc.algorithm, kNameWords * sizeof(size_t));
    std::memcpy(end, desc.algorithm, length);
    end += std::max<size_t>(divide_up(length, sizeof(size_t)), 1);
  }
  return op.plans.get({key, end}, [&] { return make_plan(op, desc); });
}

}  // namespace
}  // namespace tw

struct tw_plan {
  std::shared_ptr<const tw::OperatorPlan> plan;
};

namespace {

tw_status give_plan(decltype(tw::make_plan) get, const tw_operator* op, const tw_plan_desc* desc,
                    tw_plan** plan) {
  return tw::to_status([&] {
    tw::non_null(op, "op");
    tw::non_null(plan, "plan");
    *plan = new tw_plan{get(*op, tw::read_struct(desc, "desc"))};
  });
}

}  // namespace

tw_status tw_plan_create(const tw_operator* op, const tw_plan_desc* desc, tw_plan** plan) {
  return give_plan(tw::make_plan, op, desc, plan);
}

tw_status tw_plan_find(const tw_operator* op, const tw_plan_desc* desc, tw_plan** plan) {
  return give_plan(tw::find_plan, op, desc, plan);
}

tw_status tw_plan_get_info(const tw_plan* plan, tw_plan_info* info) {
  return tw::to_status(
      [&] { tw::write_struct(tw::non_null(plan, "plan")->plan->info(), info, "info"); });
}

tw_status tw_plan_run(const tw_plan* plan, const tw_buffers* buffers, void* workspace,
                      size_t workspace_bytes, const tw_executor* executor) {
  return tw::to_status([&] {
    tw::non_null(plan, "plan");
    plan->plan->run(tw::read_struct(buffers, "buffers"), workspace, workspace_bytes, executor);
  });
}

void tw_plan_destroy(tw_plan* plan) { delete plan; }
