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

  size_t lanes;
  std::vector<ChannelVector> vectors;
  // For each vector: [kernel row][input in the group][kernel column][lane], then the bias.
  Storage packed;
};

// How a plan's kernel reads and writes its tensors' type.
struct DepthwiseEnds {
  explicit DepthwiseEnds(const ConvRequest& request);

  Clamp clamp;
  Coding coding;
  std::vector<uint8_t> padding;  // a pixel of real zeros
};

// Null if the tensors are not f32, and no kernel takes them as they are.
std::unique_ptr<Plan> plan_depthwise(const ConvRequest& request, const DepthwiseWeights& weights);

// Null unless that kernel suits the problem.
std::unique_ptr<Plan> plan_depthwise_3x3(const ConvRequest& request,
                                         const DepthwiseWeights& weights);

}  // namespace tw
