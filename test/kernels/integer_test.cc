#include <cstring>

#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

// Values that reach the ends of a type's range, with a tensor that holds them.
struct Operand {
  Operand(Type type, size_t count) : bytes(count * size_of(type)) {
    const int lowest = type == Type::s16 ? -18432 : lowest_value(type),
              highest = type == Type::s16 ? 18432 : lowest + 255;
    values = chance(0.2) ? Values(count, chance(0.5) ? lowest : highest)
                         : integers(count, lowest, highest);
    for (size_t i = 0; i < count; ++i) {
      const auto value = static_cast<int16_t>(values[i]);
      std::memcpy(bytes.data() + i * size_of(type), &value, size_of(type));
    }
  }

  GuardedBytes bytes;
  Values values;
};

void test_product(const IntegerGemmKernel& kernel, size_t rows, size_t columns) {
  const size_t steps = pick(1, 7), first = pick(0, 2), group = kernel.step_values,
               depth = steps * group;
  const Operand a(kernel.a, rows * depth), b(kernel.b, (first + steps) * group * columns);
  const Tensor c(TW_S32, {rows, columns}, random_gaps(1));
  kernel.run({rows, columns, steps, a.bytes.data(), 4 * steps, b.bytes.data(), first, first + steps,
              c.data<int32_t>(), c.stride(0), 64});
  Values expected;
  for (size_t i = 0; i < rows * columns; ++i) {
    const size_t within = i % columns % kernel.panel_columns, panel = i % columns - within;
    const size_t width = std::min(kernel.panel_columns, columns - panel);
    double sum = 0;
    for (size_t k = 0; k < depth; ++k)
      sum += a.values[i / columns * depth + k] *
             b.values[(panel * (first + steps) + (first + k / group) * width + within) * group +
                      k % group];
    expected.push_back(static_cast<int32_t>(static_cast<int64_t>(sum)));
  }
  ASSERT_EQ(c.values(), expected) << rows << "x" << columns << " of " << steps;
}

TW_KERNEL_SUITE(IntegerGemm, IntegerGemmKernel);

TEST_P(IntegerGemm, EveryTile) {
  for (size_t rows = 1; rows <= 2 * kernel().max_rows + 1; ++rows) {
    for (size_t columns = kernel().lanes; columns <= 2 * kernel().panel_columns;
         columns += kernel().lanes)
      test_product(kernel(), rows, columns);
  }
}

TW_KERNEL_SUITE(IntegerInput, IntegerInputKernel);

TEST_P(IntegerInput, EveryTail) {
  constexpr int kBt[6][6] = {{4, 0, -5, 0, 1, 0},  {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
                             {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}};
  const size_t width = 2 * kernel().lanes;
  for (size_t channels = 1; channels <= 2 * width + 1; ++channels) {
    const Operand x(kernel().src, 36 * channels);
    const size_t plane = std::max(channels, width);
    const GuardedBytes bytes(36 * plane * sizeof(int16_t));
    auto* planes = reinterpret_cast<int16_t*>(bytes.data());
    kernel().run(x.bytes.data(), 6 * channels, channels, channels, planes, plane * sizeof(int16_t));
    for (size_t i = 0; i < 36 * channels; ++i) {
      const size_t point = i / channels, c = i % channels;
      double sum = 0;
      for (size_t p = 0; p < 36; ++p)
        sum += kBt[point / 6][p / 6] * kBt[point % 6][p % 6] *
               (x.values[p * channels + c] - 128 - lowest_value(kernel().src));
      ASSERT_EQ(planes[point * plane + c], sum) << channels;
    }
  }
}

TW_KERNEL_SUITE(IntegerOutput, IntegerOutputKernel);

// The planes are 576 times these values, and so wrap.
TEST_P(IntegerOutput, DividesExactly) {
  constexpr int kAt[4][6] = {
      {1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 4}};
  for (const bool accumulate : {false, true}) {
    const size_t channels = 3 * kernel().lanes;
    const Values m = integers(36 * channels, -69000, 69000);
    Values scaled = m, expected = integers(16 * channels, -99, 99);
    for (double& value : scaled) value *= 576;
    const Tensor src(TW_S32, {36, channels}, random_gaps(1), scaled),
        dst(TW_S32, {16, channels}, random_gaps(1), expected);
    kernel().run(src.data<int32_t>(), src.stride(0), channels, dst.data<int32_t>(), dst.stride(0),
                 accumulate);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!accumulate) expected[i] = 0;
      for (size_t p = 0; p < 36; ++p)
        expected[i] += kAt[i / channels / 4][p / 6] * kAt[i / channels % 4][p % 6] *
                       m[p * channels + i % channels];
    }
    EXPECT_EQ(dst.values(), expected);
  }
}

}  // namespace
}  // namespace tw::test
