#include "bench/profile/timing.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>

#include "src/dispatch/machine.h"

namespace tw::bench {
namespace {

constexpr size_t kLeastSamples = 3;

void on_each_thread(const tw_executor& executor, std::function<void(size_t)> body) {
  const tw_task call = [](void* context, size_t thread) {
    (*static_cast<decltype(body)*>(context))(thread);
  };
  executor.parallel_for(executor.context, call, &body, executor.concurrency);
}

// Written to, so that its pages are real.
const client::Bytes& larger_than_caches() {
  static const client::Bytes memory = [] {
    client::Bytes bytes(
        std::clamp<size_t>(std::bit_ceil(4 * machine().l3_bytes), 32 << 20, 512 << 20));
    std::memset(bytes.data(), 0x3c, bytes.size());
    return bytes;
  }();
  return memory;
}

void touch(const std::byte* first, size_t count) {
  for (size_t i = 0; i < count; i += 64)
    static_cast<void>(*static_cast<const volatile std::byte*>(first + i));
}

}  // namespace

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double best_seconds(double budget, const std::function<void()>& body,
                    const std::function<void()>& prepare) {
  constexpr double kShortestSample = 50e-6;
  const double end = now() + budget;
  double best = INFINITY;
  for (size_t sample = 0, calls = 1; sample < kLeastSamples || now() < end; ++sample) {
    if (prepare) prepare();
    const double start = now();
    for (size_t i = 0; i < calls; ++i) body();
    const double seconds = now() - start;
    best = std::min(best, seconds / calls);
    if (!prepare && seconds < kShortestSample) calls *= 2;
  }
  return best;
}

std::vector<double> best_of_each(double budget, const std::function<std::vector<double>()>& pass,
                                 const std::function<void()>& prepare) {
  const double end = now() + budget;
  std::vector<double> best;
  for (size_t sample = 0; sample < kLeastSamples || now() < end; ++sample) {
    if (prepare) prepare();
    keep_least(best, pass());
  }
  return best;
}

void keep_least(std::vector<double>& best, const std::vector<double>& times) {
  best.resize(times.size(), INFINITY);
  for (size_t i = 0; i < times.size(); ++i) best[i] = std::min(best[i], times[i]);
}

void touch(const client::Bytes& bytes) { touch(bytes.data(), bytes.size()); }

void evict_caches(const tw_executor& executor) {
  const client::Bytes& memory = larger_than_caches();
  const size_t share = memory.size() / executor.concurrency;
  on_each_thread(executor, [&](size_t thread) { touch(memory.data() + thread * share, share); });
}

Limits::Limits(const tw_executor& executor) {
  const LimitKernel& kernel = *find_kernel<LimitKernel>();
  const size_t threads = executor.concurrency;
  constexpr size_t kRounds = 100'000;
  peak_flops = 2.0 * kRounds * kernel.round_multiply_adds * threads / best_seconds(0.1, [&] {
                 on_each_thread(executor, [&](size_t) { kernel.multiply_add(1, kRounds); });
               });

  const client::Bytes& memory = larger_than_caches();
  for (size_t bytes = std::bit_ceil(threads) << 14; bytes <= memory.size(); bytes *= 2) {
    const size_t half = bytes / sizeof(float) / threads / 2 / kStreamFloats * kStreamFloats;
    const size_t repeats = std::max<size_t>((threads << 22) / bytes, 1);
    const auto rate = [&](const auto& stream) {
      return 2.0 * half * sizeof(float) * threads * repeats / best_seconds(0.01, [&] {
               on_each_thread(executor, [&](size_t thread) {
                 for (size_t i = 0; i < repeats; ++i)
                   stream(memory.data<float>() + thread * 2 * half);
               });
             });
    };
    bandwidth.push_back({bytes, rate([&](float* data) { kernel.read(data, 2 * half); }),
                         rate([&](float* data) { kernel.copy(data, data + half, half); })});
  }
}

double Limits::bytes_per_second(size_t bytes) const {
  auto level = std::ranges::upper_bound(bandwidth, bytes, {}, &Bandwidth::bytes);
  if (level != bandwidth.begin()) --level;
  return std::max(level->read, level->copy);
}

}  // namespace tw::bench
