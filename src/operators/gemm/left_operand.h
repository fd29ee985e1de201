// The rows of a product's left operand, as the lists of pointers that a kernel reads.
//
// Floats whose channels are adjacent are read where they are: a row is a pointer for each tap, and
// a tap in the padding points to zeros. That makes a convolution a matrix product without a copy.
// Any other operand is first copied to f32 rows, a strip at a time. So is that of a prepared
// product, in its kernel's form.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "src/operators/gemm/gather.h"
#include "src/operators/gemm/product.h"

namespace tw {

// Part of the sum: either whole taps, or some channels of one.
struct DepthBlock {
  size_t size() const { return taps.size() * channels.size(); }

  Range taps, channels;
  Range rows;  // of B
};

class LeftOperand {
 public:
  // `longest` limits a block of the depth, and `strip_rows` is the most that a strip would like.
  LeftOperand(const Product& product, const tw_layout& layout, size_t longest, size_t strip_rows,
              size_t tile_rows, size_t& scratch_bytes);

  // None is longer than the first.
  const std::vector<DepthBlock>& blocks() const { return blocks_; }
  size_t strip_rows() const { return strip_rows_; }
  bool is_copied() const { return row_bytes_ != 0; }
  // From a row to the next in the same row of pixels.
  size_t row_stride() const {
    return is_copied() ? row_bytes_ : geometry_.w.stride * geometry_.input.pixel;
  }

  // Copies these pixels to the strip, from its row `first_row` on, unless they are read in place.
  void copy(const void* input, size_t group, const PixelWalk& walk, Pixel first, size_t pixels,
            size_t first_row, std::byte* scratch) const;

  // The block without the taps at its ends that are in the padding for all these pixels.
  DepthBlock without_padding(const DepthBlock& block, std::span<const Pixel> pixels) const;

  // How many of these pixels, from the first, have their taps in runs of the same length.
  size_t count_alike(std::span<const Pixel> pixels) const;

  // Sets the arguments a, taps and depth for a tile that starts at this row of the strip.
  void point_at(const void* input, size_t group, std::span<const Pixel> pixels, size_t first_row,
                const DepthBlock& block, IgemmArgs& args, std::byte* scratch) const;

 private:
  void fit_strip(size_t tile_rows, size_t cached_row_bytes);
  void reserve_prepared(const Product& product, const tw_layout& layout, size_t longest,
                        size_t& scratch_bytes);
  void prepare(const void* input, const PixelWalk& walk, Pixel first, size_t pixels,
               std::byte* scratch) const;
  // Its slice, row and column in the kernel.
  Pixel tap_at(size_t tap) const;
  size_t list_runs(const float* input, std::span<const Pixel> pixels, Range taps, size_t run_taps,
                   const float** pointers) const;

  const Geometry& geometry_;
  size_t inputs_;
  std::vector<DepthBlock> blocks_;
  size_t strip_rows_;
  ScratchArray<const float*> pointers_;

  // For rows that are read in place.
  bool dense_taps_ = false;  // whether the taps along a kernel row are adjacent in memory
  std::vector<float> zeros_;

  // For rows that are copied.
  size_t row_bytes_ = 0;
  std::optional<WindowGatherer> gatherer_;
  std::optional<CopyPlan> transposer_;
  std::optional<Widener> widener_;  // after the transposer
  ScratchArray<std::byte> rows_, transposed_;

  // For rows that are prepared, which the gatherer may first copy a tile at a time.
  const PreparedPanels* prepared_;
  ScratchArray<std::byte> gathered_;
};

}  // namespace tw
