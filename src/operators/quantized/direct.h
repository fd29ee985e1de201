// Direct convolution and fully connected on int8, up to their sums.
//
// The windows of a strip of pixels are gathered into the rows of a matrix, of the type that the
// kernel multiplies, unless the input is that already. The whole depth is then summed at once,
// since int32 loses nothing, for a block of columns that stays in L1 until it has become the
// output.
#pragma once

#include "src/operators/gemm/gather.h"
#include "src/operators/quantized/weights.h"

namespace tw {

class IntegerProductPlan : public FilterPlan {
 protected:
  static constexpr size_t kBlockColumns = 64, kMostStripRows = 96;

  // Those of some pixels that are evenly spaced in the output. Their rows are kBlockColumns apart.
  struct Sums {
    const int32_t* first;
    const int32_t* row_terms;  // null, or what each row lacks for the weights' offset
    Pixel pixel;
    size_t pixels;
    Range channels;
    int zero_point;  // of the input, as the kernel saw it
  };

  IntegerProductPlan(const ConvRequest& request, const IntegerWeights& weights);

  // Calls `write` with all the region's sums.
  void multiply(const Buffers& buffers, const Region& region, int zero_point,
                std::byte* scratch) const;
  virtual void write(const Buffers& buffers, const Sums& sums, std::byte* scratch) const = 0;

  const IntegerWeights& weights_;
  const int shift_;

 private:
  struct Rows {
    const void* first;
    size_t count, stride;
  };

  IntegerGemmArgs arguments(const Rows& rows, const Panels& panels, size_t group, size_t column,
                            int32_t* sums) const;
  void multiply_block(const Rows& rows, size_t group, Range columns, std::byte* scratch) const;
  void find_row_terms(const Rows& rows, int32_t* terms, std::byte* scratch) const;

  size_t row_bytes_, strip_rows_ = 0;
  bool may_read_in_place_;
  WindowGatherer gatherer_;
  ScratchArray<std::byte> rows_;
  ScratchArray<int32_t> sums_;
};

}  // namespace tw
