// What a filter keeps for Winograd's algorithm, beside its packed weights.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "src/operators/filter/packed_weights.h"
#include "src/operators/gemm/prepared.h"
#include "src/operators/winograd/statistics.h"
#include "src/operators/winograd/tile.h"
#include "src/runtime/shared_state.h"

namespace tw {

class WinogradWeights {
 public:
  WinogradWeights(const FilterShape& filter, const PackedWeights& packed)
      : filter_(filter), packed_(packed) {}

  const FilterShape& filter() const { return filter_; }
  const PackedWeights& packed() const { return packed_; }
  const WeightStatistics& statistics() const {
    return statistics_.get([&] { return WeightStatistics(filter_, packed_); });
  }
  // Every way to do the height, and the width, with its sensitivity to these weights.
  const std::array<std::vector<TileAxis>, 2>& axes() const;

  // The weights in a tile's domain, which `fill` writes unless another plan has them already. Null
  // if the process's cache would then hold more than `limit`. The last plan that uses them frees
  // them.
  std::shared_ptr<const Storage> cached(const Tile& tile, size_t bytes, size_t limit,
                                        const std::function<void(float*)>& fill) const;

  // For the fast precision: a scale for each input channel, and the weights in its one tile's
  // domain.
  const std::optional<Balance>& balance() const {
    return balance_.get([&] { return Balance::of(packed_.panels, filter_.inputs); });
  }
  const SharedCache<PreparedPanels>& int16() const { return int16_; }

 private:
  const FilterShape& filter_;
  const PackedWeights& packed_;
  Lazy<WeightStatistics> statistics_;
  Lazy<std::array<std::vector<TileAxis>, 2>> axes_;
  SharedCache<Storage> cache_;
  Lazy<std::optional<Balance>> balance_;
  SharedCache<PreparedPanels> int16_;
};

}  // namespace tw
