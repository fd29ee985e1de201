// A Winograd algorithm: a choice of 1-D algorithm for each axis.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tilewright.h"
#include "ukernels/winograd/kernels.h"

namespace tw {

// One axis, as F(outputs, taps).
//
// Kernel tap k is tap k / phases of phase k % phases, and these phases of the stride join the input
// channels. With as many phases as the stride, each is a convolution of stride 1. With one for each
// tap, the axis is summed directly, as F(1, 1). A dilated axis has phases of its own, on each of
// which the kernel is dense; positions along an axis count steps of the dilation.
struct TileAxis {
  size_t points() const { return outputs + taps - 1; }
  // A phase that lacks the last tap has no weight at the last point, infinity, and is left out.
  size_t phases_at(size_t point) const {
    return point + 1 == points() ? kernel - (taps - 1) * phases : phases;
  }
  // Zero if there are an even number, then pairs p and -p, then infinity.
  float point(size_t index) const { return store_output->points[index]; }
  size_t pairs() const { return (points() - 1) / 2; }
  size_t first_of_pair(size_t pair) const { return 1 - points() % 2 + 2 * pair; }
  // The positions under a row of this many outputs.
  size_t reach(size_t count) const { return (count - 1) * stride + kernel; }
  float amplification() const { return store_output->amplification; }
  // How many times that is, for weights with these sums of products of their taps. It is 1 for
  // independent taps, and most for smooth kernels and for those with their weight at one end.
  double sensitivity(std::span<const double> tap_products) const;

  size_t kernel, stride, dilation;
  size_t phases, taps, outputs;
  const PassKernel *load_input, *transform_input;

  const PassKernel *transform_output, *store_output;
  double measured_sensitivity = 1;
};

// The guard keeps a bit for each position that a row of tiles reads.
inline constexpr size_t kMaxReach = 64;

// Every way to do dimension 0 (height) or 1 (width) of a window.
std::vector<TileAxis> tile_axes(const tw_window& window, size_t dimension);

// How many roundings an output suffers, in effect, when `depth` products are summed in blocks.
double roundings(size_t depth, size_t block);

struct Tile {
  std::string name() const;
  size_t planes() const { return h.points() * w.points(); }
  size_t phases() const { return h.phases * w.phases; }
  // Products for each input and output channel.
  size_t products() const;
  double amplification() const;

  // The longest blocks in which `depth` products can be summed within the error bound; 0 if none.
  size_t sum_block(size_t depth) const;

  const TileAxis &h, &w;
};

}  // namespace tw
