#include "src/operators/winograd/weights.h"

#include <atomic>

namespace tw {
namespace {

constinit std::atomic<size_t> bytes_in_cache = 0;

// A claim on part of the cache, which counts even if it does not fit.
class CacheEntry {
 public:
  CacheEntry(size_t bytes, size_t limit)
      : bytes_(bytes), fits_(bytes_in_cache.fetch_add(bytes) + bytes <= limit) {}
  CacheEntry(const CacheEntry&) = delete;
  CacheEntry& operator=(const CacheEntry&) = delete;
  ~CacheEntry() { bytes_in_cache -= bytes_; }

  bool fits() const { return fits_; }

  Storage storage;

 private:
  size_t bytes_;
  bool fits_;
};

}  // namespace

const std::array<std::vector<TileAxis>, 2>& WinogradWeights::axes() const {
  return axes_.get([&] {
    std::array both = {tile_axes(filter_.window, 0), tile_axes(filter_.window, 1)};
    if (both[0].size() * both[1].size() <= 1 || !packed_.lanes_are_outputs() || !statistics().tame)
      return both;
    for (size_t dimension = 0; dimension < 2; ++dimension) {
      for (TileAxis& axis : both[dimension])
        axis.measured_sensitivity = axis.sensitivity(statistics().tap_products[dimension]);
    }
    return both;
  });
}

std::shared_ptr<const Storage> WinogradWeights::cached(
    const Tile& tile, size_t bytes, size_t limit, const std::function<void(float*)>& fill) const {
  return cache_.get(tile.name(), [&]() -> std::shared_ptr<const Storage> {
    const auto entry = std::make_shared<CacheEntry>(bytes, limit);
    if (!entry->fits()) return nullptr;
    entry->storage = Storage(bytes, "the transformed weights");
    fill(entry->storage.as<float>());
    return {entry, &entry->storage};
  });
}

}  // namespace tw
