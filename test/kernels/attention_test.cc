#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

TW_KERNEL_SUITE(RunningSoftmax, RunningSoftmaxKernel);

TEST_P(RunningSoftmax, EveryLengthAndMask) {
  for (size_t keys = 1; keys <= 5 * kernel().lanes + 1; ++keys) {
    const size_t count = pick(1, kMaxSoftmaxRows),
                 stride = (keys + kernel().lanes - 1) / kernel().lanes * kernel().lanes;
    const size_t width = pick(1, 3) * kernel().lanes;
    const auto use = pick_from({MaskUse::add, MaskUse::keep, MaskUse::drop});
    const Values given = gaussian(count * stride, 3), masks = integers(count * keys, -1, 1),
                 sums = gaussian(count * width);
    const Tensor scores(TW_F32, {count * stride}, {}, given),
        mask_data(TW_F32, {count * keys}, {}, masks), outputs(TW_F32, {count * width}, {}, sums);
    std::vector<SoftmaxRow> rows;
    for (size_t i = 0; i < count; ++i)
      rows.push_back({.largest = pick_from({-9.0F, 1.0F, 20.0F}),
                      .sum = 2,
                      .live = chance(0.5) ? keys : pick(0, keys),
                      .mask = chance(0.7) ? mask_data.data() + i * keys : nullptr});
    const std::vector<SoftmaxRow> before = rows;
    kernel().run(
        {rows.data(), count, keys, scores.data(), stride, outputs.data(), width, 0.5F, use, -3});

    Values weights(count * stride), shrunk;
    for (size_t i = 0; i < count; ++i) {
      double* const row = &weights[i * stride];
      double largest = before[i].largest;
      for (size_t j = 0; j < before[i].live; ++j) {
        const double score = given[i * stride + j] / 2, mask = masks[i * keys + j];
        row[j] = before[i].mask == nullptr               ? score
                 : use == MaskUse::add                   ? score + mask
                 : (mask != 0) == (use == MaskUse::keep) ? score
                                                         : -3;
        largest = std::max(largest, row[j]);
      }
      const double shrink = std::exp(before[i].largest - largest);
      double sum = 2 * shrink;
      for (size_t j = 0; j < before[i].live; ++j) sum += row[j] = std::exp(row[j] - largest);
      for (size_t j = 0; j < width; ++j) shrunk.push_back(sums[i * width + j] * shrink);
      ASSERT_TRUE(near({rows[i].largest, rows[i].sum}, {largest, sum}, {1e-6, 2e-6 * sum})) << keys;
    }
    ASSERT_TRUE(near(scores.values(), weights, 2e-6)) << keys;
    ASSERT_TRUE(near(outputs.values(), shrunk, 5e-6)) << keys;
  }
}

TEST_P(RunningSoftmax, FinishesEveryLength) {
  for (size_t count = 1; count <= 2 * kernel().lanes + 1; ++count) {
    Values values =
        integers((count + kernel().lanes - 1) / kernel().lanes * kernel().lanes, -99, 99);
    const Tensor sums(TW_F32, {values.size()}, {}, values);
    values.resize(count);
    for (double& value : values) value /= 4;
    for (const Type type : {Type::f32, Type::f16}) {
      const Tensor out(api_type(type), {count});
      kernel().finish(sums.data(), count, 0.25F, out.data(), type);
      ASSERT_EQ(out.values(), values);
    }
  }
}

}  // namespace
}  // namespace tw::test
