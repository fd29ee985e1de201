// Convolution as a matrix product whose rows are read in place: implicit GEMM.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "src/operators/conv/packed_weights.h"
#include "src/operators/conv/problem.h"

namespace tw {

struct Pixel {
  size_t n, y, x;
};

// Computes a tile of output pixels. Winograd uses it too, for those that it must not.
class DirectTiles {
 public:
  // Part of the sum: either whole taps, or some channels of one.
  struct Depth {
    Range taps, channels;
  };
  // What a tile does beside its products.
  struct Extras {
    const float* start = nullptr;  // sums so far
    float* partial = nullptr;      // where unfinished sums go, in place of the output
    size_t stride = 0;             // between the rows of both
    size_t prefetch_offset = 0, prefetch_step = 0;
  };

  // Reserves scratch for `most` of the sum at a time.
  DirectTiles(const ConvRequest& request, const PackedWeights& weights, Depth most,
              size_t& scratch_bytes);

  size_t max_pixels() const { return weights_.kernel.max_rows; }

  // `columns` are output channels of the group, from the start of a panel.
  void run(const GroupBuffers& buffers, std::span<const Pixel> pixels, Depth depth, Range columns,
           const Extras& extras, std::byte* scratch) const;

 private:
  bool rows_are_runs(std::span<const Pixel> pixels, Range taps) const;

  const Filter& filter_;
  const PackedWeights& weights_;
  Geometry geometry_;
  Range interior_columns_;
  bool dense_taps_;  // whether the taps along a kernel row are adjacent in memory
  std::vector<float> zeros_;
  Slot<const float*> pointers_;
};

double direct_slots(const ConvRequest& request, const PackedWeights& weights);

std::unique_ptr<Plan> plan_direct(const ConvRequest& request, const PackedWeights& weights);

}  // namespace tw
