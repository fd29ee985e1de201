// The right side of a product, in the panels that ukernels/gemm/kernels.h describes.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "src/operators/layout/rearrangement.h"
#include "src/runtime/memory.h"
#include "ukernels/gemm/kernels.h"
#include "ukernels/integer/kernels.h"

namespace tw {

// Each addition may lose 2^-24 of the sum, so the error bound of 1e-4 allows 1,677 in a row.
// Products are summed in blocks of at most this many, which leaves room for adding up the blocks.
inline constexpr size_t kLongestSum = 1280;

// How many bytes ahead a kernel prefetches weights that it reads just once.
inline constexpr size_t kStreamingDistance = 4096;

// The floats of weights that should be in use at a time, to stay in L2.
size_t block_floats();

// The slots that a kernel spends on one row of a product whose depth is `taps` runs.
double row_slots(const IgemmKernel& kernel, size_t taps, size_t depth, size_t columns);

// The kernel that spends the fewest slots on such a row. The slots of one whose lanes run along the
// depth count `dot_penalty` times.
const IgemmKernel& choose_kernel(Type weights, size_t taps, size_t depth, size_t columns,
                                 double dot_penalty = 1);

// The weights of one output channel, which are a column of a panel.
struct ChannelWeights {
  float operator[](size_t row) const { return first[row * stride]; }

  const float* first;
  size_t stride, count;
};

class Panels;

// Where the elements of a matrix of `rows` by `columns` go.
struct Corner {
  size_t row, column;
};

class PanelLayout {
 public:
  PanelLayout(const IgemmKernel& kernel, size_t rows, size_t columns);
  PanelLayout(const IntegerGemmKernel& kernel, size_t rows, size_t columns);

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  size_t panel_columns() const { return panel_columns_; }
  size_t elements() const { return padded_columns_ * rows_; }
  size_t bytes(size_t matrices = 1) const;
  // Unlike `bytes`, it does not fail past kMaxBytes, so that a smaller layout can be tried.
  bool fits(size_t matrices, size_t most_bytes) const;
  // `column` starts a panel.
  size_t width(size_t column) const { return std::min(panel_columns_, padded_columns_ - column); }
  size_t offset(size_t column) const { return column * rows_ * element_; }
  // The columns of the whole panels, and those of the narrower one. Either may be empty.
  std::array<Range, 2> parts() const;

  // From a block to the next: further down its panels, or at the top of later ones. 0 if none.
  size_t bytes_to_next(Range rows, Range columns, Corner next) const;

  // From matrices with these strides in bytes.
  Rearrangement packing(size_t row_stride, size_t column_stride,
                        const std::vector<Loop>& batch = {}) const;
  // Packs them, and shares the result with any equal one. The batch's matrices become its groups.
  std::shared_ptr<const Panels> pack(const void* matrices, size_t row_stride, size_t column_stride,
                                     const std::vector<Loop>& batch = {}) const;

 protected:
  size_t element_, panel_columns_, step_rows_;
  size_t given_rows_, rows_, columns_, padded_columns_;
};

// One matrix for each group.
class Panels : public PanelLayout {
 public:
  Panels(const PanelLayout& layout, size_t groups)
      : PanelLayout(layout),
        groups_(groups),
        group_bytes_(bytes()),
        storage_(bytes(groups), "the packed weights") {}

  template <class T = void>
  T* panel(size_t group, size_t column) const {
    return advance(storage_.as<T>(), group * group_bytes_ + offset(column));
  }
  PackedView view(size_t group, size_t column, size_t first_row) const {
    return {panel(group, column), rows(), first_row};
  }

  size_t groups() const { return groups_; }
  // Of floats. `output` counts the columns of all groups.
  ChannelWeights channel(size_t output) const {
    const size_t column = output % columns_, first = round_down(column, panel_columns_);
    return {.first = panel<float>(output / columns_, first) + column - first,
            .stride = width(first),
            .count = rows_};
  }

  // The layout, and a sample of the contents.
  std::string fingerprint() const;
  // For panels with the same fingerprint.
  bool operator==(const Panels& other) const;

 private:
  size_t groups_, group_bytes_;
  Storage storage_;
};

}  // namespace tw
