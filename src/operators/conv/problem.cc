#include "src/operators/conv/problem.h"

#include <algorithm>

#include "src/operators/layout/packing.h"
#include "src/operators/tensor.h"
#include "src/runtime/error.h"

namespace tw {
namespace {

void check_channels(size_t channels, const char* name, size_t groups) {
  if (channels == 0) invalid("%s is 0: it must be at least 1", name);
  if (channels % groups != 0)
    invalid("groups is %zu: it must divide %s, %zu", groups, name, channels);
}

void check_f32(tw_type type, const char* name) {
  if (element_bytes(type) == 0) invalid("%s is %d, which is not an element type", name, type);
  if (type != TW_F32) unsupported("%s is %s: only f32 is implemented", name, type_name(type));
}

}  // namespace

Filter::Filter(const tw_conv2d_desc& desc)
    : window(desc.window),
      groups(desc.groups),
      clamp(check_clamp(desc.clamp)),
      has_bias(desc.bias != nullptr) {
  check_window(window);
  if (groups == 0) invalid("groups is 0: it must be at least 1");
  check_channels(desc.input_channels, "input_channels", groups);
  check_channels(desc.output_channels, "output_channels", groups);
  check_f32(desc.arithmetic.type, "arithmetic.type");
  check_f32(desc.arithmetic.weight_type, "arithmetic.weight_type");
  non_null(desc.weights, "weights");
  if (desc.weight_order != TW_OHWI && desc.weight_order != TW_OIHW) {
    invalid("weight_order is %d: it must be TW_OHWI or TW_OIHW", desc.weight_order);
  }
  inputs = desc.input_channels / groups;
  outputs = desc.output_channels / groups;
  checked_product({desc.output_channels, taps(), inputs, sizeof(float)}, "the weights");

  bias.resize(desc.output_channels + kMaxLanes);
  if (has_bias)
    std::copy_n(static_cast<const float*>(desc.bias), desc.output_channels, bias.data());
}

GivenWeights::GivenWeights(const tw_conv2d_desc& desc, const Filter& filter)
    : data_(desc.weights),
      height_(filter.window.kernel[0]),
      width_(filter.window.kernel[1]),
      inputs_(filter.inputs),
      tap_stride_(sizeof(float) * (desc.weight_order == TW_OHWI ? filter.inputs : 1)),
      input_stride_(sizeof(float) * (desc.weight_order == TW_OHWI ? 1 : filter.taps())) {}

void GivenWeights::pack(Range outputs, const Target& to) const {
  const size_t row = to.width * sizeof(float),
               output_stride = height_ * width_ * inputs_ * sizeof(float);
  // Whichever of the two has adjacent rows is the matrices' depth; the rest make a batch.
  Loop depth = {inputs_, input_stride_, to.input_rows * row},
       other = {width_, tap_stride_, to.kx_rows * row};
  if (to.input_rows != 1) std::swap(depth, other);
  const Matrices matrices = {sizeof(float),
                             depth.length,
                             outputs.size(),
                             depth.src,
                             output_stride,
                             to.panel_rows * row,
                             {other, {height_, width_ * tap_stride_, to.ky_rows * row}, to.groups},
                             outputs.begin * output_stride};
  packing({to.width}, matrices).run(data_, to.first);
}

}  // namespace tw
