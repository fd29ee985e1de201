// Weights in Winograd's domain, and what decides whether they may go there.
#pragma once

#include <memory>
#include <mutex>

#include "src/operators/conv/packed_weights.h"
#include "src/operators/winograd/tile.h"
#include "src/runtime/shared_cache.h"

namespace tw {

struct WeightStatistics {
  // Whether all are finite, and of a size that the transforms neither overflow nor underflow.
  bool tame;
  // Ratios to the sum of an output channel's |weights|, each the largest over the channels. The
  // first is of their root sum of squares: 1 for a single weight, and less the more of them matter.
  // The second is of how far their sums over input channels pass that, as when all have one sign.
  float concentration, coherence;
};

// An operator's only mutable state. Plans share transformed weights, and the last one frees them.
class WinogradWeights {
 public:
  WinogradWeights(const Filter& filter, const PackedWeights& packed)
      : filter_(filter), packed_(packed) {}

  const PackedWeights& packed() const { return packed_; }
  WeightStatistics statistics() const;

  // Rows run over planes, then phases of the height, then those of the width, then input channels.
  std::shared_ptr<const Panels> transformed(const Tile& tile) const;
  size_t bytes(const Tile& tile) const;
  bool fit(const Tile& tile, size_t most_bytes) const;

 private:
  const Filter& filter_;
  const PackedWeights& packed_;
  mutable std::mutex mutex_;
  mutable std::optional<WeightStatistics> statistics_;
  SharedCache<Panels> cache_;
};

}  // namespace tw
