// AVX2 with VNNI, for the integer products alone.
#pragma once

#include "ukernels/isa/avx2.h"

namespace tw::avxvnni {

using namespace avx2;

// The assembler would otherwise choose AVX-512's encoding of the same instructions.
TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
}

// Four unsigned bytes of a, by four signed ones of b.
TW_INLINE void add_products(I32& sum, I32 a, U8 b) {
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
}

}  // namespace tw::avxvnni
