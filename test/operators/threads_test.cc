// Hosts that share operators between threads, nest calls, fork, and sit idle.
#include <pthreadpool.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <thread>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

// Large enough that its plans use two threads.
class LargeThreads : public testing::Test {
 protected:
  std::vector<float> output(const tw_executor* executor) const {
    tw_plan_desc desc = plan_desc(TW_F32, conv_.input_shape());
    desc.max_threads = 2;
    const client::Plan plan(op_, desc);
    EXPECT_EQ(plan.info().threads, 2);
    std::vector<float> y(product(conv_.output_shape()));
    plan.run(client::buffers(x_.data(), y.data()),
             client::Bytes(plan.info().workspace_bytes).data(), executor);
    return y;
  }

  ConvCase conv_ = ConvCase().image(1, 48, 48).channels(32, 64).kernel(3, 3).randomize();
  client::Operator op_ = conv_.create();
  std::vector<float> x_ = floats(conv_.x), expected_ = output(nullptr);
  client::ThreadPool pool_ = client::create_pool(2);
  const tw_executor* executor_ = tw_thread_pool_executor(pool_.get());
};

TEST_F(LargeThreads, AWiderExecutorIsUsedUpToThePlan) {
  size_t items = 0;
  const auto backwards = [](void* context, tw_task task, void* task_context, size_t count) {
    *static_cast<size_t*>(context) = count;
    while (count-- > 0) task(task_context, count);
  };
  const tw_executor executor = {backwards, &items, 64, nullptr};
  EXPECT_EQ(output(&executor), expected_);
  EXPECT_EQ(items, 2);
}

TEST_F(LargeThreads, TheCallersPthreadpool) {
  pthreadpool_t threads = pthreadpool_create(2);
  EXPECT_EQ(output(tw_thread_pool_executor(
                client::create<tw_thread_pool>(tw_thread_pool_wrap, threads).get())),
            expected_);
  pthreadpool_destroy(threads);
}

TEST_F(LargeThreads, ARunFromInsideATaskOfTheCallersPthreadpool) {
  pthreadpool_t threads = pthreadpool_create(2);
  pool_ = client::create<tw_thread_pool>(tw_thread_pool_wrap, threads);
  std::function<void()> nested = [&] {
    EXPECT_EQ(output(tw_thread_pool_executor(pool_.get())), expected_);
  };
  pthreadpool_parallelize_1d(
      threads, [](void* call, size_t) { (*static_cast<decltype(nested)*>(call))(); }, &nested, 2,
      0);
  pool_.reset();
  pthreadpool_destroy(threads);
}

// Another build's pool has another layout, and only its own function may read it.
TEST_F(LargeThreads, APoolOfAnotherBuild) {
  std::atomic<size_t> items = 0;
  const auto parallelize = [](pthreadpool* pool, tw_task task, void* context, size_t count,
                              uint32_t) {
    *reinterpret_cast<std::atomic<size_t>*>(pool) = count;
    std::vector<std::jthread> workers(count);
    for (size_t i = 0; i < count; ++i) workers[i] = std::jthread(task, context, i);
  };
  pool_ = client::create<tw_thread_pool>(tw_thread_pool_borrow,
                                         reinterpret_cast<pthreadpool*>(&items), 3, +parallelize);
  while (items == 0) ASSERT_EQ(output(tw_thread_pool_executor(pool_.get())), expected_);
  pool_.reset();
  EXPECT_EQ(items, 3);
}

// This is what keeps a burst fast when its threads outnumber the idle CPUs.
TEST_F(LargeThreads, ARunDoesNotWaitForThreadsThatHaveNotBegun) {
  std::atomic<bool> paused = true;
  const auto parallelize = [](pthreadpool* pool, tw_task, void*, size_t, uint32_t) {
    reinterpret_cast<std::atomic<bool>*>(pool)->wait(true);
  };
  pool_ = client::create<tw_thread_pool>(tw_thread_pool_borrow,
                                         reinterpret_cast<pthreadpool*>(&paused), 16, +parallelize);
  tw_thread_pool_begin_burst(pool_.get());
  for (int i = 0; i < 3; ++i) EXPECT_EQ(output(tw_thread_pool_executor(pool_.get())), expected_);
  paused = false;
  paused.notify_all();
  pool_.reset();
}

TEST_F(LargeThreads, ManyShareAnOperatorAndAPool) {
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      tw_thread_pool_begin_burst(pool_.get());
      for (int i = 0; i < 3; ++i) EXPECT_EQ(output(executor_), expected_);
      tw_thread_pool_end_burst(pool_.get());
    });
  }
}

TEST_F(LargeThreads, ManyShareAnOperatorOnTheHostsThreads) {
  const auto spawn = [](void*, tw_task task, void* context, size_t count) {
    std::vector<std::jthread> workers(count);
    for (size_t i = 0; i < count; ++i) workers[i] = std::jthread(task, context, i);
  };
  const tw_executor executor = {spawn, nullptr, 2, nullptr};
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 3; ++i) EXPECT_EQ(output(&executor), expected_);
    });
  }
}

// A spinning worker would use most of each pause.
TEST_F(LargeThreads, IdleWorkersSleep) {
  std::clock_t idle = 0;
  for (int frame = 0; frame < 20; ++frame) {
    if (frame % 2 != 0) tw_thread_pool_begin_burst(pool_.get());
    output(executor_);
    if (frame % 2 != 0) tw_thread_pool_end_burst(pool_.get());
    idle -= std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    idle += std::clock();
  }
  EXPECT_LT(idle, CLOCKS_PER_SEC / 20);
}

TEST(Threads, TheDefaultFollowsAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(tw_default_threads(), 1);
    EXPECT_EQ(tw_thread_pool_executor(client::create_pool(0).get())->concurrency, 1);
  }).join();
}

TEST_F(LargeThreads, ARunFromInsideATask) {
  std::function<void()> nested = [&] { EXPECT_EQ(output(executor_), expected_); };
  executor_->parallel_for(
      executor_->context, [](void* call, size_t) { (*static_cast<decltype(nested)*>(call))(); },
      &nested, 2);
}

TEST_F(LargeThreads, TheChildOfAFork) {
  EXPECT_EQ(output(executor_), expected_);
  const pid_t child = fork();
  if (child == 0) {
    const bool right = output(executor_) == expected_;
    pool_.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tw::test
