// How a Winograd plan walks its problem, what that costs, and the choice of tile that follows.
//
// A run is a few adjacent tiles along the width, which share their vertical passes and their guard.
// Output bits depend on the runs, so those follow from the shape alone. A block is the runs that
// are multiplied by the weights together, and may follow the threads too.
//
// A plane's sum has a segment for each phase of the height and, in a volume, for each slice of the
// kernel. The steps of a segment are the phases of the width, and in each the input channels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "src/operators/filter/filter.h"
#include "src/operators/winograd/tile.h"
#include "src/operators/winograd/weights.h"

namespace tw {

// Of a kernel, along the depth of a volume.
inline constexpr size_t kMaxSlices = 16;

struct TileRun {
  size_t n, y, x;        // the first output; the others are a dilation apart
  size_t rows, columns;  // outputs inside the image
  size_t tiles;
};

// Where the products get their transformed weights; products.h explains the first three.
enum class WeightSource : uint8_t { cache, staging, registers, int16 };

struct WinogradBlocking {
  // It is still to be given its source of weights.
  WinogradBlocking(const ConvRequest& request, const WinogradWeights& weights,
                   const BatchGemmKernel& kernel, const Tile& chosen);
  void take_weights_from(WeightSource chosen, const ConvRequest& request);

  // Runs form a grid of cells. Every phase of a dilation has as many runs as the longest, so a run
  // may have no outputs.
  TileRun run(size_t image, size_t row, size_t column) const;
  size_t segments() const { return tile.h.phases * slices; }
  size_t steps() const { return tile.w.phases * inputs; }
  size_t depth() const { return segments() * steps(); }
  size_t blocks() const;
  std::string name() const;  // of the algorithm

  Tile tile;
  const BatchGemmKernel* gemm;
  const TapGemmKernel* tap_gemm = nullptr;
  const PreparedKernel* int16 = nullptr;
  size_t inputs, slices, height, width;
  size_t run_tiles;  // in all but the last run of a row
  Extents cell;  // of the grid: one run for each phase of the dilation, which together cover a box
  Extents grid;
  size_t tiles;          // in the whole batch
  size_t panel_columns;  // of a staged product
  size_t block_columns;  // output channels that are multiplied at a time
  size_t weight_bytes;   // once transformed; SIZE_MAX if that is past the limit on sizes

  WeightSource source = WeightSource::staging;
  size_t cache_bytes = 0;  // the most that the cache may hold, with these weights in it
  size_t sum_block = 0;    // the most products that are summed in a row
  // A block has at most these runs, in each of these slices. If it has several slices, they share
  // the transforms of those under them.
  size_t block_runs = 1, block_slices = 1;
  double slots = 0;        // the estimated cost
  double block_slots = 0;  // what one more block would add
  double input_slots = 0;  // the part that transforms one group's input
};

// The cheapest tile that keeps to the error bound, or the one that the options name. If there is
// none, fails when one was asked for.
std::optional<WinogradBlocking> choose_blocking(const ConvRequest& request,
                                                const WinogradWeights& weights);

}  // namespace tw
