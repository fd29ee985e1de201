// Direct convolution, which is a product whose rows are windows.
#pragma once

#include "src/operators/filter/filter.h"
#include "src/operators/gemm/product.h"

namespace tw {

// The panels were packed for this kernel, and their rows run over taps and then input channels.
inline Product as_product(const ConvRequest& request, const IgemmKernel& kernel, const Panels& panels) {
  return {.geometry = request.geometry,
          .type = request.type,
          .inputs = request.filter.inputs,
          .outputs = request.filter.outputs,
          .groups = request.filter.groups,
          .right = {.kernel = &kernel, .panels = &panels, .type = kernel.weights},
          .epilogue = request.epilogue};
}

}  // namespace tw
