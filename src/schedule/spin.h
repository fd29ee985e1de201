// Waiting without the kernel's help, for the few microseconds that waking a thread would take.
#pragma once

#include <chrono>

namespace tw {

// Polls `ready` until it holds or the time is up, and says which.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::microseconds patience) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  do {
    // Reading the clock takes as long as a few of these.
    for (int poll = 0; poll < 16; ++poll) {
#if defined(__x86_64__) || defined(__i386__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace tw
