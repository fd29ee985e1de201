// What every convolution algorithm works from.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "src/operators/conversion.h"
#include "src/operators/operator.h"
#include "src/operators/window.h"
#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

// The part of a convolution that its operator fixes, but for the weights.
struct Filter {
  explicit Filter(const tw_conv2d_desc& desc);  // checks it

  size_t taps() const { return window.kernel[0] * window.kernel[1]; }
  size_t depth() const { return taps() * inputs; }  // the weights of one output channel

  // Refuses tensors of a type that does not go with the weights or the zero points.
  Narrowing narrowing(Type tensors) const;
  // The type, or else the one that suits the operator best.
  Type likely_type() const;

  tw_window window;
  size_t groups;
  size_t inputs, outputs;    // channels in each group
  std::optional<Type> type;  // of the tensors; without it, each plan's input decides
  Type weight_type;
  Clamp clamp;
  tw_quantization input, output;
  std::vector<float> scales;  // for codes: from each channel's sum to the output's steps
  bool has_bias;
  std::vector<float> bias;  // zeros if there is none; readable a vector past the end
};

// Weights of f32, in either order.
class GivenWeights {
 public:
  GivenWeights(const void* data, tw_weight_order order, const Filter& filter);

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
  Pixel pixel(size_t index) const {
    return {index / w.output / h.output, index / w.output % h.output, index % w.output};
  }
  // To the output pixel `count` later, which is no further than the start of the next row.
  void move(Pixel& pixel, size_t count) const {
    if ((pixel.x += count) != w.output) return;
    pixel.x = 0;
    if (++pixel.y == h.output) pixel.y = 0, ++pixel.n;
  }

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
  Narrowing narrowing;  // f32 kernels apply its clamp themselves
};

}  // namespace tw
