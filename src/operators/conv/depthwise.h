// Convolution with a lane for each output channel, across groups.
#pragma once

#include <memory>
#include <vector>

#include "src/operators/conv/problem.h"
#include "src/runtime/memory.h"
#include "ukernels/depthwise/kernels.h"

namespace tw {

struct DepthwiseWeights {
  // Whether the groups are so narrow that a matrix kernel would leave most of its lanes idle.
  static bool suit(const Filter& filter);

  DepthwiseWeights(const Filter& filter, const GivenWeights& given);

  std::vector<LaneSources> sources;  // empty if each lane reads its own channel
  const DepthwiseKernel& kernel;
  Storage vectors;  // [channel vector][kernel row][input in the group][kernel column][lane]
};

std::unique_ptr<Plan> plan_depthwise(const ConvRequest& request, const DepthwiseWeights& weights);

}  // namespace tw
