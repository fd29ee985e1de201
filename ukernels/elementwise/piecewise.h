// Functions that are a comparison or two around a little arithmetic.
#pragma once

namespace tw::TW_ISA {

// NaN in x passes. If the bounds cross, the upper one wins, as in ONNX.
TW_INLINE F32 clamp(F32 x, F32 low, F32 high) { return at_most(at_least(x, low), high); }

// NaN in either operand passes.
TW_INLINE F32 minimum(F32 x, F32 y) { return poison(at_most(x, y), x, y); }
TW_INLINE F32 maximum(F32 x, F32 y) { return poison(at_least(x, y), x, y); }

TW_INLINE F32 leaky_relu(F32 x, F32 slope) { return x < 0 ? x * slope : x; }

// A slope that is NaN passes too, whatever the sign of x.
TW_INLINE F32 prelu(F32 x, F32 slope) {
  return slope == slope ? leaky_relu(x, slope) : slope;  // NOLINT(misc-redundant-expression)
}

TW_INLINE F32 hard_sigmoid(F32 x, F32 slope, F32 intercept) {
  return clamp(fma(x, slope, intercept), F32{}, splat(1));
}
TW_INLINE F32 hard_swish(F32 x) { return x * hard_sigmoid(x, splat(1.0F / 6), splat(0.5F)); }

// Multiplying by the scale's reciprocal would round some values the other way.
TW_INLINE F32 quantize(F32 x, F32 scale, F32 zero_point) {
  const F32 steps = round_to_even(x / scale);
  return steps == steps ? steps + zero_point : zero_point;  // NOLINT(misc-redundant-expression)
}

}  // namespace tw::TW_ISA
