// A limit is only as true as the work that its loop really does.
#include <numeric>

#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

TW_KERNEL_SUITE(Limit, LimitKernel);

TEST_P(Limit, DoesEveryMultiplyAdd) {
  EXPECT_EQ(kernel().multiply_add(3, 100), 9 * 100 * kernel().round_multiply_adds);
}

TEST_P(Limit, StreamsEveryValue) {
  const Values values = integers(3 * kStreamFloats, -9, 9);
  const Tensor src(TW_F32, {values.size()}, {}, values), dst(TW_F32, {values.size()});
  EXPECT_EQ(kernel().read(src.data(), values.size()), std::reduce(values.begin(), values.end()));
  kernel().copy(src.data(), dst.data(), values.size());
  EXPECT_EQ(dst.values(), values);
}

}  // namespace
}  // namespace tw::test
