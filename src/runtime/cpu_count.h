// How many CPUs this process can use.
#pragma once

#include <cstddef>
#include <string>

namespace tw {

// The CPUs that the calling thread may run on.
size_t allowed_cpus();

// The CPUs that the process's control groups give it time for, rounded up; SIZE_MAX if they set no
// quota. `root` holds the folders proc and sys.
size_t cpu_quota(const std::string& root = "");

// The lower of the two, and at most TW_MAX_THREADS.
size_t default_threads();

}  // namespace tw
