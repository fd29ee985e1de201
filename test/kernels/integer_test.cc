#include <cmath>
#include <cstring>

#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

// Values that reach the ends of a type's range, with a tensor that holds them.
struct Operand {
  Operand(Type type, size_t count, int largest_word = 18432) : bytes(count * size_of(type)) {
    const int lowest = type == Type::s16 ? -largest_word : lowest_value(type),
              highest = type == Type::s16 ? largest_word : lowest + 255;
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

size_t whole_vectors(size_t count, const IntegerGemmKernel& kernel) {
  return (count + kernel.lanes - 1) / kernel.lanes * kernel.lanes;
}

// The rows of A overlap, and are runs with gaps between them.
class Product {
 public:
  Product(const IntegerGemmKernel& kernel, size_t rows, size_t columns)
      : kernel_(kernel),
        rows_(rows),
        columns_(columns),
        a_(kernel.a,
           (paired_ ? 2 * kMaxLanes + kMaxLanes * row_steps_ : 0) * group_ +
               ((rows - 1) * row_steps_ + (runs_ - 1) * run_steps_ + steps_) * group_,
           12800),
        b_(kernel.b, height_ * group_ * columns),
        terms_(whole_vectors(rows, kernel) * sizeof(int32_t)) {
    for (size_t column = 0; paired_ && column < columns; ++column) {
      int64_t term = 0;
      for (size_t k = 0; k + 6 <= 2 * steps_; k += 6)
        term -= weight(k, column) * weight(k + 2, column) +
                weight(k + 1, column) * weight(k + 3, column);
      std::memcpy(b_.bytes.data() + 2 * place(first_, column), &term, 4);
    }
  }

  IntegerGemmArgs arguments(const Tensor& c) const {
    auto* const terms = reinterpret_cast<int32_t*>(terms_.data());
    const IntegerGemmArgs args = {.rows = rows_,
                                  .columns = columns_,
                                  .steps = steps_,
                                  .a = a_.bytes.data(),
                                  .a_stride = row_steps_ * group_ * size_of(kernel_.a),
                                  .b = b_.bytes.data(),
                                  .b_first_step = first_,
                                  .b_steps = height_,
                                  .c = c.data<void>(),
                                  .c_stride = c.stride(0),
                                  .b_ahead = 64,
                                  .runs = runs_,
                                  .run_stride = run_steps_ * group_ * size_of(kernel_.a),
                                  .row_terms = terms};
    if (paired_) kernel_.find_row_terms(args, terms);
    return args;
  }

  int64_t sum(size_t row, size_t column) const {
    int64_t sum = 0;
    for (size_t run = 0; run < runs_; ++run) {
      for (size_t k = 0; k < steps_ * group_; ++k)
        sum += static_cast<int64_t>(a_.values[(row * row_steps_ + run * run_steps_) * group_ + k]) *
               weight(run * steps_ * group_ + k, column);
    }
    return sum;
  }

 private:
  size_t place(size_t step, size_t column) const {
    const size_t within = column % kernel_.panel_columns, panel = column - within;
    return (panel * height_ + step * std::min(kernel_.panel_columns, columns_ - panel) + within) *
           group_;
  }
  int64_t weight(size_t k, size_t column) const {
    return static_cast<int64_t>(
        b_.values[place(first_ + (paired_ ? 1 : 0) + k / group_, column) + k % group_]);
  }

  const IntegerGemmKernel& kernel_;
  size_t rows_, columns_, group_ = kernel_.step_values;
  bool paired_ = kernel_.find_row_terms != nullptr;
  size_t steps_ = pick(1, paired_ ? 40 : 7), runs_ = paired_ ? 1 : pick(1, 3),
         row_steps_ = pick(1, steps_), run_steps_ = steps_ + pick(0, 5);
  size_t first_ = pick(0, 2), height_ = first_ + (paired_ ? 1 : 0) + runs_ * steps_;
  Operand a_, b_;
  GuardedBytes terms_;
};

void test_product(const IntegerGemmKernel& kernel, size_t rows, size_t columns) {
  const Product product(kernel, rows, columns);
  const Tensor c(TW_S32, {rows, columns}, random_gaps(1));
  kernel.run(product.arguments(c));
  Values expected;
  for (size_t i = 0; i < rows * columns; ++i)
    expected.push_back(static_cast<int32_t>(product.sum(i / columns, i % columns)));
  ASSERT_EQ(c.values(), expected) << rows << "x" << columns;
}

void test_requantizing(const IntegerGemmKernel& kernel, size_t rows, size_t columns) {
  const size_t whole = whole_vectors(columns, kernel);
  const Product product(kernel, rows, whole);
  const Values biases = integers(whole, -99999, 99999);
  // Powers of two leave a single rounding.
  Values scales = integers(whole, -16, -6);
  for (double& scale : scales) scale = std::exp2(scale);
  const Tensor c(TW_S8, {rows, columns}, random_gaps(1)), bias(TW_S32, {whole}, {}, biases),
      scale(TW_F32, {whole}, {}, scales);
  IntegerGemmArgs args = product.arguments(c);
  args.columns = columns, args.bias = bias.data<int32_t>();
  args.epilogue = {.scales = scale.data<float>(), .clamp = {-100, 120}, .zero_point = 7};
  kernel.run(args);
  Values expected;
  for (size_t i = 0; i < rows * columns; ++i) {
    const auto sum = static_cast<float>(static_cast<double>(product.sum(i / columns, i % columns)) +
                                        biases[i % columns]);
    expected.push_back(std::nearbyint(std::clamp(sum * scales[i % columns], -100.0, 120.0) + 7));
  }
  ASSERT_EQ(c.values(), expected) << rows << "x" << columns;
}

TW_KERNEL_SUITE(IntegerGemm, IntegerGemmKernel);

TEST_P(IntegerGemm, EveryTile) {
  for (size_t rows = 1; rows <= 17; ++rows) {
    for (size_t columns = kernel().lanes; columns <= 2 * kernel().panel_columns;
         columns += kernel().lanes)
      test_product(kernel(), rows, columns);
  }
}

TEST_P(IntegerGemm, Requantizes) {
  if (kernel().b != Type::s8) return;
  for (size_t rows = 1; rows <= 17; ++rows) {
    for (size_t first = 0; first < 2 * kernel().panel_columns; first += kernel().lanes)
      test_requantizing(kernel(), rows,
                        first + (chance(0.3) ? kernel().lanes : pick(1, kernel().lanes)));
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

TEST_P(IntegerOutput, Requantizes) {
  for (size_t channels = 1; channels <= 3 * kernel().lanes; ++channels) {
    const size_t whole = (channels + kernel().lanes - 1) / kernel().lanes * kernel().lanes,
                 rows = pick(1, 4), columns = pick(1, 4);
    Values planes = integers(36 * whole, -999, 999), expected;
    for (double& value : planes) value *= 576;
    const Values biases = integers(whole, -999, 999);
    const Tensor src(TW_S32, {36, whole}, random_gaps(1), planes), sums(TW_S32, {16, whole}),
        bias(TW_S32, {whole}, {}, biases), scales(TW_F32, {whole}, {}, Values(whole, 0x1p-8)),
        dst(TW_S8, {rows, columns, channels}, random_gaps(2));
    kernel().run(src.data<int32_t>(), src.stride(0), whole, sums.data<int32_t>(), sums.stride(0),
                 false);
    kernel().requantize(
        src.data<int32_t>(), src.stride(0),
        {.src = nullptr,
         .dst = dst.data<void>(),
         .count = channels,
         .inner = {columns, 0, dst.stride(1)},
         .outer = {rows, 0, dst.stride(0)},
         .epilogue = {.scales = scales.data<float>(), .clamp = {-100, 120}, .zero_point = 4},
         .integer_bias = bias.data<int32_t>()});
    const Values exact = sums.values();
    for (size_t i = 0; i < rows * columns * channels; ++i) {
      const size_t pixel = i / channels, channel = i % channels;
      const double sum =
          exact[(pixel / columns * 4 + pixel % columns) * whole + channel] + biases[channel];
      expected.push_back(std::nearbyint(std::clamp(sum / 256, -100.0, 120.0)) + 4);
    }
    ASSERT_EQ(dst.values(), expected) << channels;
  }
}

}  // namespace
}  // namespace tw::test
