#include "src/operators/epilogue.h"

#include <algorithm>

#include "src/runtime/error.h"

namespace tw {

Clamp check_clamp(const tw_clamp& clamp) {
  if (!(clamp.min <= clamp.max)) {
    invalid("clamp is [%g, %g]: min must be at most max, and neither NaN", clamp.min, clamp.max);
  }
  return {clamp.min, clamp.max};
}

Clamp compose(Clamp first, Clamp second) {
  return {std::clamp(first.min, second.min, second.max),
          std::clamp(first.max, second.min, second.max)};
}

std::vector<float> padded(std::span<const float> values) {
  std::vector<float> result(values.size() + kMaxLanes);
  std::ranges::copy(values, result.begin());
  return result;
}

void ChannelEpilogue::append(const ChannelEpilogue& next) {
  bias.resize(std::max({bias.size(), next.bias.size(), next.scales.size()}));
  if (!next.scales.empty()) scales.resize(next.scales.size(), 1);
  for (size_t c = 0; c < next.scales.size(); ++c) {
    scales[c] *= next.scales[c];
    bias[c] *= next.scales[c];
  }
  for (size_t c = 0; c < next.bias.size(); ++c) bias[c] += next.bias[c];
  clamp = compose(clamp, next.clamp);
}

}  // namespace tw
