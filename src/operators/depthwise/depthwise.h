// Convolution with a lane for each output channel, across groups: depthwise layers, and groups that
// are too narrow for a matrix kernel.
#pragma once

#include <memory>
#include <vector>

#include "src/operators/filter/filter.h"
#include "src/runtime/memory.h"
#include "ukernels/depthwise/kernels.h"

namespace tw {

struct DepthwiseWeights {
  // Whether the groups are so narrow that a matrix kernel would leave most of its lanes idle.
  static bool suit(const FilterShape& filter);

  DepthwiseWeights(const FilterShape& filter, const GivenWeights& given);

  size_t lanes;
  bool permutes;  // whether a lane's input may be another channel than its output
  std::vector<ChannelVector> vectors;
  // [vector][kernel row][input in the group][kernel column][lane]
  Storage packed;
};

// The channels that hold some group's first input. A group's others are read as further rows.
inline size_t source_channels(const FilterShape& filter) {
  return (filter.groups - 1) * filter.inputs + 1;
}

// What the two algorithms share.
class DepthwisePlan : public FilterPlan {
 protected:
  DepthwisePlan(const ConvRequest& request, const DepthwiseWeights& weights, double vector_slots);

  // The vectors of a region's channels, and their weights.
  template <class Args>
  void set_channels(Range channels, Args& args) const {
    const size_t first = channels.begin / weights_.lanes;
    args.vectors = weights_.vectors.data() + first;
    args.vector_count = divide_up(channels.size(), weights_.lanes);
    args.weights = weights_.packed.as<float>() + first * filter_.depth() * weights_.lanes;
    args.epilogue = epilogue_.at(0);
    args.input_zero = input_zero_;
  }

  const DepthwiseWeights& weights_;
  float input_zero_;
  std::vector<uint8_t> padding_;  // a pixel of real zeros
};

// Each returns null if it has no kernel that loads an input once for all its taps.
const SlideKernel* slide_kernel(const ConvRequest& request, const DepthwiseWeights& weights);
const DepthwiseKernel* wide_strip_kernel(const ConvRequest& request,
                                         const DepthwiseWeights& weights);

std::unique_ptr<Plan> plan_slide(const ConvRequest& request, const DepthwiseWeights& weights,
                                 const SlideKernel& kernel);
std::unique_ptr<Plan> plan_strips(const ConvRequest& request, const DepthwiseWeights& weights);

// The better of the two.
std::unique_ptr<Plan> plan_depthwise(const ConvRequest& request, const DepthwiseWeights& weights);

// The stage as it is, or else in f32 between two conversions.
std::vector<Stage> convert_if_faster(Stage stage, const ConvRequest& request,
                                     const DepthwiseWeights& weights);

}  // namespace tw
