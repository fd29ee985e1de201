// What every kernel record and argument list is made of. Kernel headers hold data only: an inline
// function here would be compiled for several ISAs, and the linker might keep the wrong copy.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tw {

enum class Isa : uint8_t {
  portable,
  sse41,
  avx2,
  avxvnni,
  avx512,
  avx512vnni,
  avx512vbmi,
  neon,
  neondot,
  neoni8mm,
};

// The API's types have the values of their tw_type.
enum class Type : uint8_t { none, f32, f16, s8, u8, s32, s64, s16 };

// The bits of an IEEE binary16 value.
enum class F16 : uint16_t {};

struct KernelInfo {
  const char* name;
  Isa isa;
  size_t lanes;  // floats in a vector
};

inline constexpr size_t kMaxLanes = 16;
inline constexpr size_t kMaxVectorBytes = kMaxLanes * sizeof(float);

// Strides are in bytes.
struct Loop {
  size_t length = 1, src = 0, dst = 0;
};

struct Clamp {
  float min, max;
};

inline constexpr float kInfinity = __builtin_inff();
inline constexpr Clamp kNoClamp = {-kInfinity, kInfinity};

// What becomes of a sum before it is stored. The arrays have a value for each channel, and are read
// in whole vectors. Each kernel takes the residual in its own way.
//
//   floats:  clamp(sum * scales + bias + residual), where scales come only with a bias
//   int8:    round(clamp((sum + bias) * scales)) + zero_point
struct Epilogue {
  const float* scales = nullptr;
  const float* bias = nullptr;
  Clamp clamp = kNoClamp;
  float zero_point = 0;
};

}  // namespace tw
