#include "python/bindings/operator.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <map>

namespace tw::python {
namespace {

using namespace nb::literals;

// The GIL guards these, as it does each operator's plans.
class Pools {
 public:
  // Never destroyed, since daemon threads may still be running at exit.
  static Pools& instance() {
    static auto* pools = new Pools;
    return *pools;
  }

  const tw_executor* executor(size_t threads) {
    client::ThreadPool& pool = pools_[threads];
    if (!pool) {
      pool = client::create_pool(threads);
      for (size_t i = 0; i < bursts_; ++i) tw_thread_pool_begin_burst(pool.get());
    }
    return tw_thread_pool_executor(pool.get());
  }

  void begin_burst() {
    ++bursts_;
    for (const auto& [threads, pool] : pools_) tw_thread_pool_begin_burst(pool.get());
  }
  void end_burst() {
    --bursts_;
    for (const auto& [threads, pool] : pools_) tw_thread_pool_end_burst(pool.get());
  }

 private:
  std::map<size_t, client::ThreadPool> pools_;  // by the threads asked for; 0 is the default
  size_t bursts_ = 0;
};

size_t thread_count(std::optional<int64_t> threads) {
  if (threads && (*threads < 1 || *threads > TW_MAX_THREADS)) {
    value_error("threads is {}: it must be 1 to {}, or None", *threads, TW_MAX_THREADS);
  }
  return threads.value_or(0);
}

Array optional_array(nb::handle object, const char* name) {
  return object.is_none() ? Array{.array = {}, .dtype = {}, .layout = {}, .dense = true}
                          : view_or_copy(object, name);
}

void* workspace(size_t bytes) {
  thread_local client::Bytes memory;
  if (memory.size() < bytes) memory = client::Bytes(bytes);
  return memory.data();
}

}  // namespace

std::shared_ptr<client::Plan> Operator::find_plan(const Key& key) {
  static_assert(std::has_unique_object_representations_v<Key>);
  const auto found = std::ranges::find_if(
      plans_, [&](const auto& entry) { return std::memcmp(&entry.first, &key, sizeof key) == 0; });
  if (found != plans_.end()) {
    std::rotate(plans_.begin(), found, found + 1);
    return plans_.front().second;
  }

  tw_plan_desc desc = options;
  desc.input = key.input;
  desc.output = key.output;
  desc.residual = key.residual;
  desc.right = key.right;
  desc.max_threads = key.threads != 0 ? key.threads : tw_default_threads();
  desc.algorithm = algorithm.c_str();
  auto plan = without_gil([&] { return std::make_shared<client::Plan>(op_, desc); });
  constexpr size_t kKeptPlans = 8;
  if (plans_.size() == kKeptPlans) plans_.pop_back();
  plans_.emplace(plans_.begin(), key, plan);
  return plan;
}

std::shared_ptr<client::Plan> Operator::plan(nb::handle x, nb::handle right,
                                             std::optional<int64_t> threads) {
  return find_plan({dense_array(x, "x", moves_only).layout,
                    {},
                    {},
                    optional_array(right, "right").layout,
                    thread_count(threads)});
}

nb::object Operator::call(nb::handle x, nb::handle right, nb::handle out, nb::handle residual,
                          std::optional<int64_t> threads) {
  Array input = view_or_copy(x, "x", moves_only);
  const Array output = out.is_none() ? Array{} : writable_view(out, "out", moves_only);
  if (moves_only && !out.is_none() && output.dtype != input.dtype)
    value_error("out must have the dtype of x");
  Array addend = optional_array(residual, "residual");
  const Array factor = optional_array(right, "right");
  const auto plan_for_arrays = [&] {
    return find_plan(
        {input.layout, output.layout, addend.layout, factor.layout, thread_count(threads)});
  };
  std::shared_ptr<client::Plan> plan;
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
  // One pool serves every plan for the same request, however many threads each will use.
  const tw_executor* executor =
      info.threads > 1 ? Pools::instance().executor(thread_count(threads)) : nullptr;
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

  module.def("_begin_burst", [] { Pools::instance().begin_burst(); });
  module.def("_end_burst", [] { Pools::instance().end_burst(); });
}

}  // namespace tw::python
