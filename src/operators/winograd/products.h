// The matrix products of Winograd's planes, with weights from wherever the blocking says.
//
// Transformed weights are 2 to 25 times the size of the taps, and differ from tile to tile. So a
// plan has them in one of three ways:
//   - Small ones are cached, while the process's cache has room.
//   - Otherwise they are staged: made again for each block of tiles, a part at a time, in scratch
//     memory. The kernel makes the next part while it multiplies by this one. The results are the
//     same as from the cache, bit for bit.
//   - With very few tiles, they are made in registers and never stored.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "src/operators/winograd/weight_transform.h"

namespace tw {

class PlaneProducts {
 public:
  PlaneProducts(const WinogradWeights& weights, const WinogradBlocking& blocking,
                size_t& scratch_bytes);

  const char* kernel_name() const;
  size_t weight_bytes() const { return cached_ ? blocking_.weight_bytes : 0; }

  // `args` give the rows, A, C and any hints. C starts at the first of these columns of the group.
  void multiply(size_t group, Range columns, BatchGemmArgs args, std::byte* scratch) const;

 private:
  size_t width_at(size_t column) const {
    return std::min(blocking_.panel_columns, padded_columns_ - column);
  }
  // The cache has the kernel's widest panels, whose rows run over planes, segments and steps.
  struct CachedColumn {
    size_t first, row_stride;  // in floats
    size_t columns;            // to the end of its panel
  };
  CachedColumn cached_column(size_t group, size_t column) const;
  void fill_cache(float* cache) const;

  size_t list_taps(const WeightTransform::Part& part, const void** shares) const;
  void multiply_cached(size_t group, Range columns, BatchGemmArgs& args) const;
  void multiply_staged(size_t group, Range columns, BatchGemmArgs& args, std::byte* scratch) const;
  void multiply_taps(size_t group, Range columns, const BatchGemmArgs& args,
                     std::byte* scratch) const;

  const WinogradBlocking& blocking_;
  const Panels& packed_;
  const BatchGemmKernel& gemm_;
  size_t padded_columns_;
  std::vector<SumBlock> blocks_;
  std::optional<WeightTransform> transform_;
  std::shared_ptr<const Storage> cached_;
  std::vector<Plane> cached_planes_;
  ScratchArray<float> buffers_[2];
};

}  // namespace tw
