// Normalises a reduction's axes into the shape that its kernels take.
#pragma once

#include <cstddef>
#include <vector>

#include "src/runtime/sizes.h"
#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

struct Offsets {
  size_t src = 0, dst = 0;
};

// Where iteration `index` of nested loops is, the first loop being the innermost.
inline Offsets locate(const std::vector<Loop>& loops, size_t index) {
  Offsets at;
  for (auto loop = loops.begin(); index != 0; index /= loop->length, ++loop) {
    at.src += index % loop->length * loop->src;
    at.dst += index % loop->length * loop->dst;
  }
  return at;
}

// The floats that the first pass over a tile may write, and the most outputs that a tile has.
inline constexpr size_t kTileFloats = 4096;

// The input is [outer...][lines][rows][columns][run], in any order but for the last two, which are
// dense. Rows and runs are reduced; either columns or the run has length 1. A tile is some lines
// and columns of the output. It takes one step for each block of rows, or of a long run, and each
// iteration of the other reduced loops. A reduced loop has no output stride.
struct Tiling {
  // A pass takes `taps` rows at a time, or a run of at most `longest_run`, and writes at most
  // `capacity` values.
  Tiling(const tw_layout& input, const tw_layout& kept, size_t taps, size_t longest_run,
         size_t capacity);

  Loop lines, rows, columns, run;
  std::vector<Loop> other_kept, other_reduced;
  size_t tile_lines, tile_columns;
  size_t line_tiles, column_tiles, tiles;
  Split blocks;
  size_t steps;
  size_t count = 1;  // values in each result
};

}  // namespace tw
