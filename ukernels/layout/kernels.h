// Moving elements. Sizes and strides are in bytes. A "piece" is 16 bytes, the most that every ISA
// shuffles cheaply.
#pragma once

#include "ukernels/kernel.h"

namespace tw {

inline constexpr size_t kPiece = 16;

// Copies a run of bytes for each iteration of two loops.
struct RunsKernel : KernelInfo {
  void (*run)(const void* src, void* dst, size_t bytes, const Loop& inner, const Loop& outer);
};

// Transposes between streams, each of which has its items in a row, and items, each of which has
// its streams in a row. Interleaving reads the streams, and deinterleaving writes them.
struct InterleaveArgs {
  const void* src;
  void* dst;
  const size_t* offsets;  // of each stream
  // Items must be dense, unless the kernel fills a piece and there are enough streams for that.
  size_t streams, item_stride;
  size_t items;
  Loop outer;
  size_t ahead = 0;  // if not 0, how far along many streams interleaving prefetches
};

struct InterleaveKernel : KernelInfo {
  bool deinterleaves;
  size_t element;
  size_t
      ways;  // streams at a time. A kernel that fills a piece takes any number; others only this.
  size_t width;  // of a vector; shorter streams are slow
  void (*run)(const InterleaveArgs&);
};

inline constexpr size_t kMaxWindows = 16;

// Makes a piece of output from a few pieces of input.
struct PieceRecipe {
  size_t dst;
  size_t windows[kMaxWindows];         // spare ones may be read too
  uint8_t picks[kMaxWindows][kPiece];  // the byte to take from each window; 128 for none
};

// Writes a dense row of units, each a fixed choice of bytes. A step of units is more than half a
// piece, and applies every recipe. Its windows may read past it, so the last `exact_units` go byte
// by byte.
struct ShuffleArgs {
  const void* src;
  void* dst;
  Loop units, outer;
  size_t step_units, exact_units;
  const PieceRecipe* recipes;
  size_t recipe_count, windows;
  const size_t* unit_sources;  // for each byte of a unit
};

struct ShuffleKernel : KernelInfo {
  void (*run)(const ShuffleArgs&);
};

}  // namespace tw
