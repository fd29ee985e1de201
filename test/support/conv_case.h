// A convolution, its exact result, and the operator that should match it.
#pragma once

#include <ostream>

#include "test/support/run.h"

namespace tw::test {

struct ConvCase {
  ConvCase& image(size_t n, size_t h, size_t w) { return batch = n, height = h, width = w, *this; }
  ConvCase& channels(size_t in, size_t out) { return inputs = in, outputs = out, *this; }
  ConvCase& kernel(size_t h, size_t w) { return window.kernel[0] = h, window.kernel[1] = w, *this; }
  ConvCase& stride(size_t step) { return std::ranges::fill(window.stride, step), *this; }
  ConvCase& dilation(size_t step) { return std::ranges::fill(window.dilation, step), *this; }
  ConvCase& padding(size_t size) { return std::ranges::fill(window.padding, size), *this; }
  ConvCase& grouped(size_t count) { return groups = count, *this; }
  ConvCase& fill(double value, double weight);
  ConvCase& randomize();
  ConvCase& random_window();  // and an image that it fits

  Shape input_shape() const { return {batch, height, width, inputs}; }
  Shape output_shape() const;
  size_t weight_count() const {
    return outputs * window.kernel[0] * window.kernel[1] * inputs / groups;
  }

  struct Exact {
    Values values;
    double largest;       // magnitude, before the clamp
    Values local_bounds;  // the error that each output may have on any data
  };
  Exact exact() const;

  client::Operator create(tw_weight_order order = TW_OHWI) const;
  // "direct", then every Winograd tile that the operator accepts.
  std::vector<std::string> algorithms(const client::Operator& op) const;
  Result run(const client::Operator& op, const std::string& algorithm = "auto") const;

  size_t batch = 1, height = 1, width = 1, inputs = 1, outputs = 1, groups = 1;
  tw_window window = TW_WINDOW_INIT;
  tw_clamp clamp = TW_CLAMP_INIT;
  tw_precision precision = TW_FULL;
  tw_type type = TW_F32, weight_type = TW_F32;
  tw_quantization input = TW_QUANTIZATION_INIT, output = TW_QUANTIZATION_INIT;
  std::vector<float> weight_scales = {1};
  int weight_zero_point = 0;
  Values x, weights;      // NHWC and OHWI
  Values bias, residual;  // may be empty
};

std::ostream& operator<<(std::ostream& out, const ConvCase& conv);

}  // namespace tw::test
