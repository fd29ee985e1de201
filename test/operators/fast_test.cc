// The fast precision: what it chooses, its error on ordinary data, and Winograd's on any.
#include "test/support/graph_case.h"

namespace tw::test {
namespace {

double rms_error(const Values& actual, const Values& exact) {
  double errors = 0, squares = 0;
  for (size_t i = 0; i < exact.size(); ++i)
    errors += (actual[i] - exact[i]) * (actual[i] - exact[i]), squares += exact[i] * exact[i];
  return std::sqrt(errors / squares);
}

ConvCase random_layer() {
  ConvCase conv =
      ConvCase().image(pick(1, 2), pick(5, 20), pick(5, 20)).channels(pick(8, 70), pick(16, 70));
  conv.kernel(pick_from<size_t>({1, 3, 3, 3}), pick_from<size_t>({3, 3, 5})).padding(pick(0, 2));
  return conv.dilation(conv.width > 8 ? pick(1, 2) : 1).randomize();
}

std::string chosen_for(const ConvCase& conv, tw_precision precision,
                       size_t max_weight_bytes = SIZE_MAX) {
  tw_plan_desc desc = plan_desc(conv.type, conv.input_shape());
  desc.precision = precision, desc.max_weight_bytes = max_weight_bytes;
  return client::Plan(conv.create(), desc).info().algorithm;
}

bool multiplies_int16_faster() { return machine().runs(Isa::avx2); }

TEST(Fast, OrdinaryLayersKeepTheirRmsError) {
  for (int i = 0; i < cases(25); ++i) {
    ConvCase conv = random_layer();
    conv.type = chance(0.8) ? TW_F32 : TW_F16;
    conv.randomize();
    if (chance(0.5)) std::ranges::for_each(conv.x, [](double& x) { x = std::max(x, 0.0); });
    if (chance(0.5)) conv.bias = gaussian(conv.outputs);
    if (chance(0.3)) conv.residual = random_values(conv.type, product(conv.output_shape()));
    conv.precision = TW_FAST;
    const client::Operator op = conv.create();
    const Values exact = conv.exact().values;
    for (const char* algorithm : {"auto", "int16", "int16-winograd"})
      EXPECT_LE(rms_error(conv.run(op, algorithm).values, exact), 1.5e-3)
          << algorithm << ", " << conv;
  }
}

TEST(LargeFast, DeepLayersKeepTheirRmsErrorWithBothTiles) {
  for (const size_t channels : {160, 500}) {
    const ConvCase conv =
        ConvCase().image(1, 12, 11).channels(channels, 136).kernel(3, 3).padding(1).randomize();
    const client::Operator op = conv.create();
    const Values exact = conv.exact().values;
    for (const char* algorithm : {"int16", "int16-winograd-2x2", "int16-winograd"})
      EXPECT_LE(rms_error(conv.run(op, algorithm).values, exact), 1.5e-3) << algorithm;
  }
}

TEST(LargeFast, TheLongestSumKeepsItsRmsError) {
  const ConvCase conv = ConvCase().image(1, 1, 32).channels(26000, 64).randomize();
  EXPECT_LE(rms_error(conv.run(conv.create(), "int16").values, conv.exact().values), 1.5e-3);
}

TEST(Fast, WinogradKeepsOutliersAndZerosInTheirWindows) {
  for (int i = 0; i < cases(40); ++i) {
    ConvCase conv = random_layer();
    conv.bias = gaussian(conv.outputs);
    const size_t faint = pick(0, conv.x.size() / 2);
    const double factor = pick_from({0.0, 1e-30, 1e-6, 1e-2, 1.0, 1e15});
    for (size_t k = 0; k < faint; ++k) conv.x[k] = static_cast<float>(conv.x[k] * factor);
    for (size_t count = pick(0, 3); count != 0; --count)
      conv.x[pick(0, conv.x.size() - 1)] =
          pick_from<float>({NAN, INFINITY, 1e30F, -1e12F, 1e4F, 300, 30});
    ConvCase::Exact exact = conv.exact();
    for (double& bound : exact.local_bounds) bound *= 100;
    ASSERT_TRUE(
        near(conv.run(conv.create(), "int16-winograd").values, exact.values, exact.local_bounds))
        << conv;
  }
}

TEST(Fast, ChannelsOfVeryDifferentScalesCostWinogradNoAccuracy) {
  ConvCase conv = ConvCase().image(1, 12, 12).channels(32, 32).kernel(3, 3).randomize();
  for (size_t i = 0; i < conv.x.size(); i += 8) conv.x[i] *= 0x1p10;
  for (size_t i = 0; i < conv.weights.size(); i += 8) conv.weights[i] *= 0x1p-10;
  EXPECT_LE(rms_error(conv.run(conv.create(), "int16-winograd").values, conv.exact().values),
            1.5e-3);
}

// Rows that are parallel to a column give the largest sums that there can be.
TEST(Fast, NoSumOverflows) {
  for (const size_t depth : {8, 9, 64, 1000, 26000}) {
    ConvCase conv = ConvCase().image(1, 1, 32).channels(depth, 32).randomize();
    for (size_t i = 0; i < conv.x.size(); ++i)
      conv.x[i] = (i / depth % 2 == 0 ? 1 : -1) * conv.weights[i];
    const ConvCase::Exact exact = conv.exact();
    EXPECT_TRUE(near(conv.run(conv.create(), "int16").values, exact.values, 1e-3 * exact.largest))
        << depth;
  }
}

TEST(Fast, WeightsThatWouldRoundAwayTogetherStayInF32) {
  ConvCase conv = ConvCase().image(1, 1, 32).channels(4000, 32).randomize();
  std::ranges::fill(conv.x, 1);
  std::fill_n(conv.weights.begin(), conv.inputs, 1e-5F);
  conv.weights[0] = 1, conv.precision = TW_FAST;
  EXPECT_NEAR(conv.run(conv.create()).values[0], 1.04, 1e-4);
  EXPECT_UNSUPPORTED("uneven", conv.run(conv.create(), "int16"));
}

TEST(Fast, IsChosenOnlyOnRequestAndWhereItGains) {
  ConvCase product = ConvCase().image(1, 14, 14).channels(384, 256).randomize();
  ConvCase window = ConvCase().image(1, 28, 28).channels(256, 256).kernel(3, 3).randomize();
  for (ConvCase* conv : {&product, &window}) {
    EXPECT_FALSE(chosen_for(*conv, TW_FULL).starts_with("int16"));
    if (multiplies_int16_faster()) {
      EXPECT_TRUE(chosen_for(*conv, TW_FAST).starts_with("int16"));
    }
    EXPECT_FALSE(chosen_for(*conv, TW_FAST, 0).starts_with("int16"));
    conv->weights = integers(conv->weights.size(), -3, 3);
    EXPECT_EQ(chosen_for(*conv, TW_FAST), "direct") << "written weights must give exact results";
  }
  EXPECT_EQ(chosen_for(ConvCase().image(1, 30, 30).channels(3, 16).randomize(), TW_FAST), "direct");
  EXPECT_INVALID("precision", chosen_for(product, 2));
  window.stride(2).randomize();
  EXPECT_UNSUPPORTED("strides", window.run(window.create(), "int16-winograd"));
}

TEST(Fast, AGraphFusesAroundIt) {
  GraphCase net;
  net.graph() = client::Graph(TW_FAST);
  const Known x = net.input({1, 12, 12, 128});
  const Known inner = net.function(TW_SILU, {net.batch_norm(net.conv(x, 1, 192))});
  net.output(net.function(TW_RELU, {net.function(TW_ADD, {net.conv(inner, 3, 128), x})}));
  net.check(3e-3);
  EXPECT_EQ(net.steps().size(), 2);
}

}  // namespace
}  // namespace tw::test
