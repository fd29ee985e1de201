// The base of Python's operators: it keeps plans, and runs them on arrays.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "python/bindings/array.h"
#include "python/bindings/gil.h"

namespace tw::python {

class Operator {
 public:
  explicit Operator(client::Operator op) : op_(std::move(op)) {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  nb::object call(nb::handle x, nb::handle right, nb::handle out, nb::handle residual,
                  std::optional<int64_t> threads);
  std::shared_ptr<client::Plan> plan(nb::handle x, nb::handle right,
                                     std::optional<int64_t> threads);

  bool moves_only = false;  // so any dtype serves as the type of its size
  std::string algorithm = "auto";
  tw_plan_desc options = TW_PLAN_DESC_INIT;

 private:
  struct Key {
    tw_layout input, output, residual, right;
    size_t threads;  // 0 for the default
  };

  std::shared_ptr<client::Plan> find_plan(const Key& key);

  client::Operator op_;
  std::vector<std::pair<Key, std::shared_ptr<client::Plan>>> plans_;  // the last used first
};

// Each Python class needs a C++ type of its own.
template <auto Constructor>
struct Typed : Operator {
  template <class... Desc>
  explicit Typed(const Desc&... desc) : Operator(client::create(Constructor, &desc...)) {}
};

void bind_operator(nb::module_& module);
void bind_filters(nb::module_& module);
void bind_winograd(nb::module_& module);
void bind_layouts(nb::module_& module);
void bind_reductions(nb::module_& module);

}  // namespace tw::python

// The caster of `self` lives for a whole call. A call guard would miss the conversion of the other
// arguments, which can run Python code.
template <std::derived_from<tw::python::Operator> Class>
struct nanobind::detail::type_caster<Class> : type_caster_base<Class> {
  tw::python::ParkAtExit parked;
};
