// A quantized filter's weights and bias, as exact integers.
#pragma once

#include <cstdint>
#include <vector>

#include "src/operators/filter/filter.h"
#include "src/operators/gemm/panels.h"
#include "src/runtime/shared_state.h"

namespace tw {

struct CentredWeights {
  CentredWeights(const tw_conv2d_desc& desc, const Filter& filter);

  // Refuses tensors on which a sum of products could pass int32.
  void check_overflow(Type tensors) const;
  // Whether it could pass int32 with its bias.
  bool has_wide_bias() const { return loosest_bound + largest_bias > INT32_MAX; }
  // Whether floats hold the sums exactly, and the bias too unless no sum can come near cancelling
  // it.
  bool suit_floats() const {
    return loosest_bound <= 1 << 23 || loosest_bound + largest_bias <= 1 << 24;
  }

  std::vector<int16_t> values;      // OHWI, less their zero point
  std::vector<int32_t> bias, sums;  // for each output channel, and padded
  int lowest = 0, highest = 0;      // of the values
  int64_t worst_sums[2] = {};       // in magnitude, on s8 and on u8
  int64_t loosest_bound = 0;        // on any partial sum of either
  int64_t largest_bias = 0;         // in magnitude
};

// Kernels see each value less this, to be of their own type: signed, unless that is u8.
constexpr int value_shift(Type tensors, Type kernel) {
  return lowest_value(tensors) + (kernel == Type::u8 ? 0 : 128);
}

inline bool is_paired(const IntegerGemmKernel& kernel) { return kernel.find_row_terms != nullptr; }
const IntegerGemmKernel& integer_kernel(Type weights, bool paired = false);

class IntegerWeights {
 public:
  IntegerWeights(const Filter& filter, CentredWeights centred);

  const CentredWeights& centred() const { return centred_; }
  // The bias that makes up for a shift and for the input's zero point, modulo 2^32. It includes the
  // filter's own, unless that is wide. Both are readable a vector past the end.
  std::vector<int32_t> bias(int shift) const;
  const int32_t* wide_bias(size_t channel) const {
    return centred_.has_wide_bias() ? &centred_.bias[channel] : nullptr;
  }

  // Whether a kernel can read the windows where they overlap, in a band of the image.
  bool suit_bands() const;
  // Whether it must, since each row of the kernel is padded to whole steps.
  bool need_bands() const {
    return run() % kernel.step_values != 0 && filter_.window.kernel[0] > 1 && suit_bands();
  }

  // Null if Winograd suits this filter, and otherwise the reason.
  const char* winograd_obstacle() const;
  // Rows run over the 36 planes, and in each over an even number of input channels, after the
  // terms if the kernel is paired.
  PanelLayout winograd_layout(const IntegerGemmKernel& gemm) const;
  std::shared_ptr<const Panels> transformed(const IntegerGemmKernel& gemm) const;

  // A dynamic filter keeps its weights less this, so that they always fit in bytes. Its sums then
  // lack that many times the sum of their row, which is its product with `ones`.
  const int offset;
  std::shared_ptr<const Panels> ones;
  const IntegerGemmKernel& kernel;
  // Rows run over taps, and within a tap over input channels.
  std::shared_ptr<const Panels> panels;

 private:
  size_t run() const { return filter_.window.kernel[1] * filter_.inputs; }
  // `values` are [group][output][depth].
  template <class T>
  std::shared_ptr<const Panels> pack_direct(std::span<const int16_t> values, size_t groups) const;

  const Filter& filter_;
  CentredWeights centred_;  // the values are kept only for Winograd
  SharedCache<Panels> cache_;
};

}  // namespace tw
