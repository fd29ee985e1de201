// Weights in Winograd's domain.
#pragma once

#include <memory>

#include "src/operators/filter/packed_weights.h"
#include "src/operators/winograd/statistics.h"
#include "src/operators/winograd/tile.h"
#include "src/runtime/shared_state.h"

namespace tw {

// An operator's only mutable state. Plans share transformed weights, and the last one frees them.
class WinogradWeights {
 public:
  WinogradWeights(const FilterShape& filter, const PackedWeights& packed)
      : filter_(filter), packed_(packed) {}

  const PackedWeights& packed() const { return packed_; }
  const WeightStatistics& statistics() const {
    return statistics_.get([&] { return WeightStatistics(filter_, packed_); });
  }

  // Rows run over planes, then phases of the height, then those of the width, then input channels.
  std::shared_ptr<const Panels> transformed(const Tile& tile) const;
  size_t bytes(const Tile& tile) const;
  bool fit(const Tile& tile, size_t most_bytes) const;

 private:
  const FilterShape& filter_;
  const PackedWeights& packed_;
  Lazy<WeightStatistics> statistics_;
  SharedCache<Panels> cache_;
};

}  // namespace tw
