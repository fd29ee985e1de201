// Python's arrays as the C API's tensors.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "tilewright.h"

namespace tw::python {

namespace nb = nanobind;

using AnyArray = nb::ndarray<nb::ro, nb::device::cpu>;

struct Array {
  AnyArray array;
  nb::dlpack::dtype dtype;  // the caller's: a copy of one that NumPy lacks holds integers
  tw_layout layout;
  bool dense;
};

// With `any_dtype`, a dtype that is no tw_type stands as one of its size.

// Uses the object's own memory where a layout can describe it, and otherwise a dense copy.
Array view_or_copy(nb::handle object, const char* name, bool any_dtype = false);

Array dense_array(nb::handle object, const char* name, bool any_dtype = false);

// Never a copy. Fails if the array is not writable, or no layout can describe it.
Array writable_view(nb::handle object, const char* name, bool any_dtype = false);

// A NumPy array of any real dtype, for the arguments that are converted.
nb::object real_numbers(nb::handle object, const char* name);

// An aligned NumPy array. The layout has every stride filled in.
nb::object allocate(const tw_layout& layout, nb::dlpack::dtype dtype, void*& data);

nb::dlpack::dtype dtype_of(tw_type type);

template <class... Arguments>
[[noreturn]] void value_error(const char* format, Arguments&&... arguments) {
  throw nb::value_error(nb::str(format).format(std::forward<Arguments>(arguments)...).c_str());
}

}  // namespace tw::python
