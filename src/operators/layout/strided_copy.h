// A copy through nested loops, which is all that a transpose, a depth-to-space or a packing is.
//
// Each loop has a length, and a stride in the source and in the destination. Loops that continue
// one another on both sides are merged. The innermost that remain choose the kernel: a transpose or
// an interleave if the two sides are dense along different loops, a byte shuffle for short
// irregular units, or else plain runs. The kernel moves one block that fits the cache at a time.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "src/runtime/sizes.h"
#include "ukernels/layout/kernels.h"

namespace tw {

// Loops may come in any order. Offsets and strides are in bytes.
struct CopySpec {
  size_t element;
  std::vector<Loop> loops;
  size_t src = 0, dst = 0;
  bool dense_source = false;  // whether all bytes between the source's elements may be read

  CopySpec reversed() const;
};

// A kernel takes three of the loops, a block of each at a time. The rest are walked around it.
class StridedCopy {
 public:
  explicit StridedCopy(CopySpec spec);

  const char* kernel() const;
  size_t blocks() const { return blocks_; }
  void run(const void* src, void* dst, Range blocks) const;

 private:
  struct Inner {
    Loop loop;
    size_t block = 1;
  };
  struct Outer {
    Loop loop;
    std::optional<size_t> inner = std::nullopt;  // the one whose blocks it counts
  };

  struct Shuffle {
    Shuffle() = default;
    // Each byte of a unit comes from one of the sources. A step is as many units as fit in a piece.
    Shuffle(std::vector<size_t> sources, size_t unit_stride);

    std::vector<PieceRecipe> recipes;
    size_t step_units = 0, exact_units = 0, windows = 0;
    size_t reach = 0;  // how far past the start of its last unit a step may read
  };

  bool try_interleave(std::vector<Loop>& loops, size_t element, bool deinterleaves);
  bool try_shuffle(std::vector<Loop>& loops, size_t element, bool dense_source);
  void use_runs(std::vector<Loop>& loops, size_t element);
  void run_block(const void* src, void* dst, const std::array<Loop, 3>& loops,
                 size_t readable) const;

  size_t src_, dst_;
  size_t readable_end_ = 0;     // of a dense source
  std::array<Inner, 3> inner_;  // bytes, streams or a unit; then runs, items or units; then repeats
  std::vector<Outer> outer_;    // innermost first
  size_t blocks_ = 1;

  const RunsKernel* runs_ = nullptr;
  const InterleaveKernel* interleave_ = nullptr;
  const ShuffleKernel* shuffle_ = nullptr;
  std::vector<size_t> offsets_;  // of the streams, or of a unit's bytes
  size_t stream_group_ = 1;      // the streams in each iteration of their loop
  size_t ahead_ = 0;
  Shuffle steps_;
};

}  // namespace tw
