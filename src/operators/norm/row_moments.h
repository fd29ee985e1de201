// The first piece of a group norm: the moments of each channel in each row of an image.
#pragma once

#include "src/operators/operator.h"

namespace tw {

// How the rows of a tensor are cut. A row is one segment, unless it is very long or the only one.
struct RowSegments {
  static RowSegments of(const tw_layout& input);

  size_t in_row() const { return divide_up(columns, length); }
  Range operator[](size_t segment) const {
    const size_t begin = segment % in_row() * length;
    return {begin, std::min(begin + length, columns)};
  }

  size_t rows;     // for each index of the first axis
  size_t columns;  // in a row
  size_t length;   // of each segment but a row's last
};

// Takes floats [N, ..., columns, channels] that are not empty, in which either of the last two axes
// is dense. Gives dense f32 [N, segments, kMomentCount, channels], as ukernels/norm/kernels.h
// describes them.
//
// Its plan's regions are boxes of the input, whose grain is a segment.
class RowMoments final : public Operator {
 public:
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override;
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override;
};

}  // namespace tw
