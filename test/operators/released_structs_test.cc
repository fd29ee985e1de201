// Programs that were built with earlier and later headers.
#include <cstring>

#include "src/api/boundary.h"
#include "test/support/conv_case.h"

namespace tw::test {
namespace {

// A struct that has grown twice.
struct Grown {
  size_t size, first, second, third;
};

}  // namespace
}  // namespace tw::test

template <>
constexpr size_t tw::kFirstSize<tw::test::Grown> = 2 * sizeof(size_t);

namespace tw::test {
namespace {

// The sizes in the released headers, on 64-bit systems. They must never be derived from today's.
struct ReleasedSize {
  size_t first_known, in_0_1_0, in_0_2_0;
};
constexpr ReleasedSize kPlanDesc = {kFirstSize<tw_plan_desc>, 584, 720};
constexpr ReleasedSize kPlanInfo = {kFirstSize<tw_plan_info>, 328, 328};
constexpr ReleasedSize kBuffers = {kFirstSize<tw_buffers>, 40, 48};
constexpr ReleasedSize kConv2dDesc = {kFirstSize<tw_conv2d_desc>, 200, 200};
constexpr ReleasedSize kOthers[] = {{kFirstSize<tw_fully_connected_desc>, 96, 96},
                                    {kFirstSize<tw_matmul_desc>, 184, 184},
                                    {kFirstSize<tw_max_pool2d_desc>, 136, 136},
                                    {kFirstSize<tw_average_pool2d_desc>, 136, 136},
                                    {kFirstSize<tw_reduce_desc>, 56, 56},
                                    {kFirstSize<tw_transpose_desc>, 24, 24},
                                    {kFirstSize<tw_depth_to_space_desc>, 32, 32},
                                    {kFirstSize<tw_pack_desc>, 56, 56},
                                    {kFirstSize<tw_unpack_desc>, 64, 64},
                                    {kFirstSize<tw_winograd_input_desc>, 40, 40},
                                    {kFirstSize<tw_winograd_output_desc>, 40, 40},
                                    kPlanDesc,
                                    kPlanInfo,
                                    kBuffers,
                                    kConv2dDesc};

// The first `size` bytes of a struct, with nothing after them that may be touched.
template <class Struct>
struct Truncated {
  Truncated(Struct value, size_t size) : bytes(size) {
    value.size = size;
    std::memcpy(bytes.data(), &value, size);
  }
  Struct* get() const { return reinterpret_cast<Struct*>(bytes.data()); }

  GuardedBytes bytes;
};

TEST(ReleasedStructs, KeepTheirSizes) {
  if (sizeof(size_t) != 8) GTEST_SKIP();
  for (const ReleasedSize& size : kOthers) EXPECT_EQ(size.first_known, size.in_0_1_0);
}

TEST(ReleasedStructs, PlanAndRun) {
  if (sizeof(size_t) != 8) GTEST_SKIP();
  for (const auto release : {&ReleasedSize::in_0_1_0, &ReleasedSize::in_0_2_0}) {
    const float weight = 3, x = 5;
    float y = 0;
    tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
    conv.input_channels = conv.output_channels = 1;
    conv.weights = &weight;
    const client::Operator op =
        client::create(tw_conv2d_create, Truncated(conv, kConv2dDesc.*release).get());
    const auto plan = client::create<tw_plan>(
        tw_plan_create, op.get(),
        Truncated(plan_desc(TW_F32, {1, 1, 1, 1}), kPlanDesc.*release).get());
    const Truncated info(tw_plan_info TW_PLAN_INFO_INIT, kPlanInfo.*release);
    client::check(tw_plan_get_info(plan.get(), info.get()));
    EXPECT_EQ(info.get()->multiply_adds, 1);
    const client::Bytes workspace(info.get()->workspace_bytes);
    client::check(tw_plan_run(plan.get(),
                              Truncated(client::buffers(&x, &y), kBuffers.*release).get(),
                              workspace.data(), workspace.size(), nullptr));
    EXPECT_EQ(y, 15);
  }
}

TEST(ReleasedStructs, EachSizeOfOneThatHasGrownTwiceIsReadAndWritten) {
  for (size_t fields = 2; fields <= 4; ++fields) {
    Grown given = {fields * sizeof(size_t), 1, 2, 3};
    const Grown read = read_struct(&given, "given");
    EXPECT_EQ(Shape({read.first, read.second, read.third}),
              Shape({1, fields > 2 ? 2U : 0U, fields > 3 ? 3U : 0U}));
    write_struct({0, 4, 5, 6}, &given, "given");
    EXPECT_EQ(Shape({given.size, given.first, given.second, given.third}),
              Shape({fields * sizeof(size_t), 4, fields > 2 ? 5U : 2U, fields > 3 ? 6U : 3U}));
  }
}

TEST(ReleasedStructs, ALaterHeadersIsTakenIfItsNewFieldsAreZero) {
  struct {
    tw_winograd_input_desc known = TW_WINOGRAD_INPUT_DESC_INIT;
    size_t added = 0;
  } later;
  later.known.size = sizeof later;
  EXPECT_NE(client::create(tw_winograd_input_create, &later.known), nullptr);
  later.added = 1;
  EXPECT_UNSUPPORTED("fields past", client::create(tw_winograd_input_create, &later.known));
}

}  // namespace
}  // namespace tw::test
