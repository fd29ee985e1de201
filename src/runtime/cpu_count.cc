#include "src/runtime/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <thread>

#include "tilewright.h"

namespace tw {
namespace {

// Version 2 of control groups has both numbers in one file, and writes "max" for no quota.
// Version 1 has a file for each, and writes -1.
size_t group_quota(const std::string& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<size_t>((quota - 1) / period + 1) : SIZE_MAX;
}

}  // namespace

size_t allowed_cpus() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::max<size_t>(known ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency(), 1);
}

size_t cpu_quota(const std::string& root) {
  size_t cpus = SIZE_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Every ancestor's quota applies, and a container may see its own group as the root.
    for (size_t end = path.size(); end != std::string::npos;
         end = end == 0 ? std::string::npos : path.rfind('/', end - 1))
      cpus = std::min(cpus, group_quota(mount + path.substr(0, end)));
  }
  return cpus;
}

size_t default_threads() {
  // The files are read once, because that takes longer than planning a small operator.
  static constinit std::atomic<size_t> quota = 0;
  if (quota == 0) quota = cpu_quota();
  return std::min<size_t>({allowed_cpus(), quota, TW_MAX_THREADS});
}

}  // namespace tw
