// The threads and the workspace that Python's operators and graphs run with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "python/bindings/array.h"

namespace tw::python {

// What a `threads` argument stands for. Each operator and graph has one, which the GIL guards.
class ThreadChoice {
 public:
  size_t count(std::optional<int64_t> threads);

 private:
  size_t default_ = 0;  // asked for once, since that is a system call
};

// One pool serves every run for this many threads, however many of them its plan will use. Needs
// the GIL.
const tw_executor* executor_for(size_t threads);

// This thread's workspace, which is valid until it asks again.
void* workspace(size_t bytes);

void bind_bursts(nb::module_& module);

}  // namespace tw::python
