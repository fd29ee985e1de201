// The one table of element types.
#pragma once

#include <cstddef>

#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

struct TypeTraits {
  const char* name;
  size_t bytes;
  bool quantized;
  int lowest;  // of a quantized type's values
};

// In the order of Type.
inline constexpr TypeTraits kTypeTraits[] = {
    {"none", 0, false, 0}, {"f32", 4, false, 0}, {"f16", 2, false, 0}, {"s8", 1, true, -128},
    {"u8", 1, true, 0},    {"s32", 4, false, 0}, {"s64", 8, false, 0}, {"s16", 2, false, 0}};

constexpr const TypeTraits& traits(Type type) { return kTypeTraits[static_cast<size_t>(type)]; }
constexpr size_t size_of(Type type) { return traits(type).bytes; }
constexpr bool is_quantized(Type type) { return traits(type).quantized; }
constexpr bool is_float(Type type) { return type == Type::f32 || type == Type::f16; }
constexpr int lowest_value(Type type) { return traits(type).lowest; }

constexpr tw_type api_type(Type type) { return static_cast<tw_type>(type); }
// A caller's value may be anything.
constexpr Type type_of(tw_type type) {
  return type >= TW_F32 && type <= TW_S64 ? static_cast<Type>(type) : Type::none;
}
constexpr size_t element_bytes(tw_type type) { return size_of(type_of(type)); }
constexpr const char* type_name(tw_type type) {
  return type == api_type(type_of(type)) ? traits(type_of(type)).name : "unknown";
}

}  // namespace tw
