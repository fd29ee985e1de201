// How a Winograd plan walks its problem, what that costs, and the choice of tile that follows.
//
// A run is a few adjacent tiles along the width, which share their vertical passes and their guard.
// Output bits depend on the runs, so those follow from the shape alone. A block is the runs that
// are multiplied by the weights together, and may follow the threads too.
#pragma once

#include <cstddef>
#include <optional>

#include "src/operators/filter/filter.h"
#include "src/operators/winograd/tile.h"
#include "src/operators/winograd/weights.h"

namespace tw {

struct TileRun {
  size_t n, y, x;        // the first output; the others are a dilation apart
  size_t rows, columns;  // outputs inside the image
  size_t tiles;
};

struct WinogradBlocking {
  WinogradBlocking(const ConvRequest& request, const WinogradWeights& weights, const Tile& chosen);

  // Runs form a grid of cells. Every phase of a dilation has as many runs as the longest, so a run
  // may have no outputs.
  TileRun run(size_t image, size_t row, size_t column) const;
  size_t depth() const { return tile.phases() * inputs; }

  Tile tile;
  size_t inputs, height, width;
  size_t sum_block;  // 0 if the tile is too inexact at this depth
  size_t run_tiles;  // in all but the last run of a row
  Extents cell;  // of the grid: one run for each phase of the dilation, which together cover a box
  Extents grid;
  size_t tiles;  // in the whole batch

  size_t panel_columns;
  size_t block_runs;       // at most
  size_t block_columns;    // output channels that are multiplied at a time
  double slots = 0;        // the estimated cost
  double input_slots = 0;  // the part of it that transforms one group's input
};

// The cheapest tile that keeps to the error bound and the cap on memory, or the one that the
// options name. If there is none, fails when one was asked for.
std::optional<WinogradBlocking> choose_blocking(const ConvRequest& request,
                                                const WinogradWeights& weights);

}  // namespace tw
