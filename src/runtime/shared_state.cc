#include "src/runtime/shared_state.h"

#include <pthread.h>

namespace tw {
namespace {

constinit std::mutex mutex;

void unlock() { mutex.unlock(); }

[[maybe_unused]] const int kForkHandlers = pthread_atfork([] { mutex.lock(); }, unlock, unlock);

}  // namespace

std::unique_lock<std::mutex> lock_shared_state() { return std::unique_lock(mutex); }

}  // namespace tw
