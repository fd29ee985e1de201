// AVX-512 with VNNI, for the integer products alone.
#pragma once

#include "ukernels/isa/avx512.h"

namespace tw::avx512vnni {

using namespace avx512;

TW_INLINE void add_products(I32& sum, I32 a, I16 b) {
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

// Four unsigned bytes of a, by four signed ones of b.
TW_INLINE void add_products(I32& sum, I32 a, U8 b) {
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

}  // namespace tw::avx512vnni
