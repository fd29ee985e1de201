// A bad value may disturb only the outputs whose window holds it.
#include <cmath>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

void expect_local_errors(const ConvCase& conv, size_t most_algorithms = SIZE_MAX) {
  SCOPED_TRACE(conv);
  const client::Operator op = conv.create();
  std::vector<std::string> algorithms = conv.algorithms(op);
  ASSERT_GT(algorithms.size(), 1);
  std::shuffle(algorithms.begin(), algorithms.end(), rng());
  algorithms.resize(std::min(algorithms.size(), most_algorithms));
  const ConvCase::Exact exact = conv.exact();
  for (const std::string& algorithm : algorithms) {
    ASSERT_TRUE(near(conv.run(op, algorithm).values, exact.values, exact.local_bounds))
        << algorithm;
  }
}

ConvCase random_geometry() {
  const size_t kernel = pick_from<size_t>({3, 3, 5, 7}), stride = pick(1, 2), groups = pick(1, 2);
  ConvCase conv = ConvCase()
                      .image(1, pick(13, 24), pick(13, 24))
                      .grouped(groups)
                      .kernel(kernel, kernel)
                      .stride(stride);
  conv.channels(groups * pick_from<size_t>({2, 3, 8}), groups * 16)
      .padding(pick(0, kernel))
      .dilation(stride == 1 ? pick(1, 2) : 1);
  conv.randomize().bias = gaussian(conv.outputs);
  if (chance(0.5)) conv.residual = gaussian(product(conv.output_shape()));
  return conv;
}

TEST(Guard, OneOutlierAmongOnes) {
  for (const size_t outputs : {1, 16}) {
    for (const double outlier : {double{INFINITY}, 1e8}) {
      ConvCase conv = ConvCase().image(1, 6, 6).channels(1, outputs).kernel(3, 3).fill(1, 1);
      conv.x[7] = outlier;
      const Values y = conv.run(conv.create(), outputs == 1 ? "auto" : "winograd-4x4").values;
      for (size_t i = 0; i < 16; ++i) {
        const bool holds_it = i / 4 < 2 && i % 4 < 2;
        EXPECT_TRUE(near({y[i * outputs]}, {holds_it ? outlier + 8 : 9}, holds_it ? 9e4 : 9e-4))
            << i;
      }
    }
  }
}

TEST(Guard, ScatteredOutliers) {
  for (int i = 0; i < cases(30); ++i) {
    ConvCase conv = random_geometry();
    for (size_t count = pick(1, 4); count != 0; --count) {
      conv.x[pick(0, conv.x.size() - 1)] =
          pick_from<float>({NAN, INFINITY, -INFINITY, 1e30F, -1e12F, 1e5F, 3e3F});
    }
    expect_local_errors(conv, 3);
  }
}

TEST(Guard, BlackAndFaintRegions) {
  for (int i = 0; i < cases(30); ++i) {
    ConvCase conv = random_geometry();
    const size_t top = pick(0, conv.height), left = pick(0, conv.width);
    const double scale = pick_from({0.0, 0.0, 0x1p-12, 0x1p-30}),
                 overall = pick_from({1.0, 1.0, 0x1p-70});
    for (size_t j = 0; j < conv.x.size(); ++j) {
      const size_t pixel = j / conv.inputs;
      conv.x[j] *= overall * (pixel / conv.width < top || pixel % conv.width < left ? scale : 1);
    }
    expect_local_errors(conv, 3);
  }
}

// Errors are largest just below the size at which the guard fires, and when few weights matter or
// all channels round alike.
TEST(LargeGuard, OutliersOfEverySize) {
  for (int i = 0; i < cases(48); ++i) {
    const size_t kernel = pick_from<size_t>({3, 3, 5});
    ConvCase conv = ConvCase()
                        .image(1, 24, 24)
                        .channels(pick_from<size_t>({1, 2, 16}), 16)
                        .kernel(kernel, kernel)
                        .randomize();
    std::ranges::fill(conv.x, 1.0F / 3);
    for (size_t j = 0; i % 3 != 0 && j < conv.weights.size(); ++j) {
      const size_t depth = conv.weight_count() / conv.outputs;
      if (i % 3 == 1) conv.weights[j] = conv.weights[j - j % conv.inputs];
      if (i % 3 == 2 && j % depth != j / depth % depth) conv.weights[j] *= 0x1p-12;
    }
    const auto outlier = static_cast<float>(std::pow(2, 1 + i / 4.0) / 3);
    for (int count = 0; count < 6; ++count)
      std::fill_n(&conv.x[pick(0, 24 * 24 - 1) * conv.inputs], conv.inputs, outlier);
    expect_local_errors(conv);
  }
}

// Adding one value over and over rounds the same way each time.
TEST(LargeGuard, ManyEqualChannels) {
  for (int i = 0; i < cases(12); ++i) {
    const auto weight = static_cast<float>(std::abs(gaussian(1)[0]));
    ConvCase conv =
        ConvCase().image(1, 14, 14).channels(256, 16).kernel(3, 3).fill(1.0F / 3, weight);
    const auto outlier = static_cast<float>(std::pow(1.7, i + 1));
    for (int count = 0; count < 4; ++count)
      std::fill_n(&conv.x[pick(0, 14 * 14 - 1) * 256], 256, outlier);
    expect_local_errors(conv);
  }
}

TEST(LargeGuard, ALongSumOfEqualProducts) {
  for (const float weight : {0.1F, 0.7F, 1.0F / 3}) {
    ConvCase conv = ConvCase().image(1, 6, 6).channels(2000, 16).kernel(5, 5).fill(1, weight);
    conv.x[0] = NAN;  // so that Winograd hands its outputs to the direct path
    expect_local_errors(conv);
  }
}

TEST(LargeGuard, ALargeChannelWithTinyWeightsHidesNoOutlier) {
  for (const double size : {1e7, 1e3}) {
    for (const bool for_every_output : {true, false}) {
      ConvCase conv = ConvCase().image(1, 28, 28).channels(64, 32).kernel(3, 3).randomize();
      const size_t depth = conv.weight_count() / conv.outputs,
                   tiny_outputs = for_every_output ? 32 : 8;
      for (size_t i = 0; i < conv.x.size(); i += 64) conv.x[i] = size + 4 * pick(0, 9);
      for (size_t i = 0; i < tiny_outputs * depth; i += 64)
        conv.weights[i] = static_cast<float>(conv.weights[i] / size);
      for (int count = 0; count < 6; ++count) conv.x[pick(0, 28 * 28 - 1) * 64 + 5] = size / 10;
      const Result result = conv.run(conv.create());
      ASSERT_NE(result.algorithm, "direct");
      // With that channel at the size that its weights give it, the usual bound is a strict one.
      ConvCase balanced = conv;
      for (size_t i = 0; i < conv.x.size(); i += 64) balanced.x[i] /= size;
      Values bounds = balanced.exact().local_bounds;
      for (size_t i = 0; i < bounds.size(); ++i) bounds[i] *= i % 32 < tiny_outputs ? 1 : INFINITY;
      EXPECT_TRUE(near(result.values, conv.exact().values, bounds)) << size;
    }
  }
}

// Each small product is half the last place of the sum before it, and would be rounded away.
TEST(LargeGuard, ALongSumOfProductsThatRoundAway) {
  for (const size_t inputs : {1280, 2048, 5000}) {
    for (const size_t kernel : {1, 2}) {
      ConvCase conv =
          ConvCase().image(1, 2, 7).channels(inputs, 16).kernel(kernel, 1).fill(1, 0x1p-24);
      for (size_t i = 0; i < conv.weights.size(); i += inputs * kernel) conv.weights[i] = 1;
      const ConvCase::Exact exact = conv.exact();
      EXPECT_TRUE(near(conv.run(conv.create()).values, exact.values, exact.local_bounds)) << conv;
    }
  }
}

TEST(Guard, WildWeightsTakeTheDirectPath) {
  for (const float wild : {NAN, INFINITY, 1e37F}) {
    ConvCase conv = ConvCase().image(1, 16, 16).channels(16, 16).kernel(3, 3).randomize();
    conv.x = integers(conv.x.size(), 1, 3);
    conv.weights[5] = wild;
    const client::Operator op = conv.create();
    const Result result = conv.run(op);
    const ConvCase::Exact exact = conv.exact();
    EXPECT_EQ(result.algorithm, "direct");
    EXPECT_TRUE(near(result.values, exact.values, exact.local_bounds));
    EXPECT_UNSUPPORTED("not finite", conv.run(op, "winograd"));
  }
}

}  // namespace
}  // namespace tw::test
