// The elementwise functions, in doubles.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "tilewright.h"

namespace tw::test {

inline size_t arity_of(tw_function function) {
  return function == TW_MULTIPLY_ADD || function == TW_SELECT ? 3 : function <= TW_PRELU ? 2 : 1;
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// x times a weight that vanishes at -inf faster than x grows.
inline double gated(double x, double weight) { return weight == 0 ? 0 : x * weight; }

template <class Number = float>
double definition(tw_function function, const std::array<Number, 3>& operands, double alpha,
                  double beta) {
  const double x = operands[0], y = operands[1], z = operands[2];
  using std::numbers::pi, std::numbers::sqrt2;
  // clang-format off
  switch (function) {
    case TW_ADD: return x + y;
    case TW_SUBTRACT: return x - y;
    case TW_MULTIPLY: return x * y;
    case TW_DIVIDE: return x / y;
    case TW_MIN: return std::isunordered(x, y) ? NAN : std::min(x, y);
    case TW_MAX: return std::isunordered(x, y) ? NAN : std::max(x, y);
    case TW_POWER: return std::pow(x, y);
    case TW_PRELU: return x < 0 || std::isnan(y) ? x * y : x;
    case TW_MULTIPLY_ADD: return x * y + z;
    case TW_SELECT: return x != 0 ? y : z;
    case TW_IS_NAN: return std::isnan(x) ? 1 : 0;
    case TW_CLAMP: return std::min(std::max(x, alpha), beta);
    case TW_RELU: return x < 0 ? 0 : x;
    case TW_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case TW_SIGMOID: return sigmoid(x);
    case TW_SILU: return gated(x, sigmoid(x));
    case TW_HARD_SIGMOID: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case TW_HARD_SWISH: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case TW_GELU: return gated(x, std::erfc(-x / sqrt2) / 2);
    case TW_GELU_TANH:
      return gated(x, (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))) / 2);
    case TW_ERF: return std::erf(x);
    case TW_TANH: return std::tanh(x);
    case TW_EXP: return std::exp(x);
    case TW_LOG: return std::log(x);
    case TW_SIN: return std::sin(x);
    case TW_COS: return std::cos(x);
    case TW_SQRT: return std::sqrt(x);
    case TW_ABS: return std::abs(x);
    case TW_NEGATE: return -x;
    case TW_TRUNCATE: return std::trunc(x);
    case TW_CAST: return x;
    case TW_QUANTIZE: return std::isnan(x) ? beta : std::nearbyint(static_cast<float>(x / alpha)) + beta;
    case TW_DEQUANTIZE: return static_cast<float>(x - beta) * alpha;
    default: ADD_FAILURE() << "The function has no definition here"; return NAN;
  }
  // clang-format on
}

}  // namespace tw::test
