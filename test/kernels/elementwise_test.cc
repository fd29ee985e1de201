// Checks each elementwise kernel against its definition in doubles. To sweep every float, set
// TILEWRIGHT_SWEEP_STRIDE=1; the test then prints each kernel's worst error.
#include <bit>
#include <cfloat>
#include <cstdlib>
#include <deque>

#include "test/support/exact.h"
#include "test/support/functions.h"
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

using Floats = std::vector<float>;
using Operands = std::array<float, kMaxArity>;

// The spacing of floats around a value.
double ulp(double value) {
  const float magnitude = std::clamp<double>(std::abs(value), FLT_MIN, FLT_MAX);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) & 0x7f800000) * 0x1p-23;
}

// The largest error that a kernel may make. Most round correctly.
double tolerance(tw_function function, double exact) {
  switch (function) {
    case TW_SQRT:
      return 0.75 * ulp(exact);
    case TW_POWER:
    case TW_LOG:
      return 4 * ulp(exact);
    case TW_ERF:
    case TW_TANH:
      return std::clamp(2e-7, 4 * ulp(exact), 32 * ulp(exact));
    case TW_EXP:
      return exact < 0x1p-124 ? 0x1p-125 : 4 * ulp(exact);
    case TW_SIGMOID:
      return exact < 0x1p-124 ? 0x1p-125 : std::clamp(2e-7, 4 * ulp(exact), 10 * ulp(exact));
    case TW_SILU:
    case TW_GELU:
    case TW_GELU_TANH:
    case TW_SIN:
    case TW_COS:
    case TW_HARD_SIGMOID:
    case TW_HARD_SWISH:
      return std::max(4 * ulp(exact), 2e-7);
    default:
      return ulp(exact) / 2;
  }
}

bool is_within_one(tw_function function) {
  return function == TW_SIGMOID || function == TW_TANH || function == TW_ERF ||
         function == TW_SIN || function == TW_COS;
}

// The error as a share of what is allowed, so that up to 1 passes.
double error_share(const ElementwiseKernel& kernel, const ElementwiseArgs& args,
                   const Operands& operands, float actual) {
  const auto matches = [&](double rounded) {
    return actual == rounded || (std::isnan(actual) && std::isnan(rounded));
  };
  const Clamp clamp = kernel.clamps ? args.clamp : kNoClamp;
  const double exact = clamped(definition(kernel.function, operands, args.alpha, args.beta), clamp);
  if (matches(static_cast<float>(exact))) return 0;
  if (kernel.function == TW_MULTIPLY_ADD) {  // which need not be fused
    if (matches(clamped(operands[0] * operands[1] + operands[2], clamp))) return 0;
  }
  if (is_within_one(kernel.function) && std::abs(actual) > 1) return INFINITY;
  const double share = std::abs(actual - exact) / tolerance(kernel.function, exact);
  return std::isnan(share) ? INFINITY : share;
}

testing::AssertionResult is_right(const ElementwiseKernel& kernel, const ElementwiseArgs& args,
                                  const Operands& operands, float actual) {
  if (error_share(kernel, args, operands, actual) <= 1) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "operands " << operands[0] << ", " << operands[1] << ", " << operands[2] << " give "
         << actual << ", not " << definition(kernel.function, operands, args.alpha, args.beta);
}

constexpr ElementwiseArgs kOneLine = {.lines = 1,
                                      .count = 0,
                                      .inputs = {},
                                      .out = nullptr,
                                      .out_stride = 0,
                                      .alpha = 0.3F,
                                      .beta = 1};

// Runs one line. An input with one element is broadcast.
Floats run_line(const ElementwiseKernel& kernel, const Floats& x, const Floats& y = {0},
                const Floats& z = {0}) {
  Floats out(x.size());
  ElementwiseArgs args = kOneLine;
  args.count = x.size();
  args.inputs[0] = {.data = x.data()};
  args.inputs[1] = {.data = y.data(), .broadcast = y.size() == 1};
  args.inputs[2] = {.data = z.data(), .broadcast = z.size() == 1};
  args.out = out.data();
  kernel.run(args);
  return out;
}

// Both signs of the values at which some function changes its ways.
Floats special_values() {
  Floats values;
  for (const float value : std::initializer_list<float>{
           0,       FLT_TRUE_MIN, 1e-40F,    FLT_MIN, 1e-20F,   0.15F,   0.5F,       0.75F,
           1,       1.5F,         2,         2.5F,    3,        6,       10.061F,    87.4F,
           88.5F,   88.72283F,    88.72284F, 104,     0x1p15F,  0x1p18F, 8388607.5F, 8388609,
           0x1p24F, 0x1p31F,      1e30F,     FLT_MAX, INFINITY, NAN}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

float random_bits() { return std::bit_cast<float>(static_cast<uint32_t>(rng()())); }

TW_KERNEL_SUITE(Elementwise, ElementwiseKernel);

// A kernel of f16 has the arithmetic of the one of f32, so only the first test is for both.
bool is_f32(const ElementwiseKernel& kernel) {
  return kernel.src == Type::f32 && kernel.dst == Type::f32;
}

TEST_P(Elementwise, EveryCountAndLayout) {
  const size_t lanes = kernel().lanes, arity = kernel().arity;
  for (size_t count = 1; count <= 34 * lanes;
       count += count <= 9 * lanes ? 1 : pick(1, 2 * lanes)) {
    ElementwiseArgs args = kOneLine;
    args.lines = pick(1, 3);
    args.count = count;
    args.clamp = random_clamp();
    std::deque<Tensor> tensors;
    Values values[kMaxArity];
    for (size_t i = 0; i < arity; ++i) {
      const bool broadcast = chance(0.3);
      const Shape shape = {args.lines, broadcast ? 1 : count};
      values[i] = chance(0.3) ? integers(product(shape), -1, 3) : gaussian(product(shape), 5);
      const Tensor& input =
          tensors.emplace_back(api_type(kernel().src), shape, random_gaps(1), values[i]);
      values[i] = input.values();
      args.inputs[i] = {.data = input.data(), .stride = input.stride(0), .broadcast = broadcast};
    }
    const size_t reused = pick(0, arity - 1);
    const Tensor& out =
        chance(0.3) && kernel().src == kernel().dst && values[reused].size() == args.lines * count
            ? tensors[reused]
            : tensors.emplace_back(api_type(kernel().dst), Shape{args.lines, count},
                                   random_gaps(1));
    args.out = out.data();
    args.out_stride = out.stride(0);
    kernel().run(args);

    const Values actual = out.values();
    for (size_t at = 0; at < actual.size(); ++at) {
      Operands operands = {};
      for (size_t i = 0; i < arity; ++i) {
        operands[i] = values[i][args.inputs[i].broadcast ? at / count : at];
      }
      if (kernel().dst == Type::f32) {
        ASSERT_TRUE(is_right(kernel(), args, operands, actual[at])) << at << " of " << count;
        continue;
      }
      const double exact = definition(kernel().function, operands, args.alpha, args.beta);
      Expected expected = {TW_F16};
      expected.add(clamped(exact, kernel().clamps ? args.clamp : kNoClamp),
                   tolerance(kernel().function, exact) + 1e-6);
      ASSERT_TRUE(expected.matches({actual[at]})) << at << " of " << count;
    }
  }
}

TEST_P(Elementwise, SpecialValues) {
  if (!is_f32(kernel())) GTEST_SKIP();
  const Floats x = special_values();
  const tw_function function = kernel().function;
  const bool keeps_signed_zeros = function == TW_POWER || function == TW_TRUNCATE ||
                                  function == TW_NEGATE || function == TW_ABS ||
                                  function == TW_TANH || function == TW_ERF || function == TW_SQRT;
  for (const float y : kernel().arity > 1 ? x : Floats{0}) {
    for (const size_t copies : {size_t{1}, x.size()}) {
      const float z = x[pick(0, x.size() - 1)];
      const Floats actual = run_line(kernel(), x, Floats(copies, y), {z});
      for (size_t i = 0; i < x.size(); ++i) {
        ASSERT_TRUE(is_right(kernel(), kOneLine, {x[i], y, z}, actual[i]));
        const double exact = definition(function, {x[i], y, z}, kOneLine.alpha, kOneLine.beta);
        if (exact != 0) continue;
        // A mask of -inf must leave nothing behind.
        ASSERT_TRUE(std::abs(x[i]) < 1e30F || actual[i] == 0) << x[i];
        ASSERT_TRUE(!keeps_signed_zeros || std::signbit(actual[i]) == std::signbit(exact)) << x[i];
      }
    }
  }
}

TEST_P(Elementwise, BitsDependOnlyOnTheElement) {
  if (!is_f32(kernel())) GTEST_SKIP();
  const Floats specials = special_values();
  Floats inputs[kMaxArity];
  for (Floats& input : inputs) {
    input = floats(gaussian(41 * kernel().lanes + 3, 3));
    for (float& value : input) {
      if (chance(0.1)) value = chance(0.5) ? random_bits() : specials[pick(0, specials.size() - 1)];
    }
  }
  const Floats together = run_line(kernel(), inputs[0], inputs[1], inputs[2]);
  for (size_t i = 0; i < together.size(); ++i) {
    const auto twice = [&](size_t input) { return Floats(2, inputs[input][i]); };
    const float alone = run_line(kernel(), twice(0), twice(1), twice(2))[0];
    if (std::isnan(alone) && std::isnan(together[i])) continue;
    ASSERT_EQ(std::bit_cast<uint32_t>(alone), std::bit_cast<uint32_t>(together[i])) << inputs[0][i];
  }
}

// An exponent that takes x to anywhere in the range of floats, or a little beyond.
float exponent_for(float x) {
  const double y = std::uniform_real_distribution(-155.0, 130.0)(rng()) / std::log2(std::abs(x));
  return x < 0 ? std::round(y) : y;
}

TEST_P(Elementwise, SweepOfBitPatterns) {
  if (!is_f32(kernel())) GTEST_SKIP();
  const char* chosen = std::getenv("TILEWRIGHT_SWEEP_STRIDE");
  const uint64_t stride = chosen != nullptr ? std::stoull(chosen) : 40009 * 100 / cases(100);
  double worst = 0;
  Operands worst_operands = {};
  Floats x(4096), y(x.size());
  for (uint64_t bits = pick(0, stride - 1); bits <= UINT32_MAX;) {
    for (size_t i = 0; i < x.size(); ++i, bits += stride) {
      x[i] = std::bit_cast<float>(static_cast<uint32_t>(bits));
      if (kernel().arity == 1) continue;
      y[i] = kernel().function == TW_POWER && chance(0.9) ? exponent_for(x[i]) : random_bits();
    }
    const Floats actual = run_line(kernel(), x, y);
    for (size_t i = 0; i < x.size(); ++i) {
      const Operands operands = {x[i], y[i], 0};
      const double share = error_share(kernel(), kOneLine, operands, actual[i]);
      if (share > worst) worst = share, worst_operands = operands;
    }
  }
  const std::string report = testing::PrintToString(worst) + " of the tolerance, at " +
                             testing::PrintToString(worst_operands);
  if (chosen != nullptr) std::printf("%s: %s\n", kernel().name, report.c_str());
  EXPECT_LE(worst, 1) << report;
}

}  // namespace
}  // namespace tw::test
