// What a CPU can do, as a set. Features do not nest: a CPU may have AVX-VNNI without AVX-512.
#pragma once

#include <cstdint>

#include "ukernels/kernel.h"

namespace tw {

using Features = uint32_t;

namespace feature {

inline constexpr Features kSse41 = 1 << 0;
inline constexpr Features kAvx2 = 1 << 1;    // with FMA and F16C
inline constexpr Features kAvx512 = 1 << 2;  // F, BW, DQ and VL
inline constexpr Features kAvx512Vnni = 1 << 3;
inline constexpr Features kAvx512Vbmi = 1 << 4;
inline constexpr Features kNeon = 1 << 5;
inline constexpr Features kNeonDot = 1 << 6;
inline constexpr Features kAvxVnni = 1 << 7;
// Vector additions have units of their own, beside those that multiply and add.
inline constexpr Features kSeparateAdders = 1 << 8;
inline constexpr Features kNeonI8mm = 1 << 9;

}  // namespace feature

// Those of the CPU that this process runs on.
Features detect_features();

// The features that an ISA's kernels use.
Features features_of(Isa isa);

// As TILEWRIGHT_MAX_ISA spells it.
const char* isa_name(Isa isa);

// The ISA of that name, in any case. Fails with a list of the names.
Isa parse_isa(const char* name, const char* setting);

}  // namespace tw
