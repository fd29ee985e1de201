#include "python/bindings/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>

#ifdef __GLIBC__
// NOLINTBEGIN(bugprone-reserved-identifier): glibc exports these, but no longer declares them
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);
// NOLINTEND(bugprone-reserved-identifier)

namespace tw::python {
namespace {

// A catch would come too late, since nanobind calls Python from noexcept frames of its own. glibc
// runs a cleanup handler when the unwinding has left the frame that holds its record. A record on
// the heap is in no frame, so its handler runs before the first frame is unwound.
struct Handler {
  std::unique_ptr<_pthread_cleanup_buffer> record = std::make_unique<_pthread_cleanup_buffer>();
  size_t users = 0;
};

thread_local Handler handler;

[[noreturn]] void park(void*) {
  for (;;) pause();
}

}  // namespace

ParkAtExit::ParkAtExit() {
  if (handler.users++ == 0) _pthread_cleanup_push(handler.record.get(), park, nullptr);
}

ParkAtExit::~ParkAtExit() {
  if (--handler.users == 0) _pthread_cleanup_pop(handler.record.get(), 0);
}

}  // namespace tw::python
#else
// Other C libraries end a thread without unwinding it.
tw::python::ParkAtExit::ParkAtExit() = default;
tw::python::ParkAtExit::~ParkAtExit() = default;
#endif
