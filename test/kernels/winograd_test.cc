#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

class PassTester {
 public:
  PassTester& channels(size_t count) { return channels_ = count, *this; }
  PassTester& live_points(uint32_t mask) { return live_ = mask, *this; }

  void test(const PassKernel& kernel) const {
    SCOPED_TRACE(testing::Message() << channels_ << " channels, live points " << live_);
    const bool loads = kernel.role == Role::load, stores = kernel.role == Role::store;
    const tw_type type = kernel.type == Type::f16 ? TW_F16 : TW_F32;
    const size_t blocks = pick(1, 2), lines = pick(1, 3), count = blocks * lines;
    const size_t padded = (channels_ + kernel.lanes - 1) / kernel.lanes * kernel.lanes;
    const Shape src_shape = {blocks, lines, kernel.inputs, loads ? channels_ : padded};
    const Shape dst_shape = {blocks, lines, kernel.outputs, stores ? channels_ : padded};
    Values x = gaussian(product(src_shape));
    for (size_t i = 0; loads && i < x.size(); ++i) {
      if (!is_live(i / channels_ % kernel.inputs)) x[i] = NAN;
    }
    const Tensor src(loads ? type : TW_F32, src_shape, random_gaps(3), x);
    const Tensor dst(stores ? type : TW_F32, dst_shape, random_gaps(3));
    const Tensor residual(type, dst_shape, random_gaps(3), gaussian(product(dst_shape)));
    const RandomEpilogue epilogue(padded);
    const auto strides = [](const Tensor& t) {
      return PassStrides{t.stride(2), t.stride(1), t.stride(0)};
    };
    const PassArgs args = {src.data(),
                           strides(src),
                           dst.data(),
                           strides(dst),
                           blocks,
                           lines,
                           channels_,
                           live_,
                           stores ? epilogue.args : Epilogue{},
                           stores && chance(0.5) ? residual.data() : nullptr,
                           strides(residual)};
    const float energy = kernel.run(args);

    x = src.values();
    const Values y = dst.values(), added = residual.values();
    Values expected = y, tolerances(y.size());
    double expected_energy = 0;
    for (size_t line = 0; line < count; ++line) {
      for (size_t i = 0; i < kernel.outputs; ++i) {
        for (size_t c = 0; c < channels_; ++c) {
          const size_t at = (line * kernel.outputs + i) * dst_shape[3] + c;
          double sum = 0, magnitude = 4, squares = 0;
          for (size_t k = 0; k < kernel.inputs; ++k) {
            const double value =
                loads && !is_live(k) ? 0 : x[(line * kernel.inputs + k) * src_shape[3] + c];
            sum += kernel.matrix[i * kernel.inputs + k] * value;
            magnitude += std::abs(kernel.matrix[i * kernel.inputs + k] * value);
            squares += value * value;
          }
          if (stores) {
            sum = epilogue(sum, c, args.residual != nullptr ? added[at] : 0);
            if (args.epilogue.scales != nullptr) magnitude *= 2;
          }
          expected[at] = stores && !is_live(i) ? NAN : sum;
          tolerances[at] = magnitude * (stores && type == TW_F16 ? 1e-3 : 5e-7);
          expected_energy = std::max(expected_energy, squares);
        }
      }
    }
    ASSERT_TRUE(near(y, expected, tolerances));
    if (loads) {
      ASSERT_NEAR(energy, expected_energy, 1e-6 * expected_energy);
    }
  }

 private:
  bool is_live(size_t point) const { return (live_ >> point & 1) != 0; }

  size_t channels_ = 1;
  uint32_t live_ = ~0U;
};

TW_KERNEL_SUITE(Pass, PassKernel);

TEST_P(Pass, EveryTail) {
  for (size_t channels = 1; channels <= kernel().lanes + 2; ++channels) {
    PassTester().channels(channels).live_points(chance(0.5) ? ~0U : pick(0, 1023)).test(kernel());
  }
  PassTester().channels(3 * kernel().lanes).test(kernel());
  PassTester().channels(2 * kernel().lanes).live_points(pick(0, 1023)).test(kernel());
}

const PassKernel* partner(const PassKernel& kernel, Transform transform, size_t inputs,
                          size_t outputs) {
  for (const PassKernel* k : kernel_table<PassKernel>()) {
    if (k->transform == transform && k->textbook == kernel.textbook && k->inputs == inputs &&
        k->outputs == outputs)
      return k;
  }
  return nullptr;
}

// Output o takes tap t times input k exactly when k = o + t.
TEST(WinogradMatrices, MakeACorrelation) {
  for (const PassKernel* g : kernel_table<PassKernel>()) {
    if (g->transform != Transform::weights) continue;
    const size_t points = g->outputs, taps = g->inputs, outputs = points - taps + 1;
    const PassKernel* bt = partner(*g, Transform::input, points, points);
    const PassKernel* at = partner(*g, Transform::output, points, outputs);
    ASSERT_TRUE(bt != nullptr && at != nullptr) << g->name;
    for (size_t index = 0; index < outputs * taps * points; ++index) {
      const size_t o = index / points / taps, t = index / points % taps, k = index % points;
      double sum = 0;
      for (size_t i = 0; i < points; ++i) {
        sum += double{at->matrix[o * points + i]} * g->matrix[i * taps + t] *
               bt->matrix[i * points + k];
      }
      ASSERT_NEAR(sum, k == o + t ? 1 : 0, 3e-6) << g->name;
    }
  }
}

TW_KERNEL_SUITE(Scan, ScanKernel);

TEST_P(Scan, FindsOneValueInAnyChannel) {
  for (size_t channels = 1; channels <= 2 * kernel().lanes + 1; ++channels) {
    const size_t pixels = pick(1, 64);
    Values x = integers(pixels * channels, -2, 2);
    uint64_t expected = 0;
    for (size_t i = 0; i < pixels; ++i) {
      if (chance(0.5)) continue;
      x[i * channels + pick(0, channels - 1)] = pick_from<double>({2.5, -2.5, NAN, -INFINITY});
      expected |= uint64_t{1} << i;
    }
    const Tensor data(TW_F32, {pixels, channels}, random_gaps(1), x);
    EXPECT_EQ(kernel().exceeding({data.data(), data.stride(0), pixels, channels}, 2), expected);
  }
  const float tiny[] = {-0.0F, -1e-44F};
  EXPECT_EQ(kernel().exceeding({tiny, sizeof(float), 2, 1}, 0), 0b10);
}

TEST_P(Scan, ScalesEachChannel) {
  for (size_t channels = 1; channels <= 2 * kernel().lanes + 1; ++channels) {
    const size_t pixels = pick(1, 64);
    const Values x = integers(pixels * channels, -99, 99),
                 scales = integers(channels + kMaxLanes, 0, 9);
    uint64_t exceeding = 0;
    double largest = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double magnitude = std::abs(x[i] * scales[i % channels]);
      exceeding |= static_cast<uint64_t>(magnitude > 700) << i / channels;
      largest = std::max(largest, magnitude);
    }
    const Tensor data(TW_F32, {pixels, channels}, random_gaps(1), x),
        factors(TW_F32, {scales.size()}, {}, scales);
    const ScanArgs args = {data.data(), data.stride(0), pixels, channels, factors.data()};
    EXPECT_EQ(kernel().exceeding(args, 700), exceeding);
    EXPECT_EQ(kernel().largest(args), largest);
  }
}

}  // namespace
}  // namespace tw::test
