// What the API refuses.
#include <cmath>
#include <thread>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

ConvCase small_conv() {
  return ConvCase().image(1, 12, 12).channels(8, 16).kernel(3, 3).randomize();
}

void create_with(const std::function<void(tw_conv2d_desc&)>& change) {
  const float weights[16] = {};
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.input_channels = desc.output_channels = 4;
  desc.weights = weights;
  change(desc);
  client::create(tw_conv2d_create, &desc);
}

void plan_with(const std::function<void(tw_plan_desc&)>& change) {
  tw_plan_desc desc = plan_desc(TW_F32, {1, 12, 12, 8});
  change(desc);
  const client::Plan plan(small_conv().create(), desc);
}

TEST(Api, RefusesBadDescriptors) {
  EXPECT_INVALID("INIT", create_with([](auto& d) { d.size = 0; }));
  EXPECT_INVALID("weights is NULL", create_with([](auto& d) { d.weights = nullptr; }));
  EXPECT_INVALID("kernel[1] is 0", create_with([](auto& d) { d.window.kernel[1] = 0; }));
  EXPECT_INVALID("stride[0] is 0", create_with([](auto& d) { d.window.stride[0] = 0; }));
  EXPECT_INVALID("dilation[0] is 0", create_with([](auto& d) { d.window.dilation[0] = 0; }));
  EXPECT_INVALID("padding[3]", create_with([](auto& d) { d.window.padding[3] = -1; }));
  EXPECT_INVALID("same_padding",
                 create_with([](auto& d) { d.window.padding[0] = d.window.same_padding = true; }));
  EXPECT_INVALID("groups is 0", create_with([](auto& d) { d.groups = 0; }));
  EXPECT_INVALID("divide input_channels", create_with([](auto& d) { d.groups = 3; }));
  EXPECT_INVALID("output_channels is 0", create_with([](auto& d) { d.output_channels = 0; }));
  EXPECT_INVALID("overflows", create_with([](auto& d) {
                   d.input_channels = d.output_channels = SIZE_MAX >> 8;
                 }));
  EXPECT_INVALID("clamp", create_with([](auto& d) { d.clamp = {1, 0}; }));
  EXPECT_INVALID("clamp", create_with([](auto& d) { d.clamp.max = NAN; }));
  EXPECT_INVALID("weight_order", create_with([](auto& d) { d.weight_order = 7; }));
  EXPECT_INVALID("arithmetic.type", create_with([](auto& d) { d.arithmetic.type = 99; }));
}

TEST(Api, RefusesBadPlans) {
  EXPECT_INVALID("input.type", plan_with([](auto& d) { d.input.type = TW_TYPE_NONE; }));
  EXPECT_INVALID("must be f32", plan_with([](auto& d) { d.input.type = TW_U8; }));
  EXPECT_INVALID("rank 4", plan_with([](auto& d) { d.input.rank = 3; }));
  EXPECT_INVALID("rank 9", plan_with([](auto& d) { d.input.rank = 9; }));
  EXPECT_INVALID("8 input channels", plan_with([](auto& d) { d.input.dims[3] = 7; }));
  EXPECT_INVALID("output height",
                 plan_with([](auto& d) { d.input.dims[1] = d.input.dims[2] = 2; }));
  EXPECT_INVALID("overflows",
                 plan_with([](auto& d) { d.input.dims[0] = d.input.dims[1] = SIZE_MAX >> 8; }));
  EXPECT_INVALID("input.strides[2] is 28: too small",
                 plan_with([](auto& d) { d.input.strides[2] = 28; }));
  EXPECT_INVALID("multiple of the element", plan_with([](auto& d) { d.output.strides[2] = 65; }));
  EXPECT_UNSUPPORTED("last dimension", plan_with([](auto& d) { d.input.strides[3] = 8; }));
  EXPECT_INVALID("must be [1, 10, 10, 16]", plan_with([](auto& d) { d.output = d.input; }));
  EXPECT_INVALID("residual has shape", plan_with([](auto& d) { d.residual = d.input; }));
  EXPECT_INVALID("max_threads is 0", plan_with([](auto& d) { d.max_threads = 0; }));
  EXPECT_INVALID("\"fft\"", plan_with([](auto& d) { d.algorithm = "fft"; }));
  EXPECT_UNSUPPORTED("no such tile", plan_with([](auto& d) { d.algorithm = "winograd-40x2"; }));
  EXPECT_UNSUPPORTED("error", plan_with([](auto& d) { d.algorithm = "winograd-8x8"; }));
}

TEST(Api, RefusesBadBuffersAndWritesNothing) {
  const client::Plan plan(small_conv().create(), plan_desc(TW_F32, {1, 12, 12, 8}));
  const Tensor input(TW_F32, {1, 12, 12, 8}), output(TW_F32, {1, 10, 10, 16});
  const size_t bytes = plan.info().workspace_bytes;
  const GuardedBytes workspace(bytes);
  const tw_buffers good = client::buffers(input.data(), output.data());
  const auto run_on = [&](const void* x, void* y, const void* residual = nullptr) {
    plan.run(client::buffers(x, y, residual), workspace.data());
  };
  EXPECT_INVALID("input is NULL", run_on(nullptr, output.data()));
  EXPECT_INVALID("output is NULL", run_on(input.data(), nullptr));
  EXPECT_INVALID("not aligned", run_on(input.data<char>() + 1, output.data()));
  EXPECT_INVALID("input and buffers.output overlap", run_on(output.data(), output.data()));
  EXPECT_INVALID("residual and buffers.output overlap",
                 run_on(input.data(), output.data(), output.data() + 1));
  EXPECT_INVALID("workspace is NULL", plan.run(good, nullptr));
  EXPECT_INVALID("workspace overlap", plan.run(good, output.data()));
  EXPECT_INVALID("the plan needs", client::check(tw_plan_run(plan.get(), &good, workspace.data(),
                                                             bytes - 1, nullptr)));
  const tw_executor empty = {nullptr, nullptr, 2, nullptr};
  EXPECT_INVALID("parallel_for is NULL", plan.run(good, workspace.data(), &empty));
  EXPECT_TRUE(output.untouched());
  EXPECT_EQ(workspace.changed_bytes(), 0);
}

TEST(Api, RefusesNullHandles) {
  const tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
  const tw_plan_desc desc = TW_PLAN_DESC_INIT;
  EXPECT_INVALID("desc is NULL", client::create(tw_conv2d_create, nullptr));
  EXPECT_INVALID("op is NULL", client::check(tw_conv2d_create(&conv, nullptr)));
  EXPECT_INVALID("op is NULL", client::Plan(nullptr, desc));
  EXPECT_INVALID("plan is NULL", client::check(tw_plan_run(nullptr, nullptr, nullptr, 0, nullptr)));
  EXPECT_INVALID("plan is NULL", client::check(tw_plan_get_info(nullptr, nullptr)));
  EXPECT_INVALID("the limit is 1024", client::create_pool(5000));
  tw_operator_destroy(nullptr);
  tw_plan_destroy(nullptr);
  tw_thread_pool_destroy(nullptr);
}

TEST(Api, ErrorsBelongToTheirThread) {
  EXPECT_INVALID("desc is NULL", client::create(tw_conv2d_create, nullptr));
  std::thread([] { EXPECT_STREQ(tw_last_error(), ""); }).join();
}

}  // namespace
}  // namespace tw::test
