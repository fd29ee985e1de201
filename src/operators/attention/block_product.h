// One of attention's two products, whose right side is a block of the keys or of the values.
#pragma once

#include <vector>

#include "src/operators/attention/attention.h"
#include "src/operators/gemm/right_operand.h"

namespace tw {

class BlockProduct {
 public:
  enum class Side : uint8_t { keys, values };

  // `rows` queries share each block, which is packed if they are many. All blocks but the last have
  // `block_keys`.
  BlockProduct(Side side, const Heads& tensor, size_t rows, size_t block_keys,
               size_t& scratch_bytes);

  const IgemmKernel& kernel() const { return *kernel_; }

  // The block whose first key is here.
  PackedView view(const void* first, size_t keys, std::byte* scratch) const;

  // out = a * the block's first `live` of its `keys`, plus what out held if it `accumulates`. Past
  // the live keys it may write scores. The stride counts floats.
  struct Rows {
    std::span<const float* const> a;
    float* out;
    size_t out_stride;
    bool accumulates;
  };
  void multiply(const Rows& rows, const PackedView& block, size_t keys, size_t live) const;

 private:
  Side side_;
  size_t head_size_, block_keys_;
  size_t given_stride_;  // in elements, of whichever dimension is not dense
  const IgemmKernel* kernel_;
  std::vector<CopyPlan> packers_;  // of a whole block and of the last
  ScratchArray<std::byte> packed_;
};

}  // namespace tw
