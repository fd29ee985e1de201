// How a Winograd plan walks its problem, what that costs, and the choice that follows.
#pragma once

#include <cstddef>
#include <optional>

#include "src/operators/conv/problem.h"
#include "src/operators/winograd/tile.h"
#include "src/operators/winograd/weights.h"

namespace tw {

// Adjacent tiles along the width, which share their vertical passes and their guard.
struct TileRun {
  size_t n, y, x;        // the first output; the others follow on its lattices
  size_t rows, columns;  // outputs inside the image
  size_t tiles;
};

// A block of runs is transformed, then multiplied and transformed back a few output channels at a
// time, so that the products stay in cache. Runs follow from the shape alone, because output bits
// depend on them; blocks may follow the threads too.
struct Schedule {
  Schedule(const ConvRequest& request, const WinogradWeights& weights, const Tile& chosen);

  // Lattices are all given as many tiles as the longest, so a run may have no outputs.
  TileRun run(size_t index) const;
  size_t depth() const { return tile.phases() * inputs; }
  // Shares the work out between threads.
  void divide(const ConvRequest& request, size_t threads);

  Tile tile;
  size_t inputs, height, width;
  size_t sum_block;    // 0 if the tile is too inexact at this depth
  size_t tile_rows;    // on each lattice of the height
  Split row_runs;      // the tiles on a lattice of the width, into runs
  size_t runs, tiles;  // in the whole batch

  size_t panel_columns;
  size_t block_columns;  // output channels that are multiplied at a time
  Split blocks;          // of runs
  Split task_panels;     // the output panels of a block, into tasks
  double slots;          // the estimated cost
};

// The cheapest tile that keeps to the error bound and the cap on memory, or the one that
// desc.algorithm names. If there is none, fails when one was asked for.
std::optional<Schedule> choose_schedule(const ConvRequest& request, const WinogradWeights& weights);

}  // namespace tw
