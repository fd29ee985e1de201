// The right operand of a product, as blocks that a kernel can read.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "src/operators/conversion.h"
#include "src/operators/gemm/panels.h"
#include "src/operators/region.h"

namespace tw {

// Either panels that were packed for `kernel`, or a matrix that arrives with each run.
struct RightOperand {
  const IgemmKernel* kernel = nullptr;
  const Panels* panels = nullptr;
  Type type = Type::f32;
  size_t depth_stride = 0, column_stride = 0;  // in bytes
};

// A kernel that reads the matrix where it is, if that saves more than it costs, for m rows by k by
// n.
const IgemmKernel* in_place_kernel(const RightOperand& right, const IgemmKernel& packed, size_t m,
                                   size_t n, size_t k);

// A few rows use a matrix as it is. For more, each block is first packed if it has not been, and
// widened if it holds f16.
class RightBlocks {
 public:
  RightBlocks(const RightOperand& right, size_t m, size_t n, size_t k, size_t& scratch_bytes);

  const IgemmKernel& kernel() const { return *kernel_; }
  // Blocks of the depth must be no longer than this. If B is copied, they must be an even split.
  size_t longest_depth() const { return longest_depth_; }
  // Widens the blocks if the depth has been cut into shorter ones than that.
  void fit_depth(size_t depth);
  size_t block_columns() const { return block_columns_; }
  // The columns in a block, so that this many are cut evenly.
  size_t block_columns_within(size_t columns) const {
    return is_copied() || columns <= block_columns_
               ? block_columns_
               : GrainSplit::at_most({0, columns}, kernel_->panel_columns, block_columns_)
                     .largest();
  }
  bool is_copied() const { return !packers_.empty() || widener_; }

  // `columns` are a whole block if it is copied, and otherwise any from the start of a panel.
  PackedView view(const void* matrix, size_t group, Range depth, Range columns,
                  std::byte* scratch) const;
  // How far past that view the kernel can prefetch the next one; 0 if it cannot.
  size_t bytes_to_next(Range depth, Range columns, Corner next) const {
    return right_.panels != nullptr && !widener_
               ? right_.panels->bytes_to_next(depth, columns, next)
               : 0;
  }

 private:
  size_t columns_for(size_t depth) const;
  PackedView widen(PackedView packed, size_t depth, size_t columns, float* floats) const;

  RightOperand right_;
  const IgemmKernel* kernel_;
  Split depths_;
  size_t columns_, longest_depth_ = 0, block_columns_ = 0;
  bool unblocked_ = false;
  // For the longer and the shorter depth, of a whole block and of the last.
  std::vector<CopyPlan> packers_;
  std::optional<Widener> widener_;
  ScratchArray<std::byte> packed_;
  ScratchArray<float> widened_;
};

}  // namespace tw
