// What a filter's weights say about Winograd's rounding errors, and about whether to use it.
#pragma once

#include <array>
#include <vector>

#include "src/operators/filter/packed_weights.h"

namespace tw {

struct WeightStatistics {
  WeightStatistics(const FilterShape& filter, const PackedWeights& packed);

  // Whether all are finite, and of a size that the transforms neither overflow nor underflow.
  bool tame = false;
  // Whether a person wrote them. Such a filter's users expect the exact results of a plain sum.
  bool written = false;
  // Ratios to the sum of an output channel's |weights|, each the largest over the channels. The
  // first is of their root sum of squares: 1 for a single weight, and less the more of them matter.
  // The second is of how far their sums over input channels pass that, as when all have one sign.
  float concentration = 0, coherence = 0;
  // For the height and the width: the sums of the products of every two taps along that axis.
  std::array<std::vector<double>, 2> tap_products;
  // For each input channel, how much its values count: 1, or less if its weights are far smaller
  // than those of its group's other channels. Empty if all are 1, and otherwise readable a vector
  // past the end.
  std::vector<float> input_importance;
};

}  // namespace tw
