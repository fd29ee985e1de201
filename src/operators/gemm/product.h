// The one driver of matrix multiply, fully connected and 1x1 convolution, on floats.
#pragma once

#include <memory>
#include <vector>

#include "src/operators/gemm/right_side.h"
#include "src/operators/operator.h"

namespace tw {

// out = clamp(A * B + bias + residual), for each iteration of the batch. Strides are in bytes.
struct Product {
  struct Strides {
    size_t a = 0, b = 0, out = 0, residual = 0;
  };
  struct Batch {
    size_t length;
    Strides strides;
  };

  // Adds a loop outside the others. Where all its matrices share a B, it may only lengthen `m`.
  void repeat(const Batch& loop);

  Type type;  // of A, the output and the residual
  size_t m, n, k;
  Strides rows;       // that of B is unused
  size_t a_depth;     // the stride along k
  const float* bias;  // optional; readable a vector past the end
  Clamp clamp;
  std::vector<Batch> batch = {};
};

std::unique_ptr<Plan> plan_product(const Tensors& tensors, const tw_plan_desc& desc,
                                   const Product& product, const Right& right);

}  // namespace tw
