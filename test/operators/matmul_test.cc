#include <algorithm>
#include <cmath>

#include "src/runtime/sizes.h"
#include "test/support/exact.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

// Small integers give the exact result in every order of summation, but in f16 too.
// Gaussian values show any precision that is lost.
enum class Data { integers, gaussian };

// Of the sum of the terms' magnitudes. Roundings of either sign cancel, so it holds at any depth.
constexpr double kGaussianError = 8 * 0x1p-24;

void test_matmul(size_t m, size_t k, size_t n, const Shape& batch, Data data = Data::integers) {
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  desc.transpose_input = chance(0.3), desc.transpose_right = chance(0.5);
  const auto operand = [&](size_t rows, size_t columns, bool transposed) {
    Shape shape(batch.begin() + static_cast<ptrdiff_t>(pick(0, batch.size())), batch.end());
    for (size_t& length : shape) length = chance(0.3) ? 1 : length;
    shape.insert(shape.end(), {transposed ? columns : rows, transposed ? rows : columns});
    return shape;
  };
  const Shape a_shape = operand(m, k, desc.transpose_input),
              b_shape = operand(k, n, desc.transpose_right);
  Shape shape(std::max(a_shape.size(), b_shape.size()), 1);
  for (const Shape& side : {a_shape, b_shape}) {
    for (size_t i = 3; i <= side.size(); ++i) {
      if (side[side.size() - i] != 1) shape[shape.size() - i] = side[side.size() - i];
    }
  }
  shape[shape.size() - 2] = m, shape.back() = n;
  const auto matrix_of = [&](const Shape& side, size_t matrix) {
    size_t index = 0;
    for (size_t i = 3, step = 1; i <= side.size();
         step *= side[side.size() - i], matrix /= shape[shape.size() - i], ++i)
      index += matrix % shape[shape.size() - i] % side[side.size() - i] * step;
    return index;
  };

  const tw_type type = chance(0.6) ? TW_F32 : TW_F16;
  const tw_type right_type = chance(0.6) ? TW_F32 : TW_F16;
  const auto draw = [&](tw_type element, size_t count, int most) {
    return data == Data::integers ? integers(count, -most, most) : random_values(element, count);
  };
  const Values a = draw(type, product(a_shape), 2), b = draw(right_type, product(b_shape), 2);
  const Values bias = draw(TW_F32, n, 9), added = draw(type, product(shape), 9);
  const Tensor input(type, a_shape, random_gaps(a_shape.size() - 1), a);
  const Tensor right(right_type, b_shape, random_gaps(b_shape.size() - 1), b);
  const Tensor bias_data(TW_F32, {n}, {}, bias),
      residual(type, shape, random_gaps(shape.size() - 1), added);
  const bool constant = chance(0.4), adds = chance(0.4);
  if (constant) desc.right = right.data(), desc.right_layout = right.layout();
  if (n != 0 && chance(0.5)) desc.bias = bias_data.data(), desc.bias_count = n;
  if (chance(0.3)) desc.clamp = {-7, 11};
  const Result result = run(client::create(tw_matmul_create, &desc), input,
                            {.output_gaps = random_gaps(shape.size() - 1),
                             .residual = adds ? &residual : nullptr,
                             .in_place = adds && chance(0.5),
                             .right = constant ? nullptr : &right});

  Expected expected = {.type = type, .clamp = desc.clamp};
  for (size_t index = 0; index < product(shape); ++index) {
    const size_t j = index % n, i = index / n % m;
    const size_t left = matrix_of(a_shape, index / n / m) * m * k,
                 other = matrix_of(b_shape, index / n / m) * k * n;
    Accumulator terms;
    if (desc.bias != nullptr) terms.add(bias[j]);
    if (adds) terms.add(added[index]);
    for (size_t d = 0; d < k; ++d)
      terms.add(a[left + (desc.transpose_input ? d * m + i : i * k + d)] *
                b[other + (desc.transpose_right ? j * k + d : d * n + j)]);
    expected.add(terms.sum, data == Data::integers ? 0 : kGaussianError * terms.magnitudes);
  }
  EXPECT_EQ(result.shape, shape);
  EXPECT_TRUE(expected.matches(result.values))
      << testing::PrintToString(a_shape) << " by " << testing::PrintToString(b_shape);
}

void test_random_shapes(Data data) {
  for (int i = 0; i < cases(400); ++i) {
    Shape batch(pick(0, 3));
    for (size_t& length : batch) length = pick(1, 3);
    test_matmul(pick(1, chance(0.5) ? 6 : 30), pick(1, 40), pick(1, chance(0.3) ? 4 : 70), batch,
                data);
  }
}

TEST(MatMul, RandomShapes) { test_random_shapes(Data::integers); }
TEST(MatMul, GaussianValues) { test_random_shapes(Data::gaussian); }

TEST(MatMul, EmptyDimensions) {
  for (int i = 0; i < cases(100); ++i)
    test_matmul(pick(0, 2) * 9, pick(0, 2), pick(0, 2) * 9, {pick(0, 2)});
}

TEST(MatMul, AnEmptyOutputNeedsNoWorkspace) {
  const tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  constexpr size_t kDepth = limit_by_width(36, 24);
  tw_plan_desc layouts = plan_desc(TW_F16, {0, 4, kDepth});
  layouts.right = client::dense(TW_F16, {0, kDepth, 4});
  EXPECT_EQ(client::Plan(client::create(tw_matmul_create, &desc), layouts).info().workspace_bytes,
            0);
}

TEST(LargeMatMul, BlocksInEveryDimension) {
  for (int i = 0; i < cases(12); ++i) {
    for (const Data data : {Data::integers, Data::gaussian}) {
      test_matmul(pick(1, 30), pick(2000, 4500), pick(1, 90), {}, data);
      test_matmul(pick(1, 20), pick(200, 600), pick(300, 1200), {2}, data);
      test_matmul(pick(600, 1300), pick(10, 300), pick(1, 40), {}, data);
      test_matmul(pick(1, 4), pick(1, 40), pick(4000, 9000), {}, data);
    }
  }
}

TEST(MatMul, Refusals) {
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  const auto plan = [&](tw_type type, const Shape& a, const Shape& b) {
    tw_plan_desc shapes = plan_desc(type, a);
    if (!b.empty()) shapes.right = client::dense(TW_F32, b);
    return client::Plan(client::create(tw_matmul_create, &desc), shapes);
  };
  EXPECT_INVALID("depths differ", plan(TW_F32, {2, 3}, {4, 5}));
  if (constexpr size_t kDeep = size_t{1} << (SIZE_WIDTH - 20); SIZE_WIDTH > 32) {
    EXPECT_INVALID("the limit is 2^31", plan(TW_F32, {1, kDeep}, {kDeep, 1}));
  }
  EXPECT_INVALID("do not broadcast", plan(TW_F32, {2, 2, 3}, {3, 3, 5}));
  EXPECT_INVALID("must be a matrix", plan(TW_F32, {3}, {3, 5}));
  EXPECT_INVALID("must be f32 or f16", plan(TW_S8, {2, 3}, {3, 5}));
  EXPECT_INVALID("takes a second input", plan(TW_F32, {2, 3}, {}));

  float data[8] = {};
  const client::Plan square = plan(TW_F32, {2, 2}, {2, 2});
  const client::Bytes workspace(square.info().workspace_bytes);
  tw_buffers buffers = client::buffers(data, data + 4);
  EXPECT_INVALID("buffers.right is NULL", square.run(buffers, workspace.data()));
  buffers.right = data + 2;
  EXPECT_INVALID("overlap", square.run(buffers, workspace.data()));

  desc.bias = data, desc.bias_count = 4;
  EXPECT_INVALID("bias_count is 4", plan(TW_F32, {2, 3}, {3, 5}));
  desc.right_layout = client::dense(TW_F32, {2, 4});
  EXPECT_INVALID("right is NULL", plan(TW_F32, {2, 2}, {}));
  desc.right = data;
  EXPECT_INVALID("takes none", plan(TW_F32, {2, 2}, {2, 4}));
}

}  // namespace
}  // namespace tw::test
