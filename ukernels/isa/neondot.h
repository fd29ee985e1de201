// NEON with dot products, for the integer products alone.
#pragma once

#include "ukernels/isa/neon.h"

namespace tw::neondot {

using namespace neon;
using neon::at_least, neon::at_most;

// Four signed bytes from one lane of a, by four signed ones of b.
template <int kLane = 0>
TW_INLINE void add_products(I32& sum, I32 a, U8 b) {
  asm volatile("sdot %0.4s, %2.16b, %1.4b[%3]" : "+w"(sum) : "w"(a), "w"(b), "i"(kLane));
}

}  // namespace tw::neondot
