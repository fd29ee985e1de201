#include "src/operators/winograd/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/operators/gemm/written_weights.h"
#include "src/operators/winograd/tile.h"

namespace tw {
namespace {

// The weights of four adjacent output channels. Every ISA has at least this many lanes.
using Four = float __attribute__((vector_size(16)));

struct OutputSums {
  Four magnitudes, squares, tap, tap_squares;
};

// An input channel's share of the squared weights of each output channel: in sum, and at the least.
struct InputShares {
  std::vector<float> total, least;
};

// Adds one panel's output channels to the statistics. Returns the largest sum of magnitudes, or
// NaN.
float measure_panel(const FilterShape& filter, const Four* row, size_t fours, InputShares& shares,
                    WeightStatistics& statistics) {
  std::vector<OutputSums> outputs(fours);
  std::vector<Four> input_squares(filter.inputs * fours);
  for (size_t tap = 0; tap < filter.taps(); ++tap) {
    Four* squares = input_squares.data();
    for (size_t input = 0; input < filter.inputs; ++input) {
      for (OutputSums& sums : outputs) {
        const Four weight = *row++;
        sums.magnitudes += weight > -weight ? weight : -weight;
        sums.squares += weight * weight;
        sums.tap += weight;
        *squares++ += weight * weight;
      }
    }
    for (OutputSums& sums : outputs) sums.tap_squares += sums.tap * sums.tap, sums.tap = Four{};
  }

  float largest = 0;
  for (size_t j = 0; j < 4 * fours; ++j) {
    const OutputSums& sums = outputs[j / 4];
    const float magnitudes = sums.magnitudes[j % 4], squares = sums.squares[j % 4];
    if (!std::isfinite(magnitudes)) return NAN;
    largest = std::max(largest, magnitudes);
    if (!std::isnormal(squares)) continue;
    const float spread = std::sqrt(squares), per_square = 1 / squares;
    statistics.concentration = std::max(statistics.concentration, spread / magnitudes);
    statistics.coherence =
        std::max(statistics.coherence, (std::sqrt(sums.tap_squares[j % 4]) - spread) / magnitudes);
    for (size_t input = 0; input < filter.inputs; ++input) {
      const float share = input_squares[input * fours + j / 4][j % 4] * per_square;
      shares.total[input] += share;
      shares.least[input] = std::min(shares.least[input], share);
    }
  }
  return largest;
}

// A channel counts in full unless its weights are far below the usual, for all outputs together or
// for some one of them.
void append_importance(const InputShares& shares, std::vector<float>& importance) {
  constexpr float kTotalSlack = 8, kLeastSlack = 16;
  const size_t inputs = shares.total.size();
  const float usual_total = std::reduce(shares.total.begin(), shares.total.end()) / inputs;
  std::vector<float> sorted = shares.least;
  std::ranges::nth_element(sorted, sorted.begin() + inputs / 2);
  const auto relative = [](float share, float usual, float slack) {
    return usual > 0 ? std::min(slack * std::sqrt(share / usual), 1.0F) : 1;
  };
  for (size_t i = 0; i < inputs; ++i) {
    importance.push_back(std::min(relative(shares.total[i], usual_total, kTotalSlack),
                                  relative(shares.least[i], sorted[inputs / 2], kLeastSlack)));
  }
}

// A sample of the kernels is enough for this.
std::vector<double> sum_tap_products(const FilterShape& filter, const PackedWeights& packed,
                                     size_t dimension) {
  constexpr size_t kSampledWeights = 1 << 13;
  const size_t length = filter.window.kernel[dimension], width = filter.window.kernel[1];
  if (length > kMaxReach) return {};
  std::vector<double> products(length * length), line(length);
  const size_t kernels = filter.groups * filter.outputs * filter.inputs;
  size_t step = divide_up(kernels * filter.taps(), kSampledWeights);
  while (std::gcd(step, filter.inputs) != 1) ++step;  // so that it visits every input channel
  for (size_t kernel = 0; kernel < kernels; kernel += step) {
    const ChannelWeights weights = packed.panels.channel(kernel / filter.inputs);
    for (size_t across = 0; across < filter.taps() / length; ++across) {
      for (size_t i = 0; i < length; ++i) {
        const size_t tap = dimension == 0 ? (across / width * length + i) * width + across % width
                                          : across * width + i;
        line[i] = weights[tap * filter.inputs + kernel % filter.inputs];
      }
      for (size_t i = 0; i < products.size(); ++i)
        products[i] += line[i / length] * line[i % length];
    }
  }
  return products;
}

}  // namespace

WeightStatistics::WeightStatistics(const FilterShape& filter, const PackedWeights& packed) {
  constexpr float kLargestTame = 1e12F, kSmallestTame = 1e-12F;
  float largest = 0;
  for (size_t group = 0; group < filter.groups; ++group) {
    InputShares shares = {std::vector<float>(filter.inputs), std::vector<float>(filter.inputs, 1)};
    for (size_t column = 0; column < filter.outputs; column += packed.kernel.panel_columns) {
      const float in_panel = measure_panel(filter, packed.panels.panel<const Four>(group, column),
                                           packed.panels.width(column) / 4, shares, *this);
      if (!(in_panel < kLargestTame)) return;
      largest = std::max(largest, in_panel);
    }
    append_importance(shares, input_importance);
  }
  tame = largest > kSmallestTame || largest == 0;
  written = are_written(packed.panels, filter.taps());
  tap_products = {sum_tap_products(filter, packed, 0), sum_tap_products(filter, packed, 1)};
  const bool all_count = std::ranges::min(input_importance) == 1;
  input_importance.resize(all_count ? 0 : input_importance.size() + kMaxLanes);
}

}  // namespace tw
