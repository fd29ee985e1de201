// Clocks, cache state and this machine's limits.
#pragma once

#include <functional>
#include <vector>

#include "client/client.h"

namespace tw::bench {

double now();

// The shortest time of `body` over about `budget` seconds. `prepare` runs untimed before each call.
double best_seconds(double budget, const std::function<void()>& body,
                    const std::function<void()>& prepare = nullptr);

// The same for each of the times that `pass` returns.
std::vector<double> best_of_each(double budget, const std::function<std::vector<double>()>& pass,
                                 const std::function<void()>& prepare = nullptr);

// Lowers each of `best`, which may be empty at first, to the matching time.
void keep_least(std::vector<double>& best, const std::vector<double>& times);

// Reads each cache line.
void touch(const client::Bytes& bytes);

// Pushes everything else out of the executor's caches.
void evict_caches(const tw_executor& executor);

struct Limits {
  // Bytes a second on a working set of `bytes`. A copy counts what it reads and what it writes.
  struct Bandwidth {
    size_t bytes;
    double read, copy;
  };

  explicit Limits(const tw_executor& executor);

  // The faster of the two, at the largest working set that is no larger.
  double bytes_per_second(size_t bytes) const;

  double peak_flops;
  std::vector<Bandwidth> bandwidth;  // by size; the last is memory's
};

}  // namespace tw::bench
