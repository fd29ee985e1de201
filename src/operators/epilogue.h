// What becomes of an operator's sums: the arrays behind a kernel's Epilogue, and their composition.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

Clamp check_clamp(const tw_clamp& clamp);

constexpr bool clamps(Clamp clamp) { return clamp.min != -kInfinity || clamp.max != kInfinity; }

// The bounds that do what `first` and then `second` do.
Clamp compose(Clamp first, Clamp second);

// A value for each channel, which kernels may read a vector past its end.
std::vector<float> padded(std::span<const float> values);

struct ChannelEpilogue {
  // For sums that start at this channel.
  Epilogue at(size_t channel) const {
    return {.scales = scales.empty() ? nullptr : scales.data() + channel,
            .bias = bias.empty() ? nullptr : bias.data() + channel,
            .clamp = clamp,
            .zero_point = zero_point};
  }
  // Sums that are narrowed afterwards get their scales and bias first, while they are in registers,
  // and then their residual and clamp.
  Epilogue before_narrowing(size_t channel) const { return {at(channel).scales, at(channel).bias}; }
  Epilogue when_narrowing() const { return {.clamp = clamp}; }

  // Appends another epilogue for floats. If that one has scales or a bias, this one has no clamp.
  void append(const ChannelEpilogue& next);

  std::vector<float> scales = {}, bias = {};  // each is padded, or empty
  Clamp clamp = kNoClamp;                     // for int8, less the zero point
  float zero_point = 0;
};

}  // namespace tw
