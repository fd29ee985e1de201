// Failures inside the library: a message for this thread, and an exception that the API turns
// into a status.
#pragma once

#include <string>

#include "tilewright.h"

namespace tw {

struct Failure {
  tw_status status;
};

[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void invalid(const char* format, ...);
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void unsupported(const char* format, ...);
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void out_of_memory(const char* format, ...);

void set_last_error(const char* message) noexcept;
const char* last_error() noexcept;

// Puts the kind and the name of what failed before the last error.
void add_context(const char* kind, const std::string& name) noexcept;

// Calls `body`, and says whose failure any of its failures is.
template <class Body>
decltype(auto) in_context(const char* kind, const std::string& name, Body body) {
  try {
    return body();
  } catch (const Failure& failure) {
    if (failure.status != TW_OUT_OF_MEMORY) add_context(kind, name);
    throw;
  }
}

template <class T>
T* non_null(T* pointer, const char* name) {
  if (pointer == nullptr) invalid("%s is NULL", name);
  return pointer;
}

}  // namespace tw
