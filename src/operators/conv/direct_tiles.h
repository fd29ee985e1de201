// Output pixels as the rows of a matrix product, read in place through lists of pointers.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "src/operators/conv/packed_weights.h"
#include "src/operators/conv/problem.h"

namespace tw {

// Computes a tile of output pixels. Winograd uses it too, for those that it must not.
class DirectTiles {
 public:
  // Part of the sum: either whole taps, or some channels of one.
  struct Depth {
    size_t size() const { return taps.size() * channels.size(); }
    size_t first_row(const Filter& filter) const {
      return taps.begin * filter.inputs + channels.begin;
    }

    Range taps, channels;
  };
  // What a tile does beside its products.
  struct Extras {
    const float* start = nullptr;  // sums so far
    float* partial = nullptr;      // where unfinished sums go, in place of the output
    size_t stride = 0;             // between the rows of both
    Prefetch prefetch = {};
    // The tile is repeated either along its row, if that is clear of the padding, or over groups.
    size_t tiles = 1, groups = 1;
  };

  DirectTiles(const ConvRequest& request, const PackedWeights& weights, size_t& scratch_bytes);

  // The parts of the sum, none longer than the first.
  const std::vector<Depth>& depths() const { return depths_; }

  // How many tiles of `pixels`, side by side from this one, have no tap in the padding.
  size_t clear_tiles(Pixel first, size_t pixels) const;
  size_t max_pixels() const { return weights_.kernel.max_rows; }

  // `columns` are output channels of the group, from the start of a panel.
  void run(const GroupBuffers& buffers, std::span<const Pixel> pixels, Depth depth, Range columns,
           const Extras& extras, std::byte* scratch) const;

  // All parts in turn.
  void run_whole(const GroupBuffers& buffers, std::span<const Pixel> pixels, Range columns,
                 std::byte* scratch) const;

 private:
  bool rows_are_runs(std::span<const Pixel> pixels, Range taps) const;
  size_t list_runs(const float* input, std::span<const Pixel> pixels, Range taps, size_t run_taps,
                   const float** pointers) const;

  const Filter& filter_;
  const PackedWeights& weights_;
  Geometry geometry_;
  Clamp clamp_;
  Range interior_rows_, interior_columns_;
  bool dense_taps_;  // whether the taps along a kernel row are adjacent in memory
  std::vector<float> zeros_;
  std::vector<Depth> depths_;
  Slot<const float*> pointers_;
  Slot<float> sums_;
};

}  // namespace tw
