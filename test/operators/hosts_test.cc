// Hosts that limit threads or CPU time, fork, or change the floating-point mode.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <thread>

#include "src/runtime/cpu_count.h"
#include "test/support/conv_case.h"

namespace {

std::atomic<bool> threads_refused = false;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" decltype(pthread_create) __real_pthread_create;
extern "C" int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                     void* (*start)(void*), void* argument) {
  return threads_refused ? EAGAIN : __real_pthread_create(thread, attributes, start, argument);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tw::test {
namespace {

TEST(Hosts, APoolMakesDoWithTheThreadsThatStart) {
  threads_refused = true;
  const client::ThreadPool pool = client::create_pool(64);
  threads_refused = false;
  const tw_executor& executor = *tw_thread_pool_executor(pool.get());
  EXPECT_EQ(executor.concurrency, 1);
  size_t calls = 0;
  executor.parallel_for(
      executor.context, [](void* count, size_t) { ++*static_cast<size_t*>(count); }, &calls, 1);
  EXPECT_EQ(calls, 1);
}

TEST(Hosts, TheDefaultFollowsACpuQuota) {
  using Files = std::initializer_list<std::pair<std::string, const char*>>;
  const auto quota = [](const char* groups, Files files) {
    const std::filesystem::path root = testing::TempDir() + "quota" + std::to_string(getpid());
    const auto write = [&](const std::string& name, const char* text) {
      std::filesystem::create_directories((root / name).parent_path());
      std::ofstream(root / name) << text;
    };
    write("proc/self/cgroup", groups);
    for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
    const size_t cpus = cpu_quota(root);
    std::filesystem::remove_all(root);
    return cpus;
  };
  EXPECT_EQ(quota("0::/\n", {{"cpu.max", "150000 100000\n"}}), 2);
  EXPECT_EQ(quota("0::/\n", {{"cpu.max", "max 100000\n"}}), SIZE_MAX);
  EXPECT_EQ(quota("0::/a/b\n", {{"a/cpu.max", "300000 100000"}, {"a/b/cpu.max", "max 100000"}}), 3);
  EXPECT_EQ(quota("5:cpuset:/\n4:cpu,cpuacct:/docker/1\n",
                  {{"cpu/cpu.cfs_quota_us", "50000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(quota("4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "1000"}}),
            SIZE_MAX);
  EXPECT_EQ(quota("", {}), SIZE_MAX);
}

// Runs each item on a new thread that has the default mode, and checks that it ends with that.
const tw_executor kDefaultModeThreads = {[](void*, tw_task task, void* context, size_t count) {
                                           for (size_t i = count; i-- > 0;) {
                                             std::thread([&] {
                                               std::fesetenv(FE_DFL_ENV);
                                               task(context, i);
                                               volatile float denormal = 1e-41F;
                                               EXPECT_NE(denormal * 2, 0);
                                               EXPECT_EQ(std::fegetround(), FE_TONEAREST);
                                             }).join();
                                           }
                                         },
                                         nullptr, 2, [](void*) { return true; }};

void flush_denormals() {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24));
#endif
}

TEST(Hosts, EveryThreadComputesInTheCallersMode) {
  const ScopedMachine eager(eager_machine());
  ConvCase conv = ConvCase().image(1, 16, 16).channels(64, 16).randomize();
  tw_plan_desc desc = plan_desc(TW_F32, conv.input_shape());
  desc.max_threads = 2;
  const client::Plan plan(conv.create(), desc);
  const std::pair<double, void (*)()> modes[] = {{1e-41, flush_denormals},
                                                 {1, [] { std::fesetround(FE_UPWARD); }}};
  for (const auto& [scale, set_mode] : modes) {
    const std::vector<float> x = floats(gaussian(conv.x.size(), scale));
    const auto output = [&](const tw_executor* executor) {
      std::vector<uint32_t> bits(product(conv.output_shape()));
      plan.run(client::buffers(x.data(), bits.data()),
               client::Bytes(plan.info().workspace_bytes).data(), executor);
      return bits;
    };
    set_mode();
    const auto alone = output(nullptr), shared = output(&kDefaultModeThreads);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_TRUE(alone == shared) << scale;
  }
}

TEST(LargeHosts, AForkWhileAnotherThreadPlans) {
  const client::Operator op = ConvCase().channels(128, 128).kernel(3, 3).randomize().create();
  const auto plan = [&] { client::Plan(op, plan_desc(TW_F32, {1, 30, 30, 128})); };
#ifndef NDEBUG
  GTEST_SKIP() << "The sanitizers' allocators do not survive a fork.";
#endif
  const std::jthread planner([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) plan();
  });
  for (int i = 0; i < 20; ++i) {
    usleep(pick(0, 2000));
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      plan();
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace tw::test
