// Filters that a person wrote get exact sums by default, and trained ones keep Winograd.
#include <fp16.h>

#include <cmath>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

using Weight = std::function<double(size_t output, size_t y, size_t x, size_t input)>;

ConvCase filter(size_t inputs, size_t outputs, size_t kernel, const Weight& weight) {
  ConvCase conv =
      ConvCase().image(1, 30, 30).channels(inputs, outputs).kernel(kernel, kernel).randomize();
  for (size_t i = 0; i < conv.weights.size(); ++i) {
    const size_t tap = i / inputs % (kernel * kernel);
    conv.weights[i] = static_cast<float>(
        weight(i / inputs / kernel / kernel, tap / kernel, tap % kernel, i % inputs));
  }
  return conv;
}

std::string chosen(const ConvCase& conv) {
  return client::Plan(conv.create(), plan_desc(TW_F32, {1, 56, 56, conv.inputs})).info().algorithm;
}

void expect_exact(const ConvCase& conv) {
  EXPECT_EQ(chosen(conv), "direct") << conv;
  EXPECT_TRUE(near(conv.run(conv.create()).values, conv.exact().values)) << conv;
}

double normal() { return gaussian(1)[0]; }

TEST(WrittenWeights, BoxesOnAMaskGiveIntegers) {
  for (const size_t channels : {3, 16}) {
    ConvCase conv =
        filter(channels, channels, 5, [](size_t o, size_t, size_t, size_t i) { return o == i; });
    for (size_t i = 0; i < conv.x.size(); ++i)
      conv.x[i] = (i / channels / 30 / 7 + i / channels % 30 / 9) % 2;
    expect_exact(conv);
  }
}

TEST(WrittenWeights, ALaplacianOfADepthMapIsExact) {
  constexpr double kLaplacian[3][3] = {{0, 1, 0}, {1, -4, 1}, {0, 1, 0}};
  ConvCase conv = filter(16, 16, 3, [&](size_t o, size_t y, size_t x, size_t i) {
    return o == i ? kLaplacian[y][x] : 0;
  });
  conv.x = integers(conv.x.size(), 29'990, 30'010);
  expect_exact(conv);
}

TEST(WrittenWeights, ShortNumbersAreExact) {
  for (const Weight& weight :
       std::initializer_list<Weight>{[](auto...) { return pick(0, 400) - 200.0; },
                                     [](auto...) { return (pick(0, 100) - 50.0) / 1024; },
                                     [](auto...) {
                                       return pick_from({1.0, 6.0, 36.0, 90.0, 400.0}) / 4096;
                                     }}) {
    ConvCase conv = filter(16, 16, 3, weight);
    conv.x = integers(conv.x.size(), 0, 255);
    expect_exact(conv);
  }
}

TEST(WrittenWeights, OneWrittenChannelAmongTrainedOnesIsExact) {
  ConvCase conv = filter(16, 32, 3, [](size_t o, auto...) { return o == 7 ? 1 : normal(); });
  conv.x = integers(conv.x.size(), 0, 1);
  const Values actual = conv.run(conv.create()).values, exact = conv.exact().values;
  for (size_t i = 7; i < actual.size(); i += 32) ASSERT_EQ(actual[i], exact[i]);
}

TEST(WrittenWeights, FewValuesOrMostlyZerosGetAPlainSum) {
  const Values gains = gaussian(32);
  for (const Weight& weight : std::initializer_list<Weight>{
           [&](size_t o, auto...) { return gains[o] / 49; },
           [](size_t, size_t y, size_t x, size_t) { return y + x == 0 ? normal() : 0; },
           [](size_t, size_t y, size_t x, size_t i) { return 7 * y + x == i ? normal() : 0; },
           [](size_t o, size_t, size_t, size_t i) { return o == i ? normal() : 0; }}) {
    EXPECT_EQ(chosen(filter(32, 32, 7, weight)), "direct");
  }
}

// Their weights add up, or lie where the transforms amplify errors most.
TEST(LargeWrittenWeights, SmoothAndLopsidedKernelsKeepTheErrorBoundOnEveryTile) {
  for (const size_t kernel : {3, 5, 7}) {
    const Values gains = gaussian(size_t{32} * 16);
    for (const Weight& weight : std::initializer_list<Weight>{
             [&](size_t o, size_t, size_t, size_t i) { return gains[o * 32 + i]; },
             [](size_t, size_t y, size_t x, size_t) {
               return normal() * (y + x == 0 ? 1 : 1e-3);
             }}) {
      ConvCase conv = filter(32, 16, kernel, weight);
      conv.x = gaussian(conv.x.size());
      const client::Operator op = conv.create();
      const ConvCase::Exact exact = conv.exact();
      for (const std::string& algorithm : conv.algorithms(op)) {
        EXPECT_TRUE(near(conv.run(op, algorithm).values, exact.values, 2e-5 * exact.largest))
            << conv << ", " << algorithm;
      }
    }
  }
}

TEST(WrittenWeights, TrainedOnesKeepTheirTileAfterRoundingOrPruning) {
  const auto to_f16 = [](double w) {
    return fp16_ieee_to_fp32_value(fp16_ieee_from_fp32_value(static_cast<float>(w)));
  };
  const auto to_int8 = [](double w, double step) { return std::round(w / step) * step; };
  // Channels differ in size, as after a folded batch norm, and every eighth is nearly dead.
  const auto trained = [](size_t o) {
    return normal() * (o % 8 == 0 ? 2e-4 : 0.002 * (1 + o % 8));
  };
  const std::string usual =
      chosen(filter(64, 64, 3, [&](size_t o, auto...) { return trained(o); }));
  EXPECT_NE(usual, "direct");
  for (const Weight& weight : std::initializer_list<Weight>{
           [&](size_t o, auto...) { return to_f16(trained(o)); },
           [&](size_t o, auto...) { return to_int8(trained(o), 0.07 / 127); },
           [&](size_t o, auto...) { return to_int8(trained(o), 0x1p-11); },
           [&](size_t o, auto...) { return chance(0.9) ? 0 : trained(o); }}) {
    EXPECT_EQ(chosen(filter(64, 64, 3, weight)), usual);
  }
}

}  // namespace
}  // namespace tw::test
