#include "python/bindings/operator.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace tw::python {
namespace {

using namespace nb::literals;

Array optional_array(nb::handle object, const char* name) {
  return object.is_none() ? Array{.array = {}, .dtype = {}, .layout = {}, .dense = true}
                          : view_or_copy(object, name);
}

}  // namespace

client::Plan Operator::find_plan(const Array& input, const Array& right, const Further& further,
                                 const Array& residual, const Array& output, size_t threads) const {
  tw_plan_desc desc = options;
  desc.input = input.layout, desc.right = right.layout, desc.residual = residual.layout,
  desc.output = output.layout;
  desc.value = further.value.layout, desc.mask = further.mask.layout;
  desc.max_threads = threads;
  desc.algorithm = algorithm.c_str();
  return without_gil([&] { return client::Plan(op_, desc, tw_plan_find); });
}

client::Plan Operator::plan(nb::handle x, nb::handle right, std::optional<int64_t> threads) {
  return plan_with(x, right, {}, threads);
}

client::Plan Operator::plan_with(nb::handle x, nb::handle right, const Further& further,
                                 std::optional<int64_t> threads) {
  return find_plan(dense_array(x, "x", moves_only), optional_array(right, "right"), further, {}, {},
                   threads_.count(threads));
}

nb::object Operator::call(nb::handle x, nb::handle right, nb::handle out, nb::handle residual,
                          std::optional<int64_t> threads) {
  return call_with(x, right, {}, out, residual, threads);
}

nb::object Operator::call_with(nb::handle x, nb::handle right, const Further& further,
                               nb::handle out, nb::handle residual,
                               std::optional<int64_t> threads) {
  Array input = view_or_copy(x, "x", moves_only);
  const Array output = out.is_none() ? Array{} : writable_view(out, "out", moves_only);
  if (moves_only && !out.is_none() && output.dtype != input.dtype)
    value_error("out must have the dtype of x");
  Array addend = optional_array(residual, "residual");
  const Array factor = optional_array(right, "right");
  const size_t thread_count = threads_.count(threads);
  const auto plan_for_arrays = [&] {
    return find_plan(input, factor, further, addend, output, thread_count);
  };
  std::optional<client::Plan> plan;
  try {
    plan = plan_for_arrays();
  } catch (const client::Error& error) {  // the operator may take dense arrays only
    if (error.status != TW_UNSUPPORTED || (input.dense && addend.dense)) throw;
    input = dense_array(x, "x", moves_only);
    if (!addend.dense) addend = dense_array(residual, "residual");
    plan = plan_for_arrays();
  }

  const tw_plan_info& info = plan->info();
  tw_buffers buffers = client::buffers(input.array.data(), nullptr,
                                       residual.is_none() ? nullptr : addend.array.data());
  if (!right.is_none()) buffers.right = factor.array.data();
  if (further.value.array.is_valid()) buffers.value = further.value.array.data();
  if (further.mask.array.is_valid()) buffers.mask = further.mask.array.data();
  nb::object result = nb::borrow(out);
  if (out.is_none()) {
    result = allocate(info.output, moves_only ? input.dtype : dtype_of(info.output.type),
                      buffers.output);
  } else {
    buffers.output = const_cast<void*>(output.array.data());
  }
  if (info.indices.type != TW_TYPE_NONE) {
    result = nb::make_tuple(result,
                            allocate(info.indices, dtype_of(info.indices.type), buffers.indices));
  }
  const tw_executor* executor = info.threads > 1 ? executor_for(thread_count) : nullptr;
  without_gil([&] { plan->run(buffers, workspace(info.workspace_bytes), executor); });
  return result;
}

void bind_operator(nb::module_& module) {
  using client::Plan;
  nb::class_<Plan>(module, "Plan", "How an operator will run on one shape of input.")
      .def_prop_ro("algorithm", [](const Plan& p) { return p.info().algorithm; })
      .def_prop_ro(
          "output_shape",
          [](const Plan& p) { return nb::tuple(nb::cast(client::shape(p.info().output))); },
          nb::sig("def output_shape(self) -> tuple[int, ...]"))
      .def_prop_ro("kernel", [](const Plan& p) { return p.info().kernel; })
      .def_prop_ro("threads", [](const Plan& p) { return p.info().threads; })
      .def_prop_ro("workspace_bytes", [](const Plan& p) { return p.info().workspace_bytes; })
      .def_prop_ro("weight_bytes", [](const Plan& p) { return p.info().weight_bytes; })
      .def_prop_ro("multiply_adds", [](const Plan& p) { return p.info().multiply_adds; });

  nb::class_<Operator>(module, "Operator")
      .def("__call__", &Operator::call, "x"_a.none(), "right"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none(), "residual"_a = nb::none(), "threads"_a = nb::none(),
           nb::sig("def __call__(self, x: numpy.typing.ArrayLike, right: numpy.typing.ArrayLike | "
                   "None = None, *, out: "
                   "numpy.typing.NDArray[typing.Any] | None = None, "
                   "residual: numpy.typing.ArrayLike | None = None, threads: int | None = None) -> "
                   "typing.Any"),
           "Runs the operator, on all the CPUs that the process may use unless `threads` says "
           "otherwise. Convolution and the matrix products add `residual` before they clamp; it "
           "may be "
           "`out`.")
      .def("plan", &Operator::plan, "x"_a, "right"_a = nb::none(), nb::kw_only(),
           "threads"_a = nb::none(),
           "Prepares for inputs like `x` ahead of the first call, and says what was chosen.");
}

}  // namespace tw::python
