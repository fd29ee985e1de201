// What every convolution algorithm works from. A filter is a convolution's or a fully connected
// operator's weights, with all else that its descriptor fixes.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "src/operators/conversion.h"
#include "src/operators/geometry.h"
#include "src/operators/operator.h"
#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

struct FilterShape {
  size_t taps() const { return window.z.kernel * window.kernel[0] * window.kernel[1]; }
  size_t depth() const { return taps() * inputs; }  // the weights of one output channel

  // Calls visit(group, columns) for the channels of each group that lie in this range of the
  // output.
  template <class Visit>
  void for_each_group(Range channels, const Visit& visit) const {
    for (size_t group = channels.begin / outputs; group * outputs < channels.end; ++group) {
      const size_t first = group * outputs;
      visit(group, Range{std::max(channels.begin, first) - first,
                         std::min(channels.end - first, outputs)});
    }
  }
  // The output channels at which work can be cut, for weights in panels this wide.
  size_t channel_grain(size_t panel_columns) const {
    return groups == 1 || outputs % panel_columns == 0 ? panel_columns : outputs;
  }

  Window window;
  size_t groups;
  size_t inputs, outputs;  // channels in each group
};

struct Filter : FilterShape {
  // Checks the descriptor, whose own window it ignores.
  Filter(const tw_conv2d_desc& desc, const Window& slides);

  // Whether it quantizes floats at run time.
  bool is_dynamic() const { return type == Type::f32 && is_quantized(weight_type); }
  // Refuses tensors of a type that does not go with the weights or the zero points.
  void check_type(Type tensors) const;
  // Refuses an input whose last dimension is not the input channels.
  void check_channels_of(const tw_layout& tensor) const;
  // The type, or else the one that suits the operator best.
  Type likely_type() const;
  ChannelEpilogue epilogue_for(Type tensors) const;

  std::optional<Type> type;  // of the tensors; without it, each plan's input decides
  Type weight_type;
  tw_quantization input, output;
  // Its clamp is in real values. For int8 its scales take each channel's sum to the output's steps.
  ChannelEpilogue epilogue;
};

// All of another convolution's descriptor but its window and its arithmetic.
tw_conv2d_desc filter_desc(const auto& given) {
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.input_channels = given.input_channels, desc.output_channels = given.output_channels;
  desc.groups = given.groups;
  desc.weights = given.weights, desc.bias = given.bias, desc.clamp = given.clamp;
  return desc;
}

// Weights of f32, in either order.
class GivenWeights {
 public:
  GivenWeights(const void* data, tw_weight_order order, const FilterShape& filter);

  // Packs `outputs` channels into panels of `width`, in which rows are evenly spaced.
  struct Target {
    float* first;
    size_t width;
    size_t panel_rows;                    // from one panel to the next
    size_t ky_rows, kx_rows, input_rows;  // from one weight's row to the next one's
    Loop groups = {};
  };
  void pack(Range outputs, const Target& to) const;

 private:
  const void* data_;
  size_t height_, width_, inputs_;
  size_t tap_stride_, input_stride_;  // in bytes
};

// Everything that planning a convolution is given.
struct ConvRequest {
  const Filter& filter;
  const Tensors& tensors;
  const PlanOptions& options;
  Geometry geometry;
  Type type;  // of the tensors, or of the input alone if the filter is dynamic
  ChannelEpilogue epilogue;
};

// The part of a plan that all the algorithms share.
class FilterPlan : public Plan {
 protected:
  explicit FilterPlan(const ConvRequest& request)
      : Plan(request.tensors),
        filter_(request.filter),
        geometry_(request.geometry),
        epilogue_(request.epilogue) {
    down = geometry_.h, across = geometry_.w, reads_windows = true;
    facts.multiply_adds = 1.0 * geometry_.pixels() * extents.channels * filter_.depth();
  }

  const Filter& filter_;
  const Geometry geometry_;
  const ChannelEpilogue epilogue_;
};

}  // namespace tw
