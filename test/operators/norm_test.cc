// Softmax and the norms, as operators on their own.
#include "test/support/norms.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

tw_type float_type() { return chance(0.7) ? TW_F32 : TW_F16; }

Shape random_shape(size_t least_rank) {
  Shape shape(pick(least_rank, 5));
  for (size_t& length : shape) length = pick(chance(0.02) ? 0 : 1, 4);
  shape[pick(0, shape.size() - 1)] = pick(1, chance(0.1) && shape.size() < 4 ? 5000 : 70);
  return shape;
}

// Runs it apart and in place.
template <class Case>
void check(const Case& norm, tw_type type, const Array& x) {
  SCOPED_TRACE(testing::PrintToString(x.shape));
  const client::Operator op = norm.create();
  const Tensor input(type, x.shape, random_outer_gaps(x.shape), x.values);
  const Result result = run(op, input, {.output_gaps = random_outer_gaps(x.shape)});
  ASSERT_EQ(result.shape, x.shape);
  const Values exact = norm.exact(x).values;
  ASSERT_TRUE(matches_norm(type, result.values, exact));

  tw_plan_desc desc = TW_PLAN_DESC_INIT;
  desc.input = desc.output = input.layout();
  desc.max_threads = pick(1, 4);
  const ScopedMachine eager(eager_machine());
  const client::Plan plan(op, desc);
  plan.run(client::buffers(input.data(), input.data()),
           GuardedBytes(plan.info().workspace_bytes).data(), &wide_executor());
  ASSERT_TRUE(matches_norm(type, input.values(), exact));
}

template <class Case>
Values result_of(const Case& norm, const Shape& shape, const Values& x) {
  return run(norm.create(), Tensor(TW_F32, shape, {}, x)).values;
}

TEST(Softmax, RandomShapes) {
  for (int i = 0; i < cases(500) && !HasFailure(); ++i) {
    const tw_type type = float_type();
    const Shape shape = random_shape(1);
    const auto axis = static_cast<int32_t>(pick(0, 2 * shape.size() - 1) - shape.size());
    SCOPED_TRACE(axis);
    check(SoftmaxCase{axis, chance(0.3)}, type, norm_input(type, shape));
  }
}

TEST(Softmax, Extremes) {
  EXPECT_EQ(result_of(SoftmaxCase{}, {3}, {1e30, 0, -INFINITY}), Values({1, 0, 0}));
  const Values lines = {-INFINITY, -INFINITY, 1, INFINITY, NAN, 1, 5, 5},
               exact = {NAN, NAN, NAN, NAN, NAN, NAN, 0.5, 0.5};
  EXPECT_TRUE(near(result_of(SoftmaxCase{}, {4, 2}, lines), exact, 1e-7));
  EXPECT_TRUE(
      near(result_of(SoftmaxCase{.axis = 0}, {2, 4}, transposed({{4, 2}, lines}, {1, 0}).values),
           transposed({{4, 2}, exact}, {1, 0}).values, 1e-7));
}

TEST(LayerNorm, RandomShapes) {
  for (int i = 0; i < cases(500) && !HasFailure(); ++i) {
    const tw_type type = float_type();
    const Shape shape = random_shape(1);
    const size_t axes = chance(0.5) ? 1 : pick(1, shape.size());
    const size_t count = product(Shape(shape.end() - static_cast<ptrdiff_t>(axes), shape.end()));
    SCOPED_TRACE(axes);
    check(
        LayerNormCase{
            .axis_count = axes, .affine = ScaleAndBias::random(count), .rms = chance(0.3)},
        type, norm_input(type, shape));
  }
}

TEST(GroupNorm, RandomShapes) {
  for (int i = 0; i < cases(500) && !HasFailure(); ++i) {
    const tw_type type = float_type();
    GroupNormCase norm = {.groups = pick(1, chance(0.3) ? 40 : 4), .channels_first = chance(0.5)};
    Shape shape = random_shape(2);
    size_t& channels = shape[norm.channels_first ? 1 : shape.size() - 1];
    channels = 1;
    if (product(shape) > 2000) norm.groups = pick(1, 2);
    channels = norm.channels = norm.groups * pick(1, 5);
    norm.affine = ScaleAndBias::random(channels);
    SCOPED_TRACE(testing::Message() << norm.groups << " groups, first: " << norm.channels_first);
    check(norm, type, norm_input(type, shape));
  }
}

TEST(Norms, AnOffsetCostsNoAccuracy) {
  const Values x = {10000, 10000.5, 10001}, exact = {-std::sqrt(1.5), 0, std::sqrt(1.5)};
  EXPECT_TRUE(near(result_of(LayerNormCase{.epsilon = 0}, {3}, x), exact, 1e-6));
  EXPECT_TRUE(near(result_of(GroupNormCase{.epsilon = 0}, {1, 3, 1}, x), exact, 1e-6));
  EXPECT_TRUE(near(result_of(GroupNormCase{.epsilon = 0, .channels_first = true}, {1, 1, 3}, x),
                   exact, 1e-6));
}

TEST(LargeNorms, VeryLongLines) {
  constexpr size_t kLength = (1 << 20) + 5;
  Array x = {{1, kLength, 2}, integers(2 * kLength, 0, 1)};
  for (double& value : x.values) value = static_cast<float>(1000 + 0.1 * value);
  check(SoftmaxCase{.axis = 1, .log = true}, TW_F32, x);
  check(GroupNormCase{.channels = 2, .groups = 2}, TW_F32, x);
  x.shape = {1, 2, kLength};
  check(SoftmaxCase{.log = true}, TW_F32, x);
  check(LayerNormCase{}, TW_F32, x);
  check(GroupNormCase{.channels = 2, .channels_first = true}, TW_F32, x);
}

TEST(Norms, Refusals) {
  const Tensor x(TW_F32, {2, 3}), line(TW_F32, {4}), bytes(TW_U8, {2});
  EXPECT_INVALID("axis 2 is out of range", run(SoftmaxCase{.axis = 2}.create(), x));
  EXPECT_INVALID("type u8", run(SoftmaxCase{}.create(), bytes));
  EXPECT_UNSUPPORTED("algorithm", run(SoftmaxCase{}.create(), x, {.algorithm = "winograd"}));
  EXPECT_INVALID("axis_count is 0", LayerNormCase{.axis_count = 0}.create());
  EXPECT_INVALID("at least axis_count axes", run(LayerNormCase{.axis_count = 3}.create(), x));
  EXPECT_INVALID("hold 3 elements", run(LayerNormCase{.affine = {{1, 2}}}.create(), x));
  EXPECT_INVALID("epsilon is -1", LayerNormCase{.epsilon = -1}.create());
  EXPECT_INVALID("epsilon is nan", GroupNormCase{.epsilon = NAN}.create());
  EXPECT_INVALID("channels is 0", GroupNormCase{.channels = 0}.create());
  EXPECT_INVALID("groups is 3", GroupNormCase{.channels = 4, .groups = 3}.create());
  EXPECT_INVALID("must have 4 channels", run(GroupNormCase{.channels = 4}.create(), x));
  EXPECT_INVALID("images and channels", run(GroupNormCase{.channels = 4}.create(), line));
}

}  // namespace
}  // namespace tw::test
