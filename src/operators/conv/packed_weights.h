// A filter's weights in the panels that the matrix kernels read.
#pragma once

#include <cstddef>

#include "src/operators/conv/problem.h"
#include "src/runtime/memory.h"
#include "ukernels/gemm/kernels.h"

namespace tw {

// One matrix of `rows` by `columns` for each group, in the layout of ukernels/gemm/kernels.h.
class Panels {
 public:
  Panels(const IgemmKernel& kernel, size_t groups, size_t rows, size_t columns);

  static size_t bytes(const IgemmKernel& kernel, size_t groups, size_t rows, size_t columns);

  // `column` starts a panel.
  float* panel(size_t group, size_t column) const {
    return storage_.as<float>() + (group * padded_columns_ + column) * rows_;
  }
  size_t group_floats() const { return padded_columns_ * rows_; }
  size_t width(size_t column) const { return std::min(panel_columns_, padded_columns_ - column); }
  PackedView view(size_t group, size_t column, size_t first_row) const {
    return {panel(group, column), rows_, first_row};
  }

 private:
  size_t rows_, panel_columns_, padded_columns_;
  Storage storage_;
};

// Rows run over taps, and within a tap over input channels.
struct PackedWeights {
  PackedWeights(const Filter& filter, const GivenWeights& given);

  // Whether the kernel's lanes are output channels, as Winograd's are.
  bool lanes_are_outputs() const { return kernel.column_step != 1; }

  const IgemmKernel& kernel;
  Panels panels;
};

}  // namespace tw
