// The blocked layouts that matrix kernels read, as tw_packing describes them.
#pragma once

#include <vector>

#include "src/operators/layout/rearrangement.h"

namespace tw {

struct Blocking {
  size_t rows(size_t n) const { return divide_up(n, n0 * h0); }
  size_t columns(size_t k) const {
    return checked_product({round_up(k, k0), n0, h0}, "the packed rows");
  }

  size_t n0, k0 = 1, h0 = 1;
  bool transpose = false, interleave = true;
};

// Strides and offsets are in bytes.
struct Matrices {
  size_t element;
  size_t k, n, k_stride, n_stride;
  size_t row_pitch;  // of the packed form
  std::vector<Loop> batch = {};
  size_t src = 0, dst = 0;
};

Rearrangement packing(const Blocking& blocking, const Matrices& matrices);

}  // namespace tw
