// Direct convolution, which is a product whose rows are windows.
#pragma once

#include "src/operators/filter/packed_weights.h"
#include "src/operators/gemm/product.h"

namespace tw {

// Its right operand is still to be given.
inline Product as_product(const ConvRequest& request) {
  return {.geometry = request.geometry,
          .type = request.type,
          .inputs = request.filter.inputs,
          .outputs = request.filter.outputs,
          .groups = request.filter.groups,
          .right = {},
          .epilogue = request.epilogue};
}

inline Product as_product(const ConvRequest& request, const PackedWeights& weights) {
  Product product = as_product(request);
  product.right = {.kernel = &weights.kernel, .panels = &weights.panels};
  return product;
}

}  // namespace tw
