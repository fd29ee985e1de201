#include "src/operators/depthwise/depthwise.h"

#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/operators/converting.h"
#include "src/operators/gemm/panels.h"

namespace tw {
namespace {

size_t lane_count() { return find_kernel<DepthwiseKernel>()->lanes; }

// A partial vector comes first, where a whole vector's load stays inside the pixel.
std::vector<ChannelVector> channel_vectors(const FilterShape& filter, size_t lanes) {
  const size_t channels = filter.groups * filter.outputs;
  const size_t last_load = source_channels(filter) - std::min(source_channels(filter), lanes);
  const auto source = [&](size_t channel) { return channel / filter.outputs * filter.inputs; };
  std::vector<ChannelVector> vectors;
  for (size_t c = 0, count = (channels - 1) % lanes + 1; c < channels; c += count, count = lanes) {
    ChannelVector vector = {c, count, std::min(source(c), last_load), {}};
    for (size_t i = 0; i < count; ++i)
      vector.lanes[i] = static_cast<int32_t>(source(c + i) - vector.first_input);
    vectors.push_back(vector);
  }
  return vectors;
}

}  // namespace

bool DepthwiseWeights::suit(const FilterShape& filter) {
  const size_t lanes = lane_count();
  if (filter.groups == 1 || filter.depth() > kLongestSum ||
      (filter.inputs > 1 && 2 * filter.outputs > lanes))
    return false;
  return std::ranges::all_of(channel_vectors(filter, lanes), [&](const ChannelVector& vector) {
    return static_cast<size_t>(vector.lanes[vector.outputs - 1]) < lanes;
  });
}

DepthwiseWeights::DepthwiseWeights(const FilterShape& filter, const GivenWeights& given)
    : lanes(lane_count()),
      permutes(filter.inputs != 1 || filter.outputs != 1),
      vectors(channel_vectors(filter, lanes)),
      packed(vectors.size() * filter.depth() * lanes * sizeof(float), "the packed weights") {
  const size_t width = filter.window.kernel[1];
  GivenWeights::Target target = {.first = packed.as<float>(),
                                 .width = lanes,
                                 .panel_rows = filter.depth(),
                                 .ky_rows = filter.inputs * width,
                                 .kx_rows = 1,
                                 .input_rows = width};
  given.pack({0, vectors[0].outputs}, target);
  target.first += filter.depth() * lanes;
  given.pack({vectors[0].outputs, filter.groups * filter.outputs}, target);
}

DepthwisePlan::DepthwisePlan(const ConvRequest& request, const DepthwiseWeights& weights,
                             double vector_slots)
    : FilterPlan(request),
      weights_(weights),
      input_zero_(is_quantized(request.type) ? static_cast<float>(filter_.input.zero_point) : 0),
      padding_(filter_.groups * filter_.inputs * size_of(request.type),
               static_cast<uint8_t>(static_cast<int>(input_zero_))) {
  if (extents.channels % weights.lanes == 0) grain.channels = kCacheLine;
  cost.slots = vector_slots * geometry_.pixels() * weights.vectors.size();
  // Threads that part the channels share every cache line that the prefetchers fetch beside theirs.
  cost.input_slots = cost.slots / 4;
}

std::unique_ptr<Plan> plan_depthwise(const ConvRequest& request, const DepthwiseWeights& weights) {
  const SlideKernel* slide = slide_kernel(request, weights);
  return slide != nullptr ? plan_slide(request, weights, *slide) : plan_strips(request, weights);
}

std::vector<Stage> convert_if_faster(Stage stage, const ConvRequest& request,
                                     const DepthwiseWeights& weights) {
  // A converted block is at least as large as this, which a wide dilation makes too large.
  constexpr double kNarrowestBlock = 32, kMostBytes = 4 << 20;
  const Filter& filter = request.filter;
  const Axis h = request.geometry.h, w = request.geometry.w;
  const double block_bytes =
      std::min<double>(h.extent() + 2.0 * h.dilation * h.stride, h.input) *
      std::min<double>(w.extent() + kNarrowestBlock * w.dilation * w.stride, w.input) *
      filter.groups * std::max(filter.inputs, filter.outputs) * sizeof(float);
  if (request.type == Type::f32 || slide_kernel(request, weights) != nullptr ||
      wide_strip_kernel(request, weights) != nullptr || block_bytes > kMostBytes)
    return {stage};

  // The epilogue is parted where each type's formula allows.
  ChannelEpilogue before = {.bias = request.epilogue.bias}, after = request.epilogue;
  after.bias.clear();
  const bool quantized = is_quantized(request.type);
  if (!quantized) std::swap(before.scales, after.scales);
  stage.plan = [=, &filter, &weights](const Tensors& floats) {
    return plan_depthwise({.filter = filter,
                           .tensors = floats,
                           .options = {},
                           .geometry = {floats, h, w},
                           .type = Type::f32,
                           .epilogue = before},
                          weights);
  };
  return converting(std::move(stage), quantized ? filter.input.zero_point : 0, after);
}

}  // namespace tw
