// Dropping the GIL, and threads that never get it back.
#pragma once

#include <nanobind/nanobind.h>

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

}  // namespace tw::python
