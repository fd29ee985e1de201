// Quantization, and the kernels between a tensor's type and the one that arithmetic is done in.
#pragma once

#include <cstddef>
#include <vector>

#include "src/operators/types.h"
#include "tilewright.h"
#include "ukernels/convert/kernels.h"

namespace tw {

// Refuses all but f32, f16, s8 and u8.
Type arithmetic_type(tw_type type, const char* name);

void check_scale(float scale, const char* name);
void check_zero_point(int32_t zero_point, Type type, const char* name);

constexpr Clamp value_range(Type bytes) {
  return {1.0F * lowest_value(bytes), lowest_value(bytes) + 255.0F};
}

// Real bounds as values of this quantization.
Clamp quantized_bounds(Clamp clamp, const tw_quantization& quantization, Type type);

// Past these bounds every result is the zero point, or saturates.
float bounded_scale(double scale);

// Each of these takes dense lines as one, where it can.

class Widener {
 public:
  Widener(Type src, Type dst);

  void operator()(WidenArgs args) const;
  // The elements in a vector. Fewer than this are slow.
  size_t width() const { return kernel_.lanes * sizeof(float) / size_of(kernel_.dst); }

 private:
  const WidenKernel& kernel_;
};

// Dense f16 values as floats, which may be read a vector past their end.
std::vector<float> widened_f16(const void* values, size_t count);

class Narrower {
 public:
  Narrower(Type sums, Type dst);

  void operator()(NarrowArgs args) const;

 private:
  const NarrowKernel& kernel_;
};

}  // namespace tw
