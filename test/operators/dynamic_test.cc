// Filters that quantize their input at run time, against ONNX's DynamicQuantizeLinear and an exact
// sum.
#include "test/support/graph_case.h"

namespace tw::test {
namespace {

// The real values of the input's steps.
Values quantized(const Values& x) {
  const auto least = static_cast<float>(std::min(std::ranges::min(x), 0.0)),
             most = static_cast<float>(std::max(std::ranges::max(x), 0.0));
  const float scale = most == least ? 1 : (most - least) / 255;
  const double zero_point = std::nearbyint(-least / scale);
  Values result;
  for (const double value : x)
    result.push_back(
        (std::clamp(std::nearbyint(static_cast<float>(value) / scale) + zero_point, 0.0, 255.0) -
         zero_point) *
        scale);
  return result;
}

void give_8_bit_weights(ConvCase& conv) {
  conv.weight_type = chance(0.5) ? TW_S8 : TW_U8;
  conv.weights = random_values(conv.weight_type, conv.weight_count());
  conv.weight_zero_point =
      (chance(0.3) ? 128 : static_cast<int>(pick(0, 255))) - (conv.weight_type == TW_S8 ? 128 : 0);
  conv.weight_scales.resize(chance(0.5) ? 1 : conv.outputs);
  for (float& scale : conv.weight_scales) scale = static_cast<float>(pick(1, 9)) / 999;
}

ConvCase::Exact exact_result(ConvCase conv) {
  conv.x = quantized(conv.x);
  for (size_t i = 0; i < conv.weights.size(); ++i)
    conv.weights[i] =
        (conv.weights[i] - conv.weight_zero_point) *
        conv.weight_scales[i * conv.outputs / conv.weights.size() % conv.weight_scales.size()];
  return conv.exact();
}

void check(ConvCase conv) {
  conv.randomize();
  give_8_bit_weights(conv);
  const double shift = pick_from({0.0, 0.0, 8.0, -8.0}),
               factor = pick_from({1.0, 1.0, 0.0, 1e-20, 1e20});
  for (double& x : conv.x) x = static_cast<float>((x + shift) * factor);
  if (chance(0.5)) conv.bias = gaussian(conv.outputs);
  if (chance(0.3)) conv.residual = gaussian(product(conv.output_shape()));
  if (chance(0.3)) conv.clamp = {0, 1};
  const ConvCase::Exact exact = exact_result(conv);
  Values bounds = exact.local_bounds;
  for (double& bound : bounds) bound = bound / 100 + 3e-7 * exact.largest;
  EXPECT_TRUE(
      near(conv.run(conv.create(chance(0.5) ? TW_OHWI : TW_OIHW)).values, exact.values, bounds))
      << conv;
}

TEST(DynamicConv, Random) {
  for (int i = 0; i < cases(150); ++i) {
    const size_t groups = pick_from<size_t>({1, 1, 1, 2, 3});
    check(ConvCase()
              .channels(groups * pick(1, 20), groups * pick(1, 30))
              .grouped(groups)
              .random_window());
  }
}

TEST(DynamicConv, Pointwise) {
  for (int i = 0; i < cases(100); ++i)
    check(ConvCase()
              .image(pick(1, 2), pick(1, 5), pick(1, 60))
              .channels(pick(1, 40) * pick(1, 4), pick(1, 150)));
}

TEST(DynamicConv, Depthwise) {
  for (int i = 0; i < cases(60); ++i) {
    const size_t channels = pick(2, 40);
    check(ConvCase().channels(channels, channels).grouped(channels).random_window());
  }
}

TEST(DynamicConv, AValueThatIsNotFiniteSpoilsEveryOutput) {
  for (const double value : {NAN, -INFINITY}) {
    ConvCase conv = ConvCase().image(1, 40, 40).channels(32, 4).randomize();
    give_8_bit_weights(conv);
    conv.x[pick(0, conv.x.size() - 1)] = value;
    EXPECT_TRUE(near(conv.run(conv.create()).values, Values(product(conv.output_shape()), NAN)));
  }
}

TEST(DynamicConv, RefusesSumsThatCouldOverflowAndOtherInputs) {
  ConvCase conv = ConvCase().channels(70'000, 1).fill(1, 127);
  conv.weight_type = TW_S8;
  EXPECT_INVALID("overflow", conv.create());
  conv.channels(4, 4).fill(1, 1);
  EXPECT_INVALID("must be f32", client::Plan(conv.create(), plan_desc(TW_U8, conv.input_shape())));
}

// The first layer's output is large enough to be chained.
TEST(DynamicGraph, FiltersShareTheirQuantizedInputAndFuse) {
  GraphCase net;
  const Known x = net.input({1, 100, 96, 32});
  const auto layer = [&](ConvCase conv) {
    give_8_bit_weights(conv.image(1, 100, 96));
    conv.x = x.values;
    return net.apply("conv", conv.create(), {x}, {conv.output_shape(), exact_result(conv).values});
  };
  const Known first = layer(ConvCase().channels(32, 8)),
              second = layer(ConvCase().channels(32, 8).kernel(1, 3));
  net.output(net.function(
      TW_RELU, {net.function(TW_ADD, {net.batch_norm(second), net.slice(first, 2, 1, 94)})}));
  EXPECT_EQ(net.steps().size(), 4);
  net.output(net.function(
      TW_SILU, {layer(ConvCase().channels(32, 32).grouped(32).kernel(3, 3).padding(1))}));
  net.check(2e-6);
}

}  // namespace
}  // namespace tw::test
