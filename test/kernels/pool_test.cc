#include "src/runtime/sizes.h"
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

TW_KERNEL_SUITE(FlatPool, FlatPoolKernel);

TEST_P(FlatPool, RowsOfOneChannel) {
  const size_t lanes = kernel().lanes;
  const bool sums = kernel().reduction == Reduction::sum;
  for (int i = 0; i < cases(200); ++i) {
    const size_t rows = pick(1, 4), columns = pick(1, 4), stride = pick(1, 3),
                 inputs = pick(lanes, 5 * lanes);
    const size_t outputs = (inputs - columns) / stride + 1, step = divide_up(lanes, stride);
    Values x = integers(rows * inputs, kernel().type == Type::u8 ? 0 : -9, 14), expected;
    if (is_float(kernel().type)) x[pick(0, x.size() - 1)] = NAN;
    const Values scales = integers(outputs + lanes, 1, 3);
    const Clamp clamp = random_clamp();
    for (size_t out = 0; out < outputs; ++out) {
      double sum = 0, most = -INFINITY;
      for (size_t tap = 0; tap < rows * columns; ++tap) {
        const double value = x[tap / columns * inputs + out * stride + tap % columns];
        sum += value, most = std::max(most, value);
      }
      expected.push_back(clamped(sums || std::isnan(sum) ? sum * scales[out] : most, clamp));
    }
    int32_t picks[kMaxLanes] = {};
    for (size_t lane = 0; lane < step; ++lane) picks[lane] = static_cast<int32_t>(lane * stride);
    const tw_type type = api_type(kernel().type);
    const Tensor src(type, {rows, inputs}, random_gaps(1), x), dst(type, {outputs}),
        line(TW_F32, {inputs + lanes}), scale_data(TW_F32, {scales.size()}, {}, scales);
    kernel().run({src.data(), rows, src.stride(0), inputs, line.data(), 0, columns, sizeof(float),
                  picks, step * stride, step, scale_data.data(), clamp, dst.data(), outputs});
    ASSERT_TRUE(near(dst.values(), expected));
  }
}

}  // namespace
}  // namespace tw::test
