#include "python/bindings/operator.h"

namespace tw::python {
namespace {

void translate(const std::exception_ptr& exception, void* cancelled) {
  try {
    std::rethrow_exception(exception);
  } catch (const client::Error& error) {
    PyErr_SetString(error.status == TW_OUT_OF_MEMORY ? PyExc_MemoryError
                    : error.status == TW_CANCELLED   ? static_cast<PyObject*>(cancelled)
                                                     : PyExc_ValueError,
                    error.what());
  }
}

}  // namespace
}  // namespace tw::python

NB_MODULE(_core, module) {
  using namespace tw::python;
  // A daemon thread may hold an operator at exit, which is no leak to report.
  nb::set_leak_warnings(false);
  PyObject* cancelled = PyErr_NewExceptionWithDoc("_core.Cancelled", "A graph's run was cancelled.",
                                                  nullptr, nullptr);
  module.attr("Cancelled") = nb::handle(cancelled);
  nb::register_exception_translator(translate, cancelled);
  module.def("_version", tw_version);
  module.def(
      "isa",
      [] {
        const char* name = tw_isa();
        if (name == nullptr) throw tw::client::Error(TW_INVALID_ARGUMENT);
        return name;
      },
      "The instruction set in use, as TILEWRIGHT_MAX_ISA spells it.");
  bind_operator(module);
  bind_filters(module);
  bind_attention(module);
  bind_winograd(module);
  bind_reductions(module);
  bind_layouts(module);
  bind_resizing(module);
  bind_elementwise(module);
  bind_norms(module);
  bind_graph(module);
  bind_bursts(module);
}
