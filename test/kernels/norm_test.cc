#include "src/runtime/sizes.h"
#include "test/support/kernel_test.h"
#include "test/support/norms.h"

namespace tw::test {
namespace {

// Every tail, both sides of an unrolled loop, and lines that are summed in parts.
Shape lengths(size_t lanes) {
  Shape all = {128 * lanes, 128 * lanes + 1, 300 * lanes + 3};
  for (size_t length = 1; length <= 9 * lanes + 1; ++length) all.push_back(length);
  return all;
}

// Lines along this axis of two matrices.
Lines lines_of(const Tensor& x, const Tensor& y, size_t axis) {
  const auto loop = [&](size_t i) { return Loop{x.layout().dims[i], x.stride(i), y.stride(i)}; };
  return {x.data(), y.data(), loop(1 - axis), loop(axis)};
}

TW_KERNEL_SUITE(Softmax, SoftmaxKernel);

TEST_P(Softmax, EveryTail) {
  const tw_type type = api_type(kernel().type);
  for (const size_t length : lengths(kernel().lanes)) {
    for (const int32_t axis : {0, 1}) {
      const Array values =
          norm_input(type, {pick(1, length < 4 ? 300 : 2 * kernel().lanes + 1), length});
      const Tensor x(type, values.shape, random_gaps(1), values.values),
          y(type, values.shape, random_gaps(1));
      (axis == 1 ? kernel().along : kernel().across)(lines_of(x, y, axis));
      ASSERT_TRUE(
          matches_norm(type, y.values(), SoftmaxCase{axis, kernel().log}.exact(values).values))
          << length << " on axis " << axis;
    }
  }
}

TW_KERNEL_SUITE(LayerNorm, LayerNormKernel);

TEST_P(LayerNorm, EveryTail) {
  const tw_type type = api_type(kernel().type);
  for (const size_t length : lengths(kernel().lanes)) {
    const Array values = norm_input(type, {pick(1, 2 * kernel().lanes + 1), length});
    const Tensor x(type, values.shape, random_gaps(1), values.values),
        y(type, values.shape, random_gaps(1));
    const size_t padded = round_up(length, kernel().lanes);
    const Tensor scale(TW_F32, {padded}, {}, gaussian(padded)),
        bias(TW_F32, {padded}, {}, gaussian(padded));
    LayerNormCase norm = {.rms = chance(0.3)};
    const bool affine = chance(0.7);
    if (affine) norm.affine = {floats(scale.values()), floats(bias.values())};
    kernel().run({lines_of(x, y, 1), affine ? scale.data() : nullptr,
                  affine ? bias.data() : nullptr, norm.epsilon, norm.rms});
    ASSERT_TRUE(matches_norm(type, y.values(), norm.exact(values).values)) << length;
  }
}

TW_KERNEL_SUITE(Moments, MomentsKernel);

TEST_P(Moments, EveryTail) {
  const tw_type type = api_type(kernel().type);
  for (const size_t columns : lengths(kernel().lanes)) {
    for (const int32_t axis : {0, 1}) {
      Array values = {{pick(1, 2 * kernel().lanes + 1), columns}, {}};
      values.values = integers(product(values.shape), 990, 1010);
      const size_t lines = values.shape[1 - axis], length = values.shape[axis];
      const Tensor x(type, values.shape, random_gaps(1), values.values),
          moments(TW_F32, {kMomentCount, lines}, random_gaps(1));
      (axis == 1 ? kernel().along
                 : kernel().across)({x.data(), lines, x.stride(1 - axis), length, x.stride(axis),
                                     moments.data(), moments.stride(0)});
      const Array means = reduced(values, TW_REDUCE_MEAN, {axis}, true),
                  deviations = mapped(TW_SUBTRACT, {values, means});
      const Array squares =
          reduced(mapped(TW_MULTIPLY, {deviations, deviations}), TW_REDUCE_SUM, {axis}, true);
      const Values got = moments.values();
      for (size_t i = 0; i < lines; ++i) {
        ASSERT_NEAR(got[kRoughMean * lines + i] + got[kMeanCorrection * lines + i], means.values[i],
                    2e-6);
        ASSERT_NEAR(got[kSquares * lines + i], squares.values[i], 4e-6 * (1 + squares.values[i]));
      }
    }
  }
}

TW_KERNEL_SUITE(MergeMoments, MergeMomentsKernel);

TEST_P(MergeMoments, EveryTail) {
  constexpr size_t kLength = 7;
  for (size_t lines = 1; lines <= 2 * kernel().lanes + 1; ++lines) {
    const Values given = integers(kMomentCount * lines, -99, 99), from = integers(lines, -99, 99);
    const Tensor moments(TW_F32, {kMomentCount, lines}, random_gaps(1), given),
        origins(TW_F32, {lines}, {}, from);
    Values sums(round_up(lines, kernel().lanes), 1), squares(sums.size(), 2);
    kernel().run({moments.data(), origins.data(), moments.stride(0), lines, kLength, sums.data(),
                  squares.data()});
    for (size_t i = 0; i < lines; ++i) {
      const double distance =
          given[kRoughMean * lines + i] + given[kMeanCorrection * lines + i] - from[i];
      ASSERT_EQ(sums[i], 1 + kLength * distance);
      ASSERT_EQ(squares[i], 2 + given[kSquares * lines + i] + kLength * distance * distance);
    }
  }
}

}  // namespace
}  // namespace tw::test
