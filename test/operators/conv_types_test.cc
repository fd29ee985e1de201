// Convolution on f16 and on quantized values.
#include <cmath>

#include "test/support/conv_case.h"
#include "test/support/exact.h"

namespace tw::test {
namespace {

ConvCase random_channels() {
  const size_t groups = pick(2, 36), few = pick(2, 4);
  return pick_from(
      {ConvCase().channels(pick(1, 40), pick(1, 80)), ConvCase().channels(pick(1, 4), pick(1, 36)),
       ConvCase().channels(few * pick(1, 10), few * pick(1, 12)).grouped(few),
       ConvCase().channels(groups, groups * pick_from<size_t>({1, 1, 2})).grouped(groups)});
}

// Of the shapes whose kernels take every type as it is.
ConvCase random_depthwise() {
  const size_t channels = pick(4, 40), side = pick_from<size_t>({3, 5}), step = pick(1, 2);
  ConvCase conv =
      ConvCase().image(pick(1, 2), pick(9, 14), pick(9, 40)).channels(channels, channels);
  conv.grouped(channels).kernel(side, side).padding(pick(0, side));
  return chance(0.7) ? conv.stride(step) : conv.dilation(step);
}

void test_f16(ConvCase conv) {
  conv.type = chance(0.8) ? TW_F16 : TW_F32;
  conv.weight_type = conv.type == TW_F32 || chance(0.7) ? TW_F16 : TW_F32;
  conv.x = random_values(TW_F16, product(conv.input_shape()));
  conv.weights = random_values(TW_F16, conv.weight_count());
  if (chance(0.7)) conv.bias = gaussian(conv.outputs);
  if (chance(0.4)) conv.residual = random_values(TW_F16, product(conv.output_shape()));
  if (chance(0.3)) conv.clamp = {-0.5F, 75};
  const ConvCase::Exact exact = conv.exact();
  Expected expected = {conv.type};
  for (const double value : exact.values) expected.add(value, 2e-5 * exact.largest + 1e-30);
  const client::Operator op = conv.create(chance(0.5) ? TW_OHWI : TW_OIHW);
  const std::vector<std::string> algorithms = conv.algorithms(op);
  for (const std::string& algorithm :
       {std::string("auto"), algorithms[pick(0, algorithms.size() - 1)]})
    EXPECT_TRUE(expected.matches(conv.run(op, algorithm).values)) << conv << ", " << algorithm;
}

TEST(F16Conv, Random) {
  for (int i = 0; i < cases(150); ++i) test_f16(random_channels().random_window());
}

TEST(F16Conv, Depthwise) {
  for (int i = 0; i < cases(60); ++i) test_f16(random_depthwise());
}

TEST(F16Conv, Pointwise) {
  for (int i = 0; i < cases(60); ++i)
    test_f16(
        ConvCase().image(pick(1, 2), pick(1, 5), pick(1, 9)).channels(pick(1, 70), pick(1, 90)));
}

TEST(LargeF16Conv, ManyBlocks) {
  for (int i = 0; i < cases(12); ++i) {
    ConvCase conv = i % 2 == 0 ? ConvCase().channels(40, 40).grouped(40)
                               : ConvCase().channels(pick(3, 12), pick(20, 40));
    conv.kernel(pick(1, 3), 3).stride(pick(1, 2)).dilation(pick(1, 2)).padding(pick(0, 9));
    test_f16(i % 3 == 0 ? conv.image(pick(30, 50), 9, 9)
                        : conv.image(pick(1, 2), pick(30, 60), pick(100, 300)));
  }
}

TEST(F16Conv, TheWorkspaceDoesNotGrowWithDilation) {
  constexpr size_t kRows = sizeof(size_t) > 4 ? 512 : 100;
  for (const size_t groups : {1, 512}) {
    ConvCase conv = ConvCase()
                        .channels(512, groups == 1 ? 32 : 512)
                        .grouped(groups)
                        .kernel(3, 3)
                        .dilation(36)
                        .padding(36)
                        .randomize();
    conv.type = TW_F16;
    const client::Operator op = conv.create();
    EXPECT_LE(client::Plan(op, plan_desc(TW_F16, {1, kRows, 1024, 512})).info().workspace_bytes,
              8 << 20)
        << groups << " groups";
  }
}

TEST(F16Conv, WorkedValue) {
  ConvCase conv = ConvCase().image(1, 6, 6).kernel(3, 3).fill(2000, 1.0 / 16);
  conv.type = conv.weight_type = TW_F16;
  EXPECT_EQ(conv.run(conv.create()).values, Values(16, 1125));
}

// Every algorithm must give the exact sums, and so the same values.
void expect_exact_values(const ConvCase& conv) {
  ConvCase centred = conv;
  centred.clamp = TW_CLAMP_INIT;
  for (double& value : centred.x) value -= conv.input.zero_point;
  for (double& value : centred.weights) value -= conv.weight_zero_point;
  Expected expected = {conv.type, conv.input, conv.output, conv.clamp};
  size_t index = 0;
  for (const double sum : centred.exact().values)
    expected.add(sum * conv.input.scale * conv.weight_scales[index++ % conv.weight_scales.size()]);
  const client::Operator op = conv.create(chance(0.5) ? TW_OHWI : TW_OIHW);
  const Result first = conv.run(op);
  EXPECT_TRUE(expected.matches(first.values)) << conv << ", " << first.algorithm;
  for (const std::string& algorithm : conv.algorithms(op)) {
    if (algorithm == first.algorithm) continue;
    EXPECT_TRUE(near(conv.run(op, algorithm).values, first.values)) << conv << ", " << algorithm;
  }
}

void test_quantized(ConvCase conv) {
  conv.type = chance(0.5) ? TW_S8 : TW_U8;
  conv.weight_type = chance(0.7) ? TW_S8 : TW_U8;
  if (conv.weight_type == TW_U8)
    conv.weight_zero_point = chance(0.5) ? 128 : static_cast<int>(pick(0, 255));
  conv.x = random_values(conv.type, product(conv.input_shape()));
  conv.weights = random_values(conv.weight_type, conv.weight_count());
  conv.input = random_quantization(conv.type), conv.output = random_quantization(conv.type);
  const double scale =
      conv.output.scale / conv.input.scale / std::sqrt(conv.weight_count() / conv.outputs) / 100;
  conv.weight_scales.clear();
  for (const double value : gaussian(chance(0.5) ? 1 : conv.outputs))
    conv.weight_scales.push_back(static_cast<float>(scale * std::exp(value)));
  if (chance(0.7))
    conv.bias = chance(0.1) ? integers(conv.outputs, -30'000'000, 30'000'000)
                            : integers(conv.outputs, -9999, 9999);
  if (chance(0.4)) conv.clamp = {0, chance(0.5) ? INFINITY : 40 * conv.output.scale};
  expect_exact_values(conv);
}

TEST(QuantizedConv, Random) {
  for (int i = 0; i < cases(200); ++i) test_quantized(random_channels().random_window());
}

TEST(QuantizedConv, Depthwise) {
  for (int i = 0; i < cases(60); ++i) test_quantized(random_depthwise());
}

TEST(QuantizedConv, ThreeByThreeAndPointwise) {
  for (int i = 0; i < cases(80); ++i) {
    const size_t side = i % 2 == 0 ? 3 : 1;
    test_quantized(random_channels()
                       .image(pick(1, 2), pick(3, 14), pick(3, 14))
                       .kernel(side, side)
                       .padding(pick(0, side - 1)));
  }
}

TEST(LargeQuantizedConv, BlocksAndChunks) {
  for (int i = 0; i < cases(4); ++i) {
    test_quantized(ConvCase()
                       .image(1, pick(5, 12), pick(5, 12))
                       .channels(pick(220, 700), pick(20, 150))
                       .kernel(3, 3)
                       .padding(1));
    test_quantized(ConvCase()
                       .image(2, pick(30, 60), pick(30, 60))
                       .channels(pick(8, 30), pick(20, 70))
                       .kernel(3, 3)
                       .padding(1));
    test_quantized(ConvCase()
                       .image(1, pick(50, 90), pick(90, 200))
                       .channels(48, 48)
                       .grouped(48)
                       .kernel(3, 3)
                       .stride(pick(1, 2))
                       .padding(1));
  }
}

ConvCase extreme_values(tw_type type, size_t channels, double x, double weight) {
  ConvCase conv = ConvCase().image(1, 6, 6).channels(channels, 16).kernel(3, 3).fill(x, weight);
  conv.type = type, conv.weight_type = TW_S8;
  // The bias cancels all but 5, so that every bit of the sum shows.
  conv.bias.assign(16, 5 - 9.0 * channels * x * weight);
  return conv;
}

TEST(QuantizedConv, TheLargestSumsAreExact) {
  for (const size_t channels : {2, 226, 228, 453}) {
    expect_exact_values(extreme_values(TW_S8, channels, -128, -128));
    expect_exact_values(extreme_values(TW_S8, channels, 127, -128));
    expect_exact_values(extreme_values(TW_U8, channels, 255, 127));
  }
}

TEST(QuantizedConv, AnyBiasWorks) {
  for (int i = 0; i < cases(60); ++i) {
    ConvCase conv = i % 3 == 0   ? random_depthwise()
                    : i % 3 == 1 ? random_channels().random_window()
                                 : random_channels().image(1, 6, 7).kernel(3, 3);
    conv.type = TW_U8, conv.weight_type = TW_S8, conv.output.zero_point = 128;
    conv.x = random_values(TW_U8, product(conv.input_shape()));
    conv.weights = random_values(TW_S8, conv.weight_count());
    conv.weight_scales.clear();
    for (size_t channel = 0; channel < conv.outputs; ++channel) {
      conv.bias.push_back(pick_from<double>({INT32_MAX, INT32_MIN, 2'000'000'001, -77}));
      conv.weight_scales.push_back(pick_from({1e-3F, 3e-8F}));
    }
    expect_exact_values(conv);
  }
  // The sum and the bias each reach 2^31, and cancel or add up.
  ConvCase deep = ConvCase().channels(66'000, 2).fill(255, 127);
  deep.type = TW_U8, deep.weight_type = TW_S8;
  deep.bias = {5 - 66'000.0 * 255 * 127, INT32_MAX}, deep.weight_scales = {1, 0x1p-25F};
  EXPECT_EQ(deep.run(deep.create()).values, Values({5, 128}));
}

TEST(QuantizedConv, FirstLayers) {
  for (int i = 0; i < cases(40); ++i) {
    const size_t side = pick(2, 7);
    test_quantized(ConvCase()
                       .image(pick(1, 2), pick(7, 10), pick(20, 220))
                       .channels(pick(1, 9), pick(8, 70))
                       .kernel(side, side)
                       .stride(pick(1, 3))
                       .padding(pick(0, side)));
  }
}

TEST(QuantizedConv, WorkedValues) {
  ConvCase pair = ConvCase().channels(2, 1).fill(255, 127);
  pair.type = TW_U8, pair.weight_type = TW_S8, pair.bias = {-64700};
  EXPECT_EQ(pair.run(pair.create()).values, Values{70});

  ConvCase single = ConvCase().image(1, 1, 3).fill(0, 1);
  single.type = single.weight_type = TW_S8;
  single.x = {3, 100, -100}, single.weight_scales = {4};
  EXPECT_EQ(single.run(single.create()).values, Values({12, 127, -128}));
}

TEST(QuantizedConv, Refusals) {
  const auto create = [](const auto& change) {
    ConvCase conv = ConvCase().channels(4, 3).fill(1, 1);
    conv.type = conv.weight_type = TW_S8;
    change(conv);
    conv.create();
  };
  EXPECT_INVALID("s8 weights do not go with f16", create([](ConvCase& c) { c.type = TW_F16; }));
  EXPECT_INVALID("f16 weights do not go with s8",
                 create([](ConvCase& c) { c.weight_type = TW_F16; }));
  EXPECT_INVALID("input scale is 0", create([](ConvCase& c) { c.input.scale = 0; }));
  EXPECT_INVALID("output scale is inf", create([](ConvCase& c) { c.output.scale = INFINITY; }));
  EXPECT_INVALID("weight scale is -1", create([](ConvCase& c) { c.weight_scales = {1, -1, 1}; }));
  EXPECT_INVALID("weight_scale_count is 2", create([](ConvCase& c) { c.weight_scales = {1, 1}; }));
  EXPECT_INVALID("input zero point is 128", create([](ConvCase& c) { c.input.zero_point = 128; }));
  EXPECT_INVALID("weight zero point is 200",
                 create([](ConvCase& c) { c.weight_zero_point = 200; }));
  EXPECT_INVALID("overflow int32",
                 create([](ConvCase& c) { c.channels(132'105, 1).fill(0, 127); }));
}

}  // namespace
}  // namespace tw::test
