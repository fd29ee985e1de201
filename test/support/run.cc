#include "test/support/run.h"

#include <pthread.h>

#include <climits>
#include <cstring>

namespace tw::test {

namespace {

// A run must fit the stack that the header promises. Sanitizers make frames larger.
void on_a_small_stack(std::function<void()> call) {
#ifdef NDEBUG
  constexpr size_t kStack = size_t{64} << 10;
#else
  constexpr size_t kStack = size_t{1} << 20;
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::max<size_t>(kStack, PTHREAD_STACK_MIN));
  pthread_attr_setguardsize(&attributes, 16 * kStack);  // so that no frame steps over it
  const auto start = [](void* self) -> void* {
    (*static_cast<decltype(call)*>(self))();
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &call), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace

Machine eager_machine() {
  Machine eager = machine();
  eager.slots_per_thread = 1;
  return eager;
}

const tw_executor& wide_executor() {
  static const client::ThreadPool pool = client::create_pool(3);
  static const tw_executor wide = [] {
    tw_executor executor = *tw_thread_pool_executor(pool.get());
    executor.concurrency = TW_MAX_THREADS;
    return executor;
  }();
  return wide;
}

tw_plan_desc plan_desc(tw_type type, const Shape& shape) {
  tw_plan_desc desc = TW_PLAN_DESC_INIT;
  desc.input = client::dense(type, shape);
  return desc;
}

Result run(const client::Operator& op, const Tensor& input, const RunOptions& options) {
  tw_plan_desc desc = TW_PLAN_DESC_INIT;
  desc.input = input.layout();
  desc.algorithm = options.algorithm.c_str(), desc.precision = options.precision;
  if (options.right != nullptr) desc.right = options.right->layout();
  if (options.value != nullptr) desc.value = options.value->layout();
  if (options.mask != nullptr) desc.mask = options.mask->layout();
  if (options.residual != nullptr) desc.residual = options.residual->layout();
  const client::Plan dense(op, desc);
  Result result = {client::shape(dense.info().output), {}, dense.info().algorithm};

  for (const size_t threads : {size_t{1}, pick(2, 5)}) {
    Tensor output(dense.info().output.type, result.shape, options.output_gaps);
    const Tensor* residual = options.residual;
    if (options.in_place) {
      output.assign(residual->values());
      residual = &output;
    }
    const tw_type index_type = dense.info().indices.type;
    const Tensor indices(index_type != TW_TYPE_NONE ? index_type : TW_U8,
                         index_type != TW_TYPE_NONE ? result.shape : Shape{0}, options.output_gaps);
    desc.indices = indices.layout();
    desc.max_threads = threads;
    desc.output = output.layout();
    if (residual != nullptr) desc.residual = residual->layout();
    const ScopedMachine eager(eager_machine());
    const client::Plan plan(op, desc);

    const GuardedBytes workspace(plan.info().workspace_bytes + pick(0, 63));
    tw_buffers buffers = client::buffers(input.data(), output.data(),
                                         residual != nullptr ? residual->data() : nullptr);
    if (index_type != TW_TYPE_NONE) buffers.indices = indices.data();
    if (options.right != nullptr) buffers.right = options.right->data();
    if (options.value != nullptr) buffers.value = options.value->data();
    if (options.mask != nullptr) buffers.mask = options.mask->data();
    const auto call = [&] {
      EXPECT_NO_THROW(plan.run(buffers,
                               workspace.data() + workspace.size() - plan.info().workspace_bytes,
                               &wide_executor()));
    };
    threads == 1 && chance(0.2) ? on_a_small_stack(call) : call();
    EXPECT_EQ(plan.info().algorithm, result.algorithm);
    if (threads == 1) {
      result.values = output.values();
      result.indices = indices.values();
    } else {
      EXPECT_TRUE(near(output.values(), result.values)) << "on " << threads << " threads";
      EXPECT_EQ(indices.values(), result.indices);
    }
  }
  return result;
}

testing::AssertionResult fails(tw_status status, const std::string& words,
                               const std::function<void()>& call) {
  try {
    call();
  } catch (const client::Error& error) {
    if (error.status == status && std::strstr(error.what(), words.c_str()) != nullptr)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << error.status << ": " << error.what();
  }
  return testing::AssertionFailure() << "it succeeded";
}

}  // namespace tw::test
