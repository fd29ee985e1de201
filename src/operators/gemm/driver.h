// The one loop nest of every product of floats.
//
// A kernel multiplies a tile, which is a few rows of A, by a block of B. From the outside in, the
// loops run over strips of tiles, spans of B's columns, blocks of the depth, the blocks of a span,
// and the tiles of the strip. So a block of B stays in L2 while the whole strip passes over it, and
// meanwhile the tiles prefetch the next block. Sums wait in scratch memory between blocks of the
// depth, and on their way to an f16 output.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "src/operators/gemm/left_operand.h"

namespace tw {

class ProductDriver {
 public:
  // The first element of each, in the first group. The residual may be null.
  struct Operands {
    const void *input, *right;
    void* output;
    const void* residual;
  };

  // `rows` are the most pixels that a call will be given. The product must outlive the driver.
  ProductDriver(const Product& product, const tw_layout& input, size_t rows, size_t& scratch_bytes);

  const IgemmKernel& kernel() const { return right_.kernel(); }
  size_t strip_rows() const { return left_.strip_rows(); }
  // A region's channels must start at a multiple of this.
  size_t channel_grain() const;

  void compute(const Operands& at, const Region& region, std::byte* scratch) const;

  // The same for one tile of pixels from anywhere. `columns` are channels of the group. If the
  // windows are known to be `all_zero`, there is nothing to multiply.
  void compute(const Operands& at, size_t group, std::span<const Pixel> pixels, Range columns,
               bool all_zero, std::byte* scratch) const;

 private:
  // A block of B, for one group or several.
  struct Block {
    size_t group, groups;
    Range columns;
    const DepthBlock& depth;
    bool first, last;        // along the depth
    size_t sums_column = 0;  // in a row of the sums that wait
    Corner next = {};        // the block to prefetch
  };
  struct Strip {
    const PixelWalk& walk;
    Split all_tiles;
    Range tiles;
  };

  void multiply_columns(const Operands& at, const Strip& strip, size_t group, size_t groups,
                        Range columns, std::byte* scratch) const;
  void multiply(const Operands& at, const Strip& strip, const Block& block,
                std::byte* scratch) const;
  // The arguments that a block's tiles share.
  IgemmArgs arguments(const Operands& at, const Block& block, std::byte* scratch) const;
  void multiply_tile(const Operands& at, const Block& block, std::span<const Pixel> pixels,
                     size_t first_row, float* sums, IgemmArgs& args, std::byte* scratch) const;
  const float* input_to_prefetch(const Operands& at, Pixel pixel) const;
  void narrow(const Operands& at, const Block& block, Pixel first, size_t pixels,
              const float* sums) const;
  // Where the sums of this row of a strip wait.
  float* sums_of(size_t row, std::byte* scratch) const {
    return sums_.in(scratch) + (deep_ ? row * sums_row_ : 0);
  }

  const Product& p_;
  RightBlocks right_;
  LeftOperand left_;
  std::optional<Narrower> narrower_;
  bool deep_;  // whether the depth has several blocks
  bool prefetches_input_;
  size_t group_batch_ = 1;          // groups that a tile takes at a time
  size_t most_repeats_ = SIZE_MAX;  // of a tile, in one call of the kernel
  size_t span_blocks_ = 1;          // of columns, whose sums wait together
  size_t sums_row_;                 // in floats
  ScratchArray<float> sums_;
  // For a prepared product: its columns' scales times the epilogue's, and a bias even if that is
  // zero.
  ChannelEpilogue prepared_epilogue_;
};

}  // namespace tw
