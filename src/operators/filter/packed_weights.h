// A filter's weights in the panels that the matrix kernels read.
#pragma once

#include "src/operators/filter/filter.h"
#include "src/operators/gemm/panels.h"

namespace tw {

// Rows run over taps, and within a tap over input channels.
struct PackedWeights {
  PackedWeights(const FilterShape& filter, const GivenWeights& given);

  // Whether the kernel's lanes are output channels, as Winograd's are.
  bool lanes_are_outputs() const { return kernel.column_step != 1; }

  const IgemmKernel& kernel;
  Panels panels;
};

}  // namespace tw
