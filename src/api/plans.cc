// Entry points that create and run plans, and the checks of their buffers.
#include "src/api/boundary.h"
#include "src/operators/tensor.h"

namespace {

// A tensor's layout, with the facts that each run checks worked out once.
struct Operand {
  Operand(const char* tensor_name, const tw_layout* tensor_layout)
      : name(tensor_name), layout(tensor_layout) {
    if (layout == nullptr) return;
    bytes = tw::span_bytes(*layout);
    alignment = tw::element_bytes(layout->type);
  }

  void check(const void* data) const {
    if (layout == nullptr) tw::invalid("%s is set, but this plan takes none", name);
    if (bytes != 0) tw::non_null(data, name);
    if ((reinterpret_cast<uintptr_t>(data) & (alignment - 1)) != 0) {
      tw::invalid("%s is not aligned to its %zu-byte elements", name, alignment);
    }
  }

  const char* name;
  const tw_layout* layout;
  size_t bytes = 0, alignment = 1;
};

bool ranges_meet(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const uintptr_t distance = reinterpret_cast<uintptr_t>(b) - reinterpret_cast<uintptr_t>(a);
  return a_bytes != 0 && b_bytes != 0 && (distance < a_bytes || -distance < b_bytes);
}

void check_apart(const Operand& a, const void* a_data, const Operand& b, const void* b_data) {
  if (ranges_meet(a_data, a.bytes, b_data, b.bytes) &&
      tw::overlap(*a.layout, a_data, *b.layout, b_data)) {
    tw::invalid("%s and %s overlap, or interleave other than as slices of one tensor", a.name,
                b.name);
  }
}

bool same_strides(const tw_layout& a, const tw_layout& b) {
  for (size_t i = 0; i < a.rank; ++i) {
    if (a.dims[i] > 1 && a.strides[i] != b.strides[i]) return false;
  }
  return true;
}

size_t usable_threads(const tw::Plan& plan, const tw_executor* executor) {
  if (executor == nullptr) return 1;
  const bool awake = executor->awake != nullptr && executor->awake(executor->context);
  return std::min(awake ? plan.threads : plan.threads_worth_waking, executor->concurrency);
}

}  // namespace

struct tw_plan {
  tw_plan(std::shared_ptr<const tw::Operator> source, const tw_plan_desc& desc)
      : op(std::move(source)), plan(op->plan(desc)) {}

  void check(const tw_buffers& buffers, const void* workspace, size_t given_bytes) const {
    if (given_bytes < workspace_bytes) {
      tw::invalid("workspace_bytes is %zu: the plan needs %zu", given_bytes, workspace_bytes);
    }
    if (workspace_bytes != 0) tw::non_null(workspace, "workspace");
    const auto check_operand = [&](const Operand& operand, const void* data) {
      operand.check(data);
      if (ranges_meet(workspace, workspace_bytes, data, operand.bytes)) {
        tw::invalid("%s and the workspace overlap", operand.name);
      }
    };
    check_operand(input, buffers.input);
    check_operand(output, buffers.output);
    check_apart(input, buffers.input, output, buffers.output);
    if (buffers.indices != nullptr || indices.layout != nullptr) {
      check_operand(indices, buffers.indices);
      check_apart(input, buffers.input, indices, buffers.indices);
      check_apart(output, buffers.output, indices, buffers.indices);
    }
    if (buffers.right != nullptr || right.layout != nullptr) {
      check_operand(right, buffers.right);
      check_apart(right, buffers.right, output, buffers.output);
    }
    if (buffers.residual != nullptr) {
      check_operand(residual, buffers.residual);
      if (buffers.residual != buffers.output || !same_strides(*residual.layout, *output.layout)) {
        check_apart(residual, buffers.residual, output, buffers.output);
      }
    }
  }

  std::shared_ptr<const tw::Operator> op;
  std::unique_ptr<const tw::Plan> plan;
  Operand input{"buffers.input", &plan->tensors.input};
  Operand output{"buffers.output", &plan->tensors.output};
  Operand residual{"buffers.residual", plan->tensors.residual ? &*plan->tensors.residual : nullptr};
  Operand indices{"buffers.indices", plan->tensors.indices ? &*plan->tensors.indices : nullptr};
  Operand right{"buffers.right", plan->tensors.right ? &*plan->tensors.right : nullptr};
  // An empty output is never computed, however long its other dimensions are.
  size_t workspace_bytes =
      output.bytes == 0
          ? 0
          : tw::Workers::workspace_bytes(plan->threads, plan->shared_bytes, plan->scratch_bytes);
};

tw_status tw_plan_create(const tw_operator* op, const tw_plan_desc* desc, tw_plan** plan) {
  return tw::guard_in_default_mode([&] {
    tw::non_null(op, "op");
    tw::non_null(plan, "plan");
    tw_plan_desc checked = tw::read_struct(desc, "desc");
    checked.input = tw::resolve(checked.input, "input");
    if (checked.algorithm == nullptr) checked.algorithm = "auto";
    if (checked.max_threads < 1 || checked.max_threads > TW_MAX_THREADS) {
      tw::invalid("max_threads is %zu: it must be 1 to %d", checked.max_threads, TW_MAX_THREADS);
    }
    if (checked.right.type != TW_TYPE_NONE && !op->op->takes_right())
      tw::invalid("right is set, but this operator takes none");
    *plan = new tw_plan(op->op, checked);
  });
}

tw_status tw_plan_get_info(const tw_plan* plan, tw_plan_info* info) {
  return tw::guard([&] {
    const tw::Plan& facts = *tw::non_null(plan, "plan")->plan;
    tw::write_struct({.size = 0,
                      .output = facts.tensors.output,
                      .indices = facts.tensors.indices.value_or(tw_layout{}),
                      .workspace_bytes = plan->workspace_bytes,
                      .threads = facts.threads,
                      .algorithm = facts.algorithm.c_str(),
                      .kernel = facts.kernel,
                      .weight_bytes = facts.weight_bytes,
                      .multiply_adds = facts.multiply_adds},
                     info, "info");
  });
}

tw_status tw_plan_run(const tw_plan* plan, const tw_buffers* buffers, void* workspace,
                      size_t workspace_bytes, const tw_executor* executor) {
  return tw::guard([&] {
    tw::non_null(plan, "plan");
    const tw_buffers given = tw::read_struct(buffers, "buffers");
    plan->check(given, workspace, workspace_bytes);
    if (executor != nullptr) {
      tw::non_null(executor->parallel_for, "executor->parallel_for");
      if (executor->concurrency == 0) tw::invalid("executor->concurrency is 0");
    }
    if (plan->output.bytes == 0) return;
    const tw::Plan& work = *plan->plan;
    work.run(given, tw::Workers(executor, usable_threads(work, executor), workspace,
                                work.shared_bytes, work.scratch_bytes));
  });
}

void tw_plan_destroy(tw_plan* plan) { delete plan; }
