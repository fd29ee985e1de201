// Exact sums, minima and maxima, and the outputs that they allow.
#pragma once

#include <algorithm>
#include <cmath>

#include "test/support/tensor.h"

namespace tw::test {

inline bool is_quantized(tw_type type) { return type == TW_S8 || type == TW_U8; }

inline tw_type random_type() { return pick_from<tw_type>({TW_F32, TW_F16, TW_S8, TW_U8}); }

inline tw_quantization random_quantization(tw_type type) {
  const auto zero_point = static_cast<int32_t>(pick(0, 255)) - (type == TW_S8 ? 128 : 0);
  return {static_cast<float>(std::exp(gaussian(1)[0])), zero_point};
}

// Puts a NaN or an infinity among floats, now and then.
inline void add_specials(tw_type type, Values& values) {
  if (is_quantized(type) || values.empty() || chance(0.7)) return;
  values[pick(0, values.size() - 1)] = pick_from<double>({NAN, -NAN, INFINITY, -INFINITY});
}

struct Accumulator {
  void add(double value) {
    sum += value;
    magnitudes += std::abs(value);
    if (std::isnan(value) || value < min) min = value;
    if (std::isnan(value) || value > max) max = value;
  }

  double sum = 0, magnitudes = 0, min = INFINITY, max = -INFINITY;
};

struct Expected {
  double real(double value) const {
    return is_quantized(type) ? input.scale * (value - input.zero_point) : value;
  }

  // A real result, and the error that f32 arithmetic may give it.
  void add(double result, double error = 0) {
    if (!std::isnan(result)) result = std::clamp<double>(result, clamp.min, clamp.max);
    if (is_quantized(type)) {
      const double lowest = type == TW_S8 ? -128 : 0;
      values.push_back(
          std::clamp((std::isnan(result) ? 0 : result) / output.scale + output.zero_point, lowest,
                     lowest + 255));
      tolerances.push_back(0.5 + 0x1p-10);
    } else {
      values.push_back(type == TW_F16 && std::abs(result) >= 65520 ? result * INFINITY : result);
      tolerances.push_back(error + (type == TW_F16 && error != 0
                                        ? std::max(std::abs(result) * 0x1p-11, 0x1p-25)
                                        : 0));
    }
  }

  testing::AssertionResult matches(const Values& actual) const {
    return near(actual, values, tolerances);
  }

  tw_type type;
  tw_quantization input = TW_QUANTIZATION_INIT, output = TW_QUANTIZATION_INIT;
  tw_clamp clamp = TW_CLAMP_INIT;
  Values values = {}, tolerances = {};
};

}  // namespace tw::test
