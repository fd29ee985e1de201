// The outlier guard.
//
// Winograd's rounding errors scale with the largest input of a tile, and a NaN spoils all of it.
// So an output may come from Winograd only if its own window holds an input that is not far below
// the tile's largest. The others are computed directly. Where some input channels have tiny
// weights, the same must hold of the inputs scaled by their importance, or a channel that is large
// but hardly counts would vouch for every window.
#pragma once

#include <cstddef>
#include <cstdint>

#include "src/operators/gemm/driver.h"
#include "src/operators/winograd/blocking.h"

namespace tw {

// Where the input of a run lies, in one image or slice. Positions count steps of the dilation from
// its first tap.
struct RunInput {
  RunInput() = default;
  RunInput(const Geometry& geometry, const Tile& tile, const void* input, const TileRun& run,
           size_t image)
      : first(geometry.input.at(input, image, geometry.h.start(run.y), geometry.w.start(run.x))),
        row_stride(geometry.input.row * tile.h.dilation),
        column_stride(geometry.input.pixel * tile.w.dilation),
        rows(inside(geometry.h.start(run.y), tile.h.dilation, tile.h.reach(run.rows),
                    geometry.h.input)),
        columns(inside(geometry.w.start(run.x), tile.w.dilation, tile.w.reach(run.columns),
                       geometry.w.input)) {
    if (image >= geometry.z.input) rows = columns = {0, 0};
  }

  bool is_padding() const { return rows.empty() || columns.empty(); }

  const float* at(size_t row, size_t column) const {
    return static_cast<const float*>(advance(first, row * row_stride + column * column_stride));
  }

  const void* first;
  size_t row_stride, column_stride;
  Range rows, columns;  // the positions that are not padding
};

// The outputs of a run that Winograd must not write: a bit for each column, in each row.
struct Withheld {
  bool any;
  uint64_t rows[kMaxPoints];
};

class OutlierGuard {
 public:
  OutlierGuard(const ConvRequest& request, const WinogradWeights& weights,
               const WinogradBlocking& blocking, size_t& scratch_bytes);

  // Checks a run whose input passes measured `energy`, and writes `channels` of the outputs that it
  // withholds. There is an input for each slice under its windows.
  void check(const ProductDriver::Operands& operands, size_t group, const TileRun& run,
             std::span<const RunInput> inputs, float energy, Range channels, Withheld& withheld,
             std::byte* scratch) const;

 private:
  // `scales` are optional factors for the channels.
  bool probes_exceed(const TileRun& run, const RunInput& input, const float* scales,
                     float bound) const;
  void mark_quiet(const TileRun& run, std::span<const RunInput> inputs, const float* scales,
                  float bound, uint64_t* quiet) const;
  ScanArgs scan_row(const RunInput& input, size_t row, const float* scales) const;
  void compute(const ProductDriver::Operands& operands, size_t group, const TileRun& run,
               const uint64_t* outputs, bool all_zero, Range channels, std::byte* scratch) const;

  const Filter& filter_;
  Tile tile_;
  float quiet_ratio_;  // of a window's largest input to the root of the run's energy
  const std::vector<float>& importance_;
  const ScanKernel& scan_;
  Product product_;
  ProductDriver direct_;  // for the outputs that it withholds
};

}  // namespace tw
