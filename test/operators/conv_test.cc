#include <cmath>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

void expect_ordinary_error(const ConvCase& conv, const client::Operator& op,
                           const std::vector<std::string>& algorithms) {
  SCOPED_TRACE(conv);
  const ConvCase::Exact exact = conv.exact();
  for (const std::string& algorithm : algorithms) {
    const Result result = conv.run(op, algorithm);
    EXPECT_EQ(result.shape, conv.output_shape());
    EXPECT_TRUE(near(result.values, exact.values, 2e-5 * exact.largest)) << result.algorithm;
    EXPECT_TRUE(near(result.values, exact.values, exact.local_bounds)) << result.algorithm;
  }
}

void test_every_algorithm(ConvCase conv) {
  const client::Operator op = conv.randomize().create();
  expect_ordinary_error(conv, op, conv.algorithms(op));
}

// Random geometry and epilogue, on the default algorithm, the direct one and two others.
void test_random(ConvCase conv) {
  conv.random_window().randomize();
  if (chance(0.7)) conv.bias = gaussian(conv.outputs);
  if (chance(0.4)) conv.residual = gaussian(product(conv.output_shape()));
  if (chance(0.5)) conv.clamp = {-0.5F, chance(0.5) ? INFINITY : 0.75F};
  const client::Operator op = conv.create(chance(0.5) ? TW_OHWI : TW_OIHW);
  std::vector<std::string> algorithms = conv.algorithms(op);
  std::shuffle(algorithms.begin() + 1, algorithms.end(), rng());
  algorithms.resize(std::min<size_t>(algorithms.size(), 3));
  algorithms.emplace_back("auto");
  expect_ordinary_error(conv, op, algorithms);
}

TEST(Conv, RandomDense) {
  for (int i = 0; i < cases(100); ++i) test_random(ConvCase().channels(pick(1, 20), pick(1, 36)));
}

TEST(Conv, RandomGrouped) {
  for (int i = 0; i < cases(50); ++i) {
    const size_t groups = pick(2, 5);
    test_random(ConvCase().channels(groups * pick(1, 10), groups * pick(1, 12)).grouped(groups));
  }
}

TEST(Conv, RandomDepthwise) {
  for (int i = 0; i < cases(100); ++i) {
    const size_t groups = pick(2, 36);
    test_random(
        ConvCase().channels(groups, groups * pick_from<size_t>({1, 1, 1, 2, 3})).grouped(groups));
  }
}

TEST(Conv, Depthwise3x3) {
  for (int i = 0; i < cases(30); ++i) {
    const size_t channels = pick(16, 35), stride = pick(1, 2);
    ConvCase conv = ConvCase()
                        .image(pick(1, 2), pick(7, 12), pick(20, 70))
                        .channels(channels, channels)
                        .grouped(channels);
    conv.kernel(3, 3).stride(stride).dilation(stride == 1 ? pick(1, 3) : 1);
    for (size_t& padding : conv.window.padding) padding = pick(0, 4);
    conv.randomize().bias = gaussian(channels);
    if (chance(0.5)) conv.residual = gaussian(product(conv.output_shape()));
    expect_ordinary_error(conv, conv.create(), {"auto"});
  }
}

TEST(LargeConv, RandomWide) {
  for (int i = 0; i < cases(25); ++i)
    test_random(ConvCase().channels(pick(60, 200), pick(60, 150)));
}

TEST(LargeConv, EveryTile) {
  test_every_algorithm(ConvCase().image(1, 19, 23).channels(19, 21).kernel(3, 3).padding(1));
  test_every_algorithm(ConvCase().image(1, 19, 23).channels(9, 17).kernel(5, 5).padding(2));
  test_every_algorithm(
      ConvCase().image(1, 30, 33).channels(17, 16).kernel(3, 3).stride(2).padding(1));
  test_every_algorithm(
      ConvCase().image(1, 31, 40).channels(3, 20).kernel(7, 7).stride(2).padding(3));
  test_every_algorithm(
      ConvCase().image(1, 21, 22).channels(8, 16).kernel(3, 3).dilation(2).padding(2));
  test_every_algorithm(ConvCase().image(2, 9, 17).channels(12, 16).kernel(1, 7).padding(3));
  test_every_algorithm(ConvCase().image(2, 17, 9).channels(12, 16).kernel(7, 1).padding(3));
}

TEST(LargeConv, EveryTileKeepsItsBoundAt1024Channels) {
  test_every_algorithm(ConvCase().image(1, 16, 16).channels(1024, 16).kernel(3, 3).padding(1));
  test_every_algorithm(ConvCase().image(1, 12, 12).channels(1024, 16).kernel(5, 5).padding(2));
  test_every_algorithm(ConvCase().image(1, 17, 17).channels(1024, 16).kernel(3, 3).stride(2));
}

TEST(LargeConv, SumsLongerThanABlock) {
  for (const auto& [inputs, outputs] : {std::pair(5000, 70), {700, 3}, {5000, 2}}) {
    ConvCase conv =
        ConvCase().image(1, 5, 9).channels(inputs, outputs).kernel(3, 5).padding(1).randomize();
    conv.bias = gaussian(outputs);
    conv.residual = gaussian(product(conv.output_shape()));
    expect_ordinary_error(conv, conv.create(), {"direct"});
  }
}

TEST(Conv, OneOperatorServesManyShapes) {
  const client::Operator op = ConvCase().kernel(3, 3).padding(1).fill(1, 1).create();
  EXPECT_TRUE(
      near(run(op, Tensor(TW_F32, {1, 2, 2, 1}, {}, Values(4, 1))).values, {4, 4, 4, 4}, 1e-5));
  EXPECT_TRUE(
      near(run(op, Tensor(TW_F32, {1, 1, 4, 1}, {}, Values(4, 1))).values, {2, 3, 3, 2}, 1e-5));
  EXPECT_EQ(run(op, Tensor(TW_F32, {0, 5, 5, 1})).shape, Shape({0, 5, 5, 1}));
}

TEST(Conv, DilatedDepthwiseWithAMultiplier) {
  ConvCase conv =
      ConvCase().image(1, 5, 5).channels(2, 4).grouped(2).kernel(3, 3).dilation(2).fill(1, 0);
  for (size_t i = 0; i < 25; ++i) conv.x[2 * i] = static_cast<double>(i);
  for (size_t j = 0; j < 4; ++j) std::fill_n(&conv.weights[9 * j], 9, j + 1);
  EXPECT_EQ(conv.run(conv.create()).values, Values({108, 216, 27, 36}));
}

TEST(Conv, AnEmptyImageInPaddingGivesTheBias) {
  ConvCase conv = ConvCase().image(1, 0, 3).channels(8, 16).kernel(3, 3).padding(2).randomize();
  conv.bias = gaussian(16);
  const client::Operator op = conv.create();
  for (const char* algorithm : {"direct", "winograd"})
    EXPECT_EQ(conv.run(op, algorithm).values, conv.exact().values);
}

TEST(Conv, SamePaddingKeepsAnImageEmpty) {
  for (const size_t groups : {1, 16}) {
    ConvCase conv = ConvCase().channels(16, 16).grouped(groups).kernel(3, 3).randomize();
    conv.window.same_padding = true;
    for (const Shape& shape : {Shape{1, 0, 20, 16}, {1, 20, 0, 16}})
      EXPECT_EQ(run(conv.create(), Tensor(TW_F32, shape)).shape, shape);
  }
}

TEST(LargeConv, ALongDepthwiseKernelKeepsItsBound) {
  const ConvCase conv =
      ConvCase().image(1, 1, 16384).channels(8, 8).grouped(8).kernel(1, 16384).fill(0.1F, 1);
  const ConvCase::Exact exact = conv.exact();
  EXPECT_TRUE(near(conv.run(conv.create()).values, exact.values, exact.local_bounds));
}

TEST(Conv, TapsThatLieInThePaddingAreSkipped) {
  for (int i = 0; i < cases(40); ++i) {
    const size_t dilation = pick(3, 14);
    ConvCase conv = ConvCase()
                        .image(pick(1, 2), pick(4, 12), pick(4, 20))
                        .channels(pick_from<size_t>({3, 40, 500}), pick(32, 70))
                        .kernel(3, 3)
                        .dilation(dilation)
                        .padding(dilation)
                        .randomize();
    const client::Operator op = conv.create();
    const ConvCase::Exact exact = conv.exact();
    EXPECT_TRUE(near(conv.run(op, "direct").values, exact.values, 2e-5 * exact.largest)) << conv;
  }
  const client::Operator op =
      ConvCase().channels(64, 64).kernel(3, 3).dilation(36).padding(36).randomize().create();
  EXPECT_NEAR(client::Plan(op, plan_desc(TW_F32, {1, 32, 32, 64})).info().multiply_adds,
              32 * 32 * 64 * 64, 1);
}

TEST(Conv, SkippedTapsLeaveNoNegativeZeros) {
  ConvCase conv =
      ConvCase().image(1, 16, 16).channels(40, 32).kernel(3, 3).dilation(6).padding(6).fill(1e-37,
                                                                                            0);
  const Values noise = gaussian(conv.weights.size(), 0.1);
  for (size_t i = 0; i < noise.size(); ++i)
    conv.weights[i] =
        static_cast<float>((i / conv.inputs % 3 == 2 ? 1e-9 : -1e-9) * (1 + noise[i]));
  EXPECT_TRUE(std::ranges::none_of(conv.run(conv.create(), "direct").values,
                                   [](double y) { return std::signbit(y); }));
}

TEST(Conv, AnInfiniteWeightInThePaddingGivesNan) {
  ConvCase conv =
      ConvCase().image(1, 9, 9).channels(8, 32).kernel(3, 3).dilation(9).padding(9).fill(1, 1);
  conv.weights[0] = INFINITY;
  Values expected(product(conv.output_shape()), 8);
  for (size_t i = 0; i < expected.size(); i += conv.outputs) expected[i] = NAN;
  EXPECT_TRUE(near(conv.run(conv.create()).values, expected));
}

TEST(Conv, SamePaddingPutsTheSmallerHalfFirst) {
  ConvCase padded = ConvCase().image(1, 8, 7).channels(3, 5).kernel(3, 4).stride(2).randomize(),
           same = padded;
  std::ranges::copy(Shape{0, 1, 1, 2}, padded.window.padding);
  same.window.same_padding = true;
  const Result result = same.run(same.create());
  EXPECT_EQ(result.shape, Shape({1, 4, 4, 5}));
  EXPECT_TRUE(near(result.values, padded.exact().values, 1e-4));
}

TEST(Conv, WritesBesideItsInputInOneTensor) {
  const ConvCase conv =
      ConvCase().image(1, 9, 9).channels(16, 24).kernel(3, 3).padding(1).randomize();
  std::vector<float> both(size_t{81} * 40);
  for (size_t i = 0; i < conv.x.size(); ++i)
    both[i / 16 * 40 + i % 16] = static_cast<float>(conv.x[i]);
  tw_plan_desc desc = plan_desc(TW_F32, conv.input_shape());
  desc.input.strides[2] = desc.output.strides[2] = 40 * sizeof(float);
  const client::Plan plan(conv.create(), desc);  // the plan outlives its operator's handle
  const client::Bytes workspace(plan.info().workspace_bytes);
  EXPECT_INVALID("overlap", plan.run(client::buffers(both.data(), &both[15]), workspace.data()));
  plan.run(client::buffers(both.data(), &both[16]), workspace.data());
  Values output;
  for (size_t i = 0; i < size_t{81} * 24; ++i) output.push_back(both[i / 24 * 40 + 16 + i % 24]);
  EXPECT_TRUE(near(output, conv.exact().values, 1e-4));
}

TEST(Conv, WorkspaceDoesNotGrowWithTheImage) {
  for (const size_t channels : {32, 512}) {
    const client::Operator op =
        ConvCase().channels(channels, channels).kernel(3, 3).padding(1).randomize().create();
    const Shape huge =
        sizeof(size_t) == 8 ? Shape{64, 2160, 3840, channels} : Shape{1, 256, 512, channels};
    for (const Shape& shape : {Shape{1, 224, 224, channels}, huge}) {
      const client::Plan plan(op, plan_desc(TW_F32, shape));
      EXPECT_LE(plan.info().workspace_bytes, size_t{channels == 32 ? 1U : 8U} << 20);
    }
  }
}

TEST(FullyConnected, RandomShapes) {
  for (int i = 0; i < cases(60); ++i) {
    ConvCase conv = ConvCase()
                        .image(1, pick(1, 3), pick(1, 20))
                        .channels(pick(1, chance(0.1) ? 3000 : 70), pick(1, 80))
                        .randomize();
    conv.bias = gaussian(conv.outputs);
    conv.clamp = {0, INFINITY};
    const std::vector<float> weights = floats(conv.weights), bias = floats(conv.bias);
    tw_fully_connected_desc desc = TW_FULLY_CONNECTED_DESC_INIT;
    desc.input_channels = conv.inputs;
    desc.output_channels = conv.outputs;
    desc.weights = weights.data();
    desc.bias = bias.data();
    desc.clamp = conv.clamp;
    const Tensor input(TW_F32, {conv.height, conv.width, conv.inputs}, {0, pick(0, 3)}, conv.x);
    const Result result = run(client::create(tw_fully_connected_create, &desc), input,
                              {.output_gaps = {0, pick(0, 3)}});
    const ConvCase::Exact exact = conv.exact();
    EXPECT_EQ(result.shape, Shape({conv.height, conv.width, conv.outputs}));
    EXPECT_TRUE(near(result.values, exact.values, 2e-5 * exact.largest)) << conv;
  }
}

}  // namespace
}  // namespace tw::test
