#include "src/operators/conversion.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/dispatch/machine.h"
#include "src/runtime/error.h"

namespace tw {

Type arithmetic_type(tw_type type, const char* name) {
  if (type < TW_F32 || type > TW_U8)
    invalid("%s is %s: it must be f32, f16, s8 or u8", name, type_name(type));
  return type_of(type);
}

void check_scale(float scale, const char* name) {
  if (!(scale > 0 && std::isfinite(scale)))
    invalid("the %s scale is %g: it must be positive and finite", name, scale);
}

void check_zero_point(int32_t zero_point, Type type, const char* name) {
  const int lowest = lowest_value(type);
  if (zero_point < lowest || zero_point > lowest + 255) {
    invalid("the %s zero point is %d: it must be %d to %d", name, zero_point, lowest, lowest + 255);
  }
}

Clamp quantized_bounds(Clamp clamp, const tw_quantization& quantization, Type type) {
  const auto quantized = [&](double real) {
    const double nearest = std::round(real / quantization.scale) + quantization.zero_point;
    return static_cast<float>(
        std::clamp<double>(nearest, lowest_value(type), lowest_value(type) + 255));
  };
  return {quantized(clamp.min), quantized(clamp.max)};
}

float bounded_scale(double scale) { return static_cast<float>(std::clamp(scale, 1e-30, 1e10)); }

// One kernel serves all bytes, since their differences wrap.
Widener::Widener(Type src, Type dst)
    : kernel_(*find_kernel<WidenKernel>([&](const WidenKernel& k) {
        return is_quantized(dst) ? is_quantized(k.dst) : k.src == src && k.dst == dst;
      })) {}

void Widener::operator()(WidenArgs args) const {
  if (args.inner.src == args.count * size_of(kernel_.src) &&
      args.inner.dst == args.count * size_of(kernel_.dst))
    args.count *= std::exchange(args.inner.length, 1);
  if (args.count != 0) kernel_.run(args);
}

Narrower::Narrower(Type sums, Type dst)
    : kernel_(*find_kernel<NarrowKernel>([&](const NarrowKernel& k) {
        return k.src == sums && k.quantizes == is_quantized(dst);
      })) {}

void Narrower::operator()(NarrowArgs args) const {
  if (args.epilogue.scales == nullptr && args.epilogue.bias == nullptr &&
      args.inner.src == args.count * sizeof(float) &&
      args.inner.dst == args.count * (kernel_.quantizes ? 1 : sizeof(F16)) &&
      (args.residual == nullptr || args.residual_inner == args.inner.dst))
    args.count *= std::exchange(args.inner.length, 1);
  kernel_.run(args);
}

std::vector<float> widened_f16(const void* values, size_t count) {
  std::vector<float> floats(count + kMaxLanes);
  Widener(Type::f16, Type::f32)({.src = values, .dst = floats.data(), .count = count});
  return floats;
}

}  // namespace tw
