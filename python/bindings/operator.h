// The base of Python's operators: it plans for arrays, and runs on them.
#pragma once

#include <optional>
#include <string>

#include "client/client.h"
#include "python/bindings/array.h"
#include "python/bindings/gil.h"
#include "python/bindings/running.h"

namespace tw::python {

class Operator : public ParksAtExit {
 public:
  explicit Operator(client::Operator op) : op_(std::move(op)) {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  nb::object call(nb::handle x, nb::handle right, nb::handle out, nb::handle residual,
                  std::optional<int64_t> threads);
  client::Plan plan(nb::handle x, nb::handle right, std::optional<int64_t> threads);
  // The same with the inputs that only attention has.
  struct Further {
    Array value = {}, mask = {};
  };
  nb::object call_with(nb::handle x, nb::handle right, const Further& further, nb::handle out,
                       nb::handle residual, std::optional<int64_t> threads);
  client::Plan plan_with(nb::handle x, nb::handle right, const Further& further,
                         std::optional<int64_t> threads);
  const client::Operator& handle() const { return op_; }

  bool moves_only = false;  // so any dtype serves as the type of its size
  bool gives_indices = false;
  std::string algorithm = "auto";
  tw_plan_desc options = TW_PLAN_DESC_INIT;

 private:
  client::Plan find_plan(const Array& input, const Array& right, const Further& further,
                         const Array& residual, const Array& output, size_t threads) const;

  client::Operator op_;
  ThreadChoice threads_;
};

// Each Python class needs a C++ type of its own.
template <auto Constructor>
struct Typed : Operator {
  template <class... Desc>
  explicit Typed(const Desc&... desc) : Operator(client::create(Constructor, &desc...)) {}
};

void bind_operator(nb::module_& module);
void bind_attention(nb::module_& module);
void bind_filters(nb::module_& module);
void bind_winograd(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_layouts(nb::module_& module);
void bind_norms(nb::module_& module);
void bind_reductions(nb::module_& module);
void bind_resizing(nb::module_& module);

}  // namespace tw::python
