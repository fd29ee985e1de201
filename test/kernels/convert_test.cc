#include "test/support/exact.h"
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

TW_KERNEL_SUITE(Widen, WidenKernel);

TEST_P(Widen, EveryTail) {
  const tw_type from = api_type(kernel().src);
  const size_t element = size_of(kernel().dst), width = 4 * kernel().lanes / element;
  for (size_t count = 1; count <= 2 * width + 1; ++count) {
    const Values x = random_values(from, 6 * count);
    const Tensor src(from, {2, 3, count}, random_gaps(2), x);
    const GuardedBytes dst((6 * count + width) * element);
    const int zero =
        is_quantized(from) ? static_cast<int>(pick(0, 255)) + lowest_value(kernel().src) : 0;
    kernel().run({src.data(),
                  dst.data(),
                  count,
                  {3, src.stride(1), count * element},
                  {2, src.stride(0), 3 * count * element},
                  zero});
    for (size_t i = 0; i < x.size(); ++i) {
      if (element == 1) {
        ASSERT_EQ(reinterpret_cast<uint8_t*>(dst.data())[i], static_cast<int>(x[i] - zero) & 255);
      } else {
        ASSERT_EQ(element == 2 ? reinterpret_cast<int16_t*>(dst.data())[i]
                               : reinterpret_cast<float*>(dst.data())[i],
                  x[i] - zero);
      }
    }
  }
}

TW_KERNEL_SUITE(Narrow, NarrowKernel);

TEST_P(Narrow, EveryTail) {
  const bool quantizes = kernel().quantizes, integer = kernel().src == Type::s32;
  for (size_t count = 1; count <= 5 * kernel().lanes + 1; ++count) {
    const size_t padded = (count + kernel().lanes - 1) / kernel().lanes * kernel().lanes;
    const tw_type to = quantizes ? pick_from<tw_type>({TW_S8, TW_U8}) : TW_F16;
    Values x = integers(6 * padded, -900, 900), factors = integers(padded, 1, 9);
    for (double& factor : factors) factor /= 32;
    if (!quantizes) add_specials(TW_F32, x);
    const Values offsets = integers(padded, -99, 99), added = integers(6 * count, -99, 99);
    const Tensor src(integer ? TW_S32 : TW_F32, {2, 3, padded}, {}, x),
        bias(TW_S32, {padded}, {}, offsets), scales(TW_F32, {padded}, {}, factors);
    const Tensor residual(TW_F16, {2, 3, count}, random_gaps(2), added),
        dst(to, {2, 3, count}, random_gaps(2));
    const RandomEpilogue to_f16(padded);
    const Epilogue to_int8 = {
        .scales = scales.data(), .clamp = {-131, 124}, .zero_point = to == TW_U8 ? 131.0F : 3};
    const NarrowArgs args = {src.data(),
                             dst.data(),
                             count,
                             {3, src.stride(1), dst.stride(1)},
                             {2, src.stride(0), dst.stride(0)},
                             quantizes ? to_int8 : to_f16.args,
                             !quantizes && chance(0.5) ? residual.data() : nullptr,
                             residual.stride(1),
                             residual.stride(0),
                             bias.data<int32_t>()};
    kernel().run(args);
    Values expected;
    for (size_t i = 0; i < 6 * count; ++i) {
      const size_t c = i % count;
      const double sum = x[i / count * padded + c] + (integer ? offsets[c] : 0);
      expected.push_back(quantizes ? clamped(sum * factors[c], to_int8.clamp) + to_int8.zero_point
                                   : to_f16(sum, c, args.residual != nullptr ? added[i] : 0));
    }
    ASSERT_TRUE(near(dst.values(), expected, quantizes ? 0.5 : 0)) << count;
  }
}

}  // namespace
}  // namespace tw::test
