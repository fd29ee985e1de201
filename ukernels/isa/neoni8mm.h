// NEON with products of small int8 matrices, for the integer products alone.
#pragma once

#include "ukernels/isa/neon.h"

namespace tw::neoni8mm {

using namespace neon;
using neon::at_least, neon::at_most;

// Eight bytes from each of two places.
TW_INLINE U8 load_two_rows(const void* first, const void* second) {
  return vcombine_u8(load_as<uint8x8_t>(first), load_as<uint8x8_t>(second));
}

// Two rows by two columns, of eight signed bytes each. The sums are in row-major order.
TW_INLINE void add_matrix_product(I32& sums, U8 rows, U8 columns) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(columns));
}

// Between two rows of four sums, and their left and right 2x2 blocks.
TW_INLINE void swap_blocks(I32& first, I32& second) {
  const I32 lower = __builtin_shufflevector(first, second, 0, 1, 4, 5);
  second = __builtin_shufflevector(first, second, 2, 3, 6, 7), first = lower;
}

}  // namespace tw::neoni8mm
