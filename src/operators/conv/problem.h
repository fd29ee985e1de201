// What every convolution algorithm works from.
#pragma once

#include <cstddef>
#include <vector>

#include "src/operators/operator.h"
#include "src/operators/window.h"
#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

// Even if every addition rounds the same way, a sum this long keeps to the error bound.
inline constexpr size_t kLongestSum = 2048;

// The part of a convolution that its operator fixes, but for the weights.
struct Filter {
  explicit Filter(const tw_conv2d_desc& desc);  // checks it

  size_t taps() const { return window.kernel[0] * window.kernel[1]; }
  size_t depth() const { return taps() * inputs; }  // the weights of one output channel

  tw_window window;
  size_t groups;
  size_t inputs, outputs;  // channels in each group
  Clamp clamp;
  bool has_bias;
  std::vector<float> bias;  // zeros if there is none; readable a vector past the end
};

// The caller's weights, in either order.
class GivenWeights {
 public:
  GivenWeights(const tw_conv2d_desc& desc, const Filter& filter);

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

// The part that a plan fixes.
struct Geometry {
  size_t pixels() const { return batch * h.output * w.output; }

  size_t batch;
  Axis h, w;
  ImageStrides input, output, residual;
};

// A run's buffers, at the first channel of one group.
struct GroupBuffers {
  GroupBuffers(const tw_buffers& buffers, const Filter& filter, size_t group_index)
      : group(group_index),
        input(advance(static_cast<const float*>(buffers.input), group * filter.inputs * 4)),
        output(static_cast<float*>(buffers.output) + group * filter.outputs),
        residual(static_cast<const float*>(buffers.residual)),
        bias(filter.has_bias ? filter.bias.data() + group * filter.outputs : nullptr) {
    if (residual != nullptr) residual += group * filter.outputs;
  }

  size_t group;
  const float* input;
  float* output;
  const float* residual;  // optional
  const float* bias;      // optional
};

// Everything that planning a convolution is given.
struct ConvRequest {
  const Filter& filter;
  Geometry geometry;
  Tensors tensors;
  const tw_plan_desc& desc;
};

}  // namespace tw
