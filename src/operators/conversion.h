// Element types as kernels know them, their quantization, and the kernels between them.
#pragma once

#include <cstddef>

#include "tilewright.h"
#include "ukernels/convert/kernels.h"

namespace tw {

constexpr bool is_code(Type type) { return type == Type::s8 || type == Type::u8; }
constexpr int lowest_code(Type type) { return type == Type::s8 ? -128 : 0; }
constexpr size_t size_of(Type type) {
  return is_code(type) ? 1 : type == Type::f16 || type == Type::s16 ? 2 : 4;
}

// Refuses all but f32, f16, s8 and u8.
Type arithmetic_type(tw_type type, const char* name);
constexpr tw_type api_type(Type type) { return TW_F32 + static_cast<tw_type>(type); }

void check_scale(float scale, const char* name);
void check_zero_point(int32_t zero_point, Type type, const char* name);

// Real bounds as codes of this quantization.
Clamp code_bounds(Clamp clamp, const tw_quantization& quantization, Type type);

// Past these bounds every result is the zero point, or saturates.
float bounded_scale(double scale);

class Widener {
 public:
  Widener(Type src, Type dst);

  // Takes dense lines as one.
  void operator()(WidenArgs args) const;
  // The elements in a vector. Fewer than this are slow.
  size_t width() const { return kernel_.lanes * sizeof(float) / size_of(kernel_.dst); }

 private:
  const WidenKernel& kernel_;
};

// The last step of an operator whose tensors are not f32.
struct Narrowing {
  // Supplies the rest of the arguments, for sums that start at this channel.
  void run(const NarrowKernel& kernel, size_t channel, NarrowArgs args) const;
  const NarrowKernel& kernel_from(Type sums) const;

  Type type;
  Clamp clamp;                    // codes' bounds are less the zero point
  const float* scales = nullptr;  // for each channel, and readable a vector past the end
  int zero_point = 0;
};

}  // namespace tw
