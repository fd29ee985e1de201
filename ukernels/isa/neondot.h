// NEON with dot products, for the integer products alone.
#pragma once

#include "ukernels/isa/neon.h"

namespace tw::neondot {

using namespace neon;

// Four signed bytes from one lane of a, by four signed ones of b.
template <int kLane = 0>
TW_INLINE void add_products(I32& sum, I32 a, U8 b) {
  sum = vdotq_laneq_s32(sum, int8x16_t(b), int8x16_t(a), kLane);
}

}  // namespace tw::neondot
