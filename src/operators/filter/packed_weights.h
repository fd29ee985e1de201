// A filter's weights in the panels that the matrix kernels read.
#pragma once

#include "src/operators/filter/filter.h"
#include "src/operators/gemm/panels.h"

namespace tw {

// The weights of one output channel.
struct ChannelWeights {
  float operator[](size_t row) const { return first[row * stride]; }

  const float* first;
  size_t stride, count;
};

// Rows run over taps, and within a tap over input channels.
struct PackedWeights {
  PackedWeights(const FilterShape& filter, const GivenWeights& given);

  // Whether the kernel's lanes are output channels, as Winograd's are.
  bool lanes_are_outputs() const { return kernel.column_step != 1; }

  // `output` counts the channels of all groups.
  ChannelWeights channel(size_t output, const FilterShape& filter) const;

  const IgemmKernel& kernel;
  Panels panels;
};

}  // namespace tw
