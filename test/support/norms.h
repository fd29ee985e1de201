// Softmax and the norms: plain definitions in f64, and the operators that should match them.
#pragma once

#include "test/support/array.h"

namespace tw::test {

// A scale and a bias, either of which may be empty.
struct ScaleAndBias {
  static ScaleAndBias random(size_t count);

  std::vector<float> scale = {}, bias = {};
};

struct SoftmaxCase {
  client::Operator create() const;
  Array exact(const Array& x) const;

  int32_t axis = -1;
  bool log = false;
};

struct LayerNormCase {
  client::Operator create() const;
  Array exact(const Array& x) const;

  size_t axis_count = 1;
  ScaleAndBias affine = {};
  float epsilon = 1e-5F;
  bool rms = false;
};

struct GroupNormCase {
  client::Operator create() const;
  Array exact(const Array& x) const;

  size_t channels = 1, groups = 1;
  ScaleAndBias affine = {};
  float epsilon = 1e-5F;
  bool channels_first = false;
};

// Values that are exact in the type. Those of f32 sometimes have a large offset, and now and then
// one is not finite.
Array norm_input(tw_type type, const Shape& shape);

// Whether each value is within f32 arithmetic and one rounding to the type.
testing::AssertionResult matches_norm(tw_type type, const Values& actual, const Values& exact);

}  // namespace tw::test
