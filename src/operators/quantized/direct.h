// Direct convolution and fully connected on int8, up to their sums.
//
// The windows of a strip of pixels become the rows of a matrix, of the type that the kernel
// multiplies. They are the input itself, or overlap in a copy of a band of it, or are gathered one
// by one. The whole depth is then summed at once, since int32 loses nothing.
#pragma once

#include "src/operators/gemm/gather.h"
#include "src/operators/quantized/weights.h"

namespace tw {

class IntegerProductPlan : public FilterPlan {
 protected:
  // The windows of some pixels, for some of one group's output channels.
  struct Strip {
    const PixelWalk& walk;
    Pixel first;
    size_t pixels;
    const void* rows;
    size_t row_stride;
    size_t group;
    Range columns;
  };

  // No strip has more than `most_rows`, unless the weights are worth a taller one.
  IntegerProductPlan(const ConvRequest& request, const IntegerWeights& weights, size_t most_rows);

  // Calls `multiply_strip` with all the region's strips.
  void multiply(const Buffers& buffers, const Region& region, int zero_point,
                std::byte* scratch) const;
  virtual void multiply_strip(const Buffers& buffers, const Strip& strip,
                              std::byte* scratch) const = 0;

  // For one panel, and all but the output.
  IntegerGemmArgs arguments(const Strip& strip, const Panels& panels, size_t group,
                            size_t column) const;

  const IntegerWeights& weights_;
  const int shift_;
  const bool in_bands_;
  const size_t strip_rows_;

 private:
  size_t row_bytes_;  // of a window, or of a band
  bool may_read_in_place_;
  WindowGatherer gatherer_;
  ScratchArray<std::byte> rows_;
};

// Keeps the sums of a block of columns in L1 until they have become the output.
class IntegerSumsPlan : public IntegerProductPlan {
 protected:
  static constexpr size_t kBlockColumns = 64;

  // Those of some pixels that are evenly spaced in the output. Their rows are kBlockColumns apart.
  struct Sums {
    const int32_t* first;
    const int32_t* row_terms;  // null, or what each row lacks for the weights' offset
    Pixel pixel;
    size_t pixels;
    Range channels;
  };

  IntegerSumsPlan(const ConvRequest& request, const IntegerWeights& weights);

  virtual void write(const Buffers& buffers, const Sums& sums, std::byte* scratch) const = 0;

 private:
  void multiply_strip(const Buffers& buffers, const Strip& strip,
                      std::byte* scratch) const override;
  void sum(IntegerGemmArgs args, int32_t* sums) const;

  ScratchArray<int32_t> sums_, row_terms_;
};

}  // namespace tw
