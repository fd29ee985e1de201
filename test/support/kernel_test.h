// Makes a test of each row of the kernel table.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "src/dispatch/machine.h"
#include "src/operators/conversion.h"
#include "test/support/tensor.h"

namespace tw::test {

template <class Kernel>
class KernelTest : public testing::TestWithParam<const Kernel*> {
 protected:
  void SetUp() override {
    if (!machine().runs(kernel().isa)) GTEST_SKIP();
  }

  static const Kernel& kernel() { return *KernelTest::GetParam(); }
};

// No bounds, one, or both, for sums of small integers.
inline Clamp random_clamp() {
  return {chance(0.5) ? -kInfinity : -7, chance(0.5) ? kInfinity : 11};
}

inline double clamped(double value, Clamp clamp) {
  return std::isnan(value) ? value : std::clamp<double>(value, clamp.min, clamp.max);
}

// Any epilogue for floats, of small integers.
struct RandomEpilogue {
  explicit RandomEpilogue(size_t channels, bool biased = chance(0.7))
      : scales(integers(channels, -2, 2)),
        bias(integers(channels, -9, 9)),
        scale_data(TW_F32, {channels}, {}, scales),
        bias_data(TW_F32, {channels}, {}, bias),
        args{.scales = biased && chance(0.4) ? scale_data.data() : nullptr,
             .bias = biased ? bias_data.data() : nullptr,
             .clamp = random_clamp()} {}

  double operator()(double sum, size_t channel, double residual) const {
    return clamped(sum * (args.scales != nullptr ? scales[channel] : 1) +
                       (args.bias != nullptr ? bias[channel] : 0) + residual,
                   args.clamp);
  }

  Values scales, bias;
  Tensor scale_data, bias_data;
  Epilogue args;
};

}  // namespace tw::test

// TEST_P(Suite, ...) then runs once for each kernel of this kind.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define TW_KERNEL_SUITE(Suite, Kernel)                                                 \
  using Suite = KernelTest<Kernel>;                                                    \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                                \
  INSTANTIATE_TEST_SUITE_P(                                                            \
      Kernels, Suite,                                                                  \
      testing::ValuesIn(kernel_table<Kernel>().begin(), kernel_table<Kernel>().end()), \
      [](const auto& row) { return std::string(row.param->name); })
// NOLINTEND(bugprone-macro-parentheses)
