// Dropping the GIL, and threads that never get it back.
#pragma once

#include <nanobind/nanobind.h>

#include <concepts>

namespace tw::python {

// Once it is shutting down, CPython before 3.14 ends a daemon thread that asks for the GIL with
// pthread_exit. That would unwind our frames: destructors would run without the GIL, and a noexcept
// frame would abort the process. While one of these lives, its thread sleeps for good instead, as
// it does in 3.14. That holds wherever the GIL was dropped, in NumPy or in the caller's code too.
class ParkAtExit {
 public:
  ParkAtExit();
  ParkAtExit(const ParkAtExit&) = delete;
  ParkAtExit& operator=(const ParkAtExit&) = delete;
  ~ParkAtExit();
};

// Lets other threads run Python meanwhile. `call` may throw, but must touch no Python object.
template <class Call>
decltype(auto) without_gil(Call&& call) {
  const ParkAtExit parked;
  const nanobind::gil_scoped_release released;
  return call();
}

// The methods of a class with this base park for their whole call.
struct ParksAtExit {};

}  // namespace tw::python

// The caster of `self` lives for a whole call. A call guard would miss the conversion of the other
// arguments, which can run Python code.
template <std::derived_from<tw::python::ParksAtExit> Class>
struct nanobind::detail::type_caster<Class> : type_caster_base<Class> {
  tw::python::ParkAtExit parked;
};
