#include "src/operators/gemm/written_weights.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tw {
namespace {

// Each test below stops at the first weights that fail it, so a trained filter costs little.

// The distinct magnitudes other than zero among the weights that it is shown, up to a limit.
class Magnitudes {
 public:
  explicit Magnitudes(size_t limit) : limit_(limit) {}

  void add(const ChannelWeights& weights) {
    for (size_t i = 0; i < weights.count && distinct_.size() <= limit_; ++i) {
      const float magnitude = std::abs(weights[i]);
      if (magnitude == 0) continue;
      ++seen_;
      if (std::ranges::count(distinct_, magnitude) == 0) distinct_.push_back(magnitude);
    }
  }

  // Whether there are at most `most`, and they repeat.
  bool few(size_t most) const { return distinct_.size() <= std::min(most, seen_ / 2); }

  // Whether all are one power of two times integers of at most the limit.
  bool small_multiples() const {
    if (distinct_.empty() || distinct_.size() > limit_) return false;
    const float largest = std::ranges::max(distinct_);
    const float unit = std::exp2(std::ceil(std::log2(largest / static_cast<float>(limit_))));
    return std::ranges::all_of(distinct_, [&](float value) { return std::fmod(value, unit) == 0; });
  }

 private:
  size_t limit_, seen_ = 0;
  std::vector<float> distinct_;
};

bool is_zero(const ChannelWeights& weights) {
  for (size_t i = 0; i < weights.count; ++i) {
    if (weights[i] != 0) return false;
  }
  return true;
}

// No quantizer of trained weights has a step as coarse as this.
bool counts_sixteenths(const ChannelWeights& weights) {
  constexpr float kLargest = 1 << 16;
  for (size_t i = 0; i < weights.count; ++i) {
    if (std::abs(weights[i]) > kLargest || std::fmod(16 * weights[i], 1.0F) != 0) return false;
  }
  return true;
}

// Whether it reads one of several input channels, one of the several taps of each, or a handful of
// its window.
bool is_sparse(const ChannelWeights& weights, size_t taps) {
  constexpr size_t kHandful = 16;
  const size_t handful = std::min(kHandful, weights.count / 8), inputs = weights.count / taps;
  size_t nonzeros = 0, inputs_read = 0;
  for (size_t input = 0; input < inputs; ++input) {
    const size_t before = nonzeros;
    for (size_t tap = 0; tap < taps; ++tap) nonzeros += weights[tap * inputs + input] != 0 ? 1 : 0;
    inputs_read += nonzeros != before ? 1 : 0;
    if (inputs_read > 1 && nonzeros > std::max(taps > 1 ? inputs_read : 0, handful)) return false;
  }
  return inputs > 1 || nonzeros <= std::max<size_t>(handful, 1);
}

}  // namespace

bool are_written(const Panels& panels, size_t taps) {
  // A quantizer uses at least half of int8's range, so its integers pass the first of these.
  constexpr size_t kLargestMultiple = 63, kFewInFilter = 16, kFewInChannel = 3;
  Magnitudes in_filter(kLargestMultiple);
  size_t live_channels = 0, simple_channels = 0;
  for (size_t output = 0; output < panels.groups() * panels.columns(); ++output) {
    const ChannelWeights weights = panels.channel(output);
    if (is_zero(weights)) continue;
    if (counts_sixteenths(weights)) return true;
    Magnitudes in_channel(kFewInChannel);
    in_channel.add(weights);
    in_filter.add(weights);
    ++live_channels;
    simple_channels += in_channel.few(kFewInChannel) || is_sparse(weights, taps) ? 1 : 0;
  }
  return in_filter.few(kFewInFilter) || in_filter.small_multiples() ||
         4 * simple_channels >= 3 * live_channels;
}

}  // namespace tw
