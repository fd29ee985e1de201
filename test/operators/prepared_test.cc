// Paired and int16 products, forced on every ISA, against their error bounds and a plain sum's
// special values.
#include <cfloat>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

ConvCase product_of(size_t rows, size_t depth, size_t columns) {
  return ConvCase().image(1, 1, rows).channels(depth, columns).randomize();
}

double norm(const Values& matrix, size_t row, size_t depth) {
  double sum = 0;
  for (size_t k = 0; k < depth; ++k) sum += matrix[row * depth + k] * matrix[row * depth + k];
  return std::sqrt(sum);
}

void scale_row(Values& matrix, size_t row, size_t depth, double factor) {
  for (size_t k = 0; k < depth; ++k)
    matrix[row * depth + k] = static_cast<float>(matrix[row * depth + k] * factor);
}

// Paired, at most 2e-6 times the norms of the row and of the column, beside the rounding of what is
// added. In int16, 100 times Winograd's local bound, where weights under 2^-60 may count as zero.
void expect_within_bounds(const ConvCase& conv) {
  auto [exact, largest, local_bounds] = conv.exact();
  Values bounds;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double norms = norm(conv.x, i / conv.outputs, conv.inputs) *
                         norm(conv.weights, i % conv.outputs, conv.inputs);
    const double added = (conv.bias.empty() ? 0 : std::abs(conv.bias[i % conv.outputs])) +
                         (conv.residual.empty() ? 0 : std::abs(conv.residual[i]));
    bounds.push_back(norms == 0 && conv.residual.empty()
                         ? 0
                         : 2e-6 * norms + 2e-7 * added + conv.inputs * FLT_TRUE_MIN);
  }
  const client::Operator op = conv.create();
  const Result paired = conv.run(op, "paired"), int16 = conv.run(op, "int16");
  EXPECT_EQ(paired.algorithm, "paired");
  EXPECT_TRUE(near(paired.values, exact, bounds)) << conv;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double weights = norm(conv.weights, i % conv.outputs, conv.inputs);
    bounds[i] += 100 * local_bounds[i] +
                 (weights < 0x1p-60 ? weights * norm(conv.x, i / conv.outputs, conv.inputs) : 0);
    // An infinity may meet a weight that was rounded to zero.
    if (std::isinf(exact[i]) && std::isnan(int16.values[i])) exact[i] = NAN;
  }
  EXPECT_EQ(int16.algorithm, "int16");
  EXPECT_TRUE(near(int16.values, exact, bounds)) << conv;
}

TEST(Prepared, RandomShapes) {
  for (int i = 0; i < cases(300); ++i) {
    ConvCase conv = product_of(pick(1, 40), pick(8, chance(0.1) ? 3000 : 200), pick(8, 100));
    if (chance(0.5)) conv.bias = gaussian(conv.outputs);
    if (chance(0.3)) conv.residual = gaussian(product(conv.output_shape()));
    if (chance(0.3)) conv.clamp = {0, 1};
    expect_within_bounds(conv);
  }
}

TEST(Prepared, Windows) {
  for (int i = 0; i < cases(60); ++i) {
    ConvCase conv = ConvCase().channels(pick(8, 40), pick(8, 40)).random_window().randomize();
    conv.type = chance(0.7) ? TW_F32 : TW_F16;
    const ConvCase::Exact exact = conv.exact();
    const Result result = conv.run(conv.create(), "paired");
    EXPECT_TRUE(
        near(result.values, exact.values, (conv.type == TW_F32 ? 2e-5 : 2e-3) * exact.largest))
        << conv;
    EXPECT_TRUE(near(conv.run(conv.create(), "int16").values, exact.values, 2e-3 * exact.largest))
        << conv;
  }
}

TEST(Prepared, RowsOfEveryKind) {
  for (int i = 0; i < cases(100); ++i) {
    ConvCase conv = product_of(20, pick(8, chance(0.1) ? 2000 : 150), pick(8, 70));
    if (chance(0.5)) conv.bias = gaussian(conv.outputs);
    const size_t depth = conv.inputs;
    for (size_t row = 0; row < conv.width; ++row) {
      double& one = conv.x[row * depth + pick(0, depth - 1)];
      switch (pick(0, 6)) {
        case 0:
          scale_row(conv.x, row, depth,
                    pick_from({0.0, 1e-42, 1e-30, 1e-13, 1e-11, 1e11, 1e13, 1e30, 1e37}));
          break;
        case 1:
          one = pick_from<double>({INFINITY, -INFINITY, NAN, 0x1p20, 0x1p100});
          break;
        case 2:
          scale_row(conv.x, row, depth, 0), one = 3;
          break;
        case 3:
          std::fill_n(&conv.x[row * depth], depth, 7);
          break;
        default:
          break;
      }
    }
    expect_within_bounds(conv);
  }
}

TEST(Prepared, ColumnsOfEverySize) {
  ConvCase conv = product_of(9, 100, 40);
  const Values factors = {0, 1e-40, 1e-30, 1e-6, 1e3, 1e8};
  for (size_t column = 0; column < factors.size(); ++column)
    scale_row(conv.weights, column, conv.inputs, factors[column]);
  expect_within_bounds(conv);
}

// The bound would allow the large channels to drown the others, but a plain sum does not.
TEST(Prepared, LargeChannelsWithSmallWeightsCostNoAccuracy) {
  ConvCase conv = product_of(16, 96, 48);
  for (size_t i = 0; i < conv.x.size(); i += 8) conv.x[i] *= 0x1p16;
  for (size_t i = 0; i < conv.weights.size(); i += 8) conv.weights[i] *= 0x1p-16;
  const ConvCase::Exact exact = conv.exact();
  EXPECT_TRUE(near(conv.run(conv.create(), "paired").values, exact.values, 2e-6 * exact.largest));
  EXPECT_TRUE(near(conv.run(conv.create(), "int16").values, exact.values, 2e-4 * exact.largest));
}

TEST(Prepared, ResultsDoNotDependOnEarlierPlans) {
  const ConvCase conv = product_of(30, 100, 70);
  const client::Operator op = conv.create();
  const Values direct = conv.run(op, "direct").values, paired = conv.run(op, "paired").values;
  const Values int16 = conv.run(op, "int16").values;
  EXPECT_NE(direct, paired);
  EXPECT_NE(direct, int16);
  EXPECT_EQ(conv.run(op, "direct").values, direct);
  EXPECT_EQ(conv.run(op, "paired").values, paired);
  EXPECT_EQ(conv.run(conv.create(), "int16").values, int16);
}

TEST(Prepared, PairingIsChosenOnlyWithSeparateAddersAndTrainedWeights) {
  ConvCase conv = product_of(64, 384, 256);
  const auto algorithm = [&](Features adders) {
    Machine made_up = machine();
    made_up.features = (made_up.features & ~feature::kSeparateAdders) | adders;
    const ScopedMachine scope(made_up);
    return std::string(
        client::Plan(conv.create(), plan_desc(TW_F32, conv.input_shape())).info().algorithm);
  };
  EXPECT_EQ(algorithm(0), "direct");
  if (machine().runs(Isa::avx512)) {
    EXPECT_EQ(algorithm(feature::kSeparateAdders), "paired");
  }
  conv.weights[5] = INFINITY;
  EXPECT_EQ(algorithm(feature::kSeparateAdders), "direct");
  conv.weights = integers(conv.weights.size(), -3, 3);
  EXPECT_EQ(algorithm(feature::kSeparateAdders), "direct");
  EXPECT_UNSUPPORTED("written", conv.run(conv.create(), "paired"));
  conv.grouped(2).kernel(1, 2).randomize();
  EXPECT_UNSUPPORTED("one matrix", conv.run(conv.create(), "paired"));
}

}  // namespace
}  // namespace tw::test
