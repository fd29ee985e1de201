#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

TW_KERNEL_SUITE(Dynamic, DynamicKernel);

TEST_P(Dynamic, RangesOfEveryLength) {
  for (size_t count = 1; count <= 9 * kernel().lanes; ++count) {
    Values values = gaussian(count);
    Clamp range = {-0.5F, 0};
    kernel().extend_range(Tensor(TW_F32, {count}, {}, values).data(), count, range);
    ASSERT_EQ(range.min, std::min(std::ranges::min(values), -0.5));
    ASSERT_EQ(range.max, std::max(std::ranges::max(values), 0.0));
    const Tensor finite(TW_F32, {count}, {}, values);
    values[pick(0, count - 1)] = pick_from<float>({NAN, INFINITY, -INFINITY});
    kernel().extend_range(Tensor(TW_F32, {count}, {}, values).data(), count, range);
    kernel().extend_range(finite.data(), count, range);
    ASSERT_TRUE(std::isnan(range.max));
  }
}

// Half of these values are ties.
TEST_P(Dynamic, QuantizesEveryLength) {
  for (size_t count = 1; count <= 5 * kernel().lanes; ++count) {
    const Values values = integers(count, -600, 600);
    const int zero_point = static_cast<int>(pick(0, 255));
    Values steps, reals;
    for (const double value : values) {
      steps.push_back(std::clamp(std::nearbyint(value / 2) + zero_point, 0.0, 255.0));
      reals.push_back(2 * (steps.back() - zero_point));
    }
    for (const Type type : {Type::u8, Type::f32}) {
      const Tensor x(TW_F32, {count}, {}, values), out(api_type(type), {count});
      kernel().quantize(x.data(), out.data(), count, 2, zero_point, type);
      ASSERT_EQ(out.values(), type == Type::u8 ? steps : reals);
    }
  }
}

TEST_P(Dynamic, DequantizesEveryWidth) {
  for (size_t columns = 1; columns <= 3 * kernel().lanes; ++columns) {
    const size_t rows = pick(1, 5),
                 padded = (columns + kernel().lanes - 1) / kernel().lanes * kernel().lanes;
    const Values sums = integers(rows * padded, -20, 20), column_sums = integers(padded, -5, 5),
                 row_terms = integers(rows, -5, 5), added = integers(rows * columns, -9, 9);
    const Tensor sum_data(TW_S32, {rows * padded}, {}, sums),
        column_data(TW_S32, {padded}, {}, column_sums), row_data(TW_S32, {rows}, {}, row_terms);
    const Tensor residual(TW_F32, {rows, columns}, random_gaps(1), added),
        out(TW_F32, {rows, columns}, random_gaps(1));
    RandomEpilogue epilogue(padded, true);
    epilogue.args.scales = epilogue.scale_data.data();
    const bool has_terms = chance(0.5), adds = chance(0.5);
    kernel().dequantize(
        {sum_data.data<int32_t>(), rows, columns, padded, column_data.data<int32_t>(),
         has_terms ? row_data.data<int32_t>() : nullptr, 3, 0.5F, epilogue.args, out.data(),
         out.stride(0), adds ? residual.data() : nullptr, residual.stride(0)});
    Values expected;
    for (size_t i = 0; i < rows * columns; ++i) {
      const size_t row = i / columns, column = i % columns;
      const double sum =
          sums[row * padded + column] + (has_terms ? row_terms[row] : 0) - 3 * column_sums[column];
      expected.push_back(epilogue(sum / 2, column, adds ? added[i] : 0));
    }
    ASSERT_TRUE(near(out.values(), expected));
  }
}

}  // namespace
}  // namespace tw::test
