#include "src/runtime/error.h"

#include <cstdarg>
#include <cstdio>

namespace tw {
namespace {

// A fixed buffer, so that a failed allocation can be reported too.
thread_local char message_buffer[512];

[[noreturn]] void fail(tw_status status, const char* format, va_list arguments) {
  std::vsnprintf(message_buffer, sizeof message_buffer, format, arguments);
  va_end(arguments);
  throw Failure{status};
}

}  // namespace

void invalid(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(TW_INVALID_ARGUMENT, format, arguments);
}

void unsupported(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(TW_UNSUPPORTED, format, arguments);
}

void out_of_memory(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(TW_OUT_OF_MEMORY, format, arguments);
}

void set_last_error(const char* message) noexcept {
  std::snprintf(message_buffer, sizeof message_buffer, "%s", message);
}

void add_context(const char* kind, const std::string& name) noexcept {
  char message[sizeof message_buffer];
  std::snprintf(message, sizeof message, "%.20s \"%.150s\": %.330s", kind, name.c_str(),
                message_buffer);
  set_last_error(message);
}

const char* last_error() noexcept { return message_buffer; }

}  // namespace tw
