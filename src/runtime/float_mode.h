// The floating-point mode: rounding, flush-to-zero and traps.
#pragma once

#include <cfenv>

namespace tw {

// Has this thread compute in another mode, and gives it back its own at the end of the scope.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(const std::fenv_t* mode) {
    std::fegetenv(&own_);
    std::fesetenv(mode);
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() { std::fesetenv(&own_); }

 private:
  std::fenv_t own_;
};

}  // namespace tw
