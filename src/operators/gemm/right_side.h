// The right side of a product, as blocks that a kernel can read.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "src/operators/conversion.h"
#include "src/operators/gemm/panels.h"

namespace tw {

// Either panels that were packed for `kernel`, or a matrix that arrives with each run.
struct Right {
  const IgemmKernel* kernel = nullptr;
  const Panels* panels = nullptr;
  Type type = Type::f32;
  size_t depth_stride = 0, column_stride = 0;  // in bytes
};

// A few rows use a matrix as it is. For more, each block is first packed if it has not been, and
// widened if it holds halves.
class RightBlocks {
 public:
  RightBlocks(const Right& right, size_t m, size_t n, size_t k, size_t& scratch_bytes);

  const IgemmKernel& kernel() const { return *kernel_; }
  const Split& depths() const { return depths_; }
  size_t block_columns() const { return block_columns_; }
  bool is_copied() const { return !movers_.empty() || widener_; }

  const void* first(const tw_buffers& buffers) const {
    return right_.panels != nullptr ? right_.panels->panel(0, 0) : buffers.right;
  }
  // `columns` are a whole block if it is copied, and otherwise any from the start of a panel.
  PackedView view(const void* matrix, Range depth, Range columns, std::byte* scratch) const;
  // How far past that view the kernel can prefetch the next one; 0 if it cannot.
  size_t bytes_to_next(Range depth, Range columns) const {
    return right_.panels != nullptr && !widener_ ? right_.panels->bytes_to_next(depth, columns) : 0;
  }

 private:
  PackedView widen(PackedView halves, size_t depth, size_t columns, float* floats) const;

  Right right_;
  const IgemmKernel* kernel_;
  Split depths_;
  size_t block_columns_ = 0;
  std::vector<Mover>
      movers_;  // for the longer and the shorter depth, of a whole block and the last
  std::optional<Widener> widener_;
  Slot<std::byte> packed_;
  Slot<float> widened_;
};

}  // namespace tw
