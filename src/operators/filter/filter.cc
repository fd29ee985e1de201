#include "src/operators/filter/filter.h"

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

std::vector<float> channel_scales(const tw_arithmetic& given, size_t channels) {
  check_scale(given.input.scale, "input");
  check_scale(given.output.scale, "output");
  const size_t count = given.weight_scale_count;
  if (count != 1 && count != channels) {
    invalid("weight_scale_count is %zu: it must be 1, or the %zu output channels", count, channels);
  }
  non_null(given.weight_scales, "weight_scales");
  std::vector<float> scales(channels + kMaxLanes);
  for (size_t i = 0; i < channels; ++i) {
    check_scale(given.weight_scales[i % count], "weight");
    scales[i] = bounded_scale(double{given.input.scale} * given.weight_scales[i % count] /
                              given.output.scale);
  }
  return scales;
}

}  // namespace

Filter::Filter(const tw_conv2d_desc& desc, const Window& slides)
    : FilterShape{.window = slides, .groups = desc.groups, .inputs = 0, .outputs = 0},
      weight_type(arithmetic_type(desc.arithmetic.weight_type, "arithmetic.weight_type")),
      input(desc.arithmetic.input),
      output(desc.arithmetic.output),
      epilogue{.clamp = check_clamp(desc.clamp)} {
  if ((window.flags & ~tw_window_flags{TW_LARGER_HALF_FIRST}) != 0)
    invalid("window_flags is %#zx: a convolution takes only TW_LARGER_HALF_FIRST", window.flags);

  if (groups == 0) invalid("groups is 0: it must be at least 1");
  check_channels(desc.input_channels, "input_channels", groups);
  check_channels(desc.output_channels, "output_channels", groups);
  if (desc.arithmetic.type != TW_TYPE_NONE)
    type = arithmetic_type(desc.arithmetic.type, "arithmetic.type");
  non_null(desc.weights, "weights");
  if (desc.weight_order != TW_OHWI && desc.weight_order != TW_OIHW) {
    invalid("weight_order is %d: it must be TW_OHWI or TW_OIHW", desc.weight_order);
  }
  inputs = desc.input_channels / groups;
  outputs = desc.output_channels / groups;
  checked_product({desc.output_channels, window.z.kernel, window.kernel[0], window.kernel[1],
                   inputs, sizeof(float)},
                  "the weights");

  // A type that does not go with the weights is the likelier mistake, so it is reported first.
  if (type && is_quantized(*type) != is_quantized(weight_type)) check_type(*type);
  if (is_quantized(weight_type)) {
    check_zero_point(desc.arithmetic.weight_zero_point, weight_type, "weight");
    tw_arithmetic arithmetic = desc.arithmetic;
    if (is_dynamic()) arithmetic.input = arithmetic.output = input = output = {1, 0};
    epilogue.scales = channel_scales(arithmetic, desc.output_channels);
  }
  if (desc.bias != nullptr && (is_dynamic() || !is_quantized(weight_type)))
    epilogue.bias = padded({static_cast<const float*>(desc.bias), desc.output_channels});
  if (is_dynamic()) epilogue.bias.resize(desc.output_channels + kMaxLanes);
  check_type(likely_type());
}

Type Filter::likely_type() const {
  if (type || !is_quantized(weight_type)) return type.value_or(Type::f32);
  const auto [low, high] = std::minmax(input.zero_point, output.zero_point);
  return low >= 0 && (high > 127 || input.zero_point >= 64) ? Type::u8 : Type::s8;
}

void Filter::check_type(Type tensors) const {
  if (is_quantized(tensors) != is_quantized(weight_type) && !is_dynamic()) {
    invalid(
        "%s weights do not go with %s tensors: both must be floats, or both quantized, unless "
        "arithmetic.type is f32",
        traits(weight_type).name, traits(tensors).name);
  }
  if (!is_quantized(tensors)) return;
  check_zero_point(input.zero_point, tensors, "input");
  check_zero_point(output.zero_point, tensors, "output");
}

void Filter::check_channels_of(const tw_layout& tensor) const {
  if (tensor.rank == 0) invalid("input has rank 0: it must end in the input channels");
  if (tensor.dims[tensor.rank - 1] != groups * inputs) {
    invalid("input has shape %s: its last dimension must be the operator's %zu input channels",
            shape_text(tensor).c_str(), groups * inputs);
  }
}

ChannelEpilogue Filter::epilogue_for(Type tensors) const {
  ChannelEpilogue result = epilogue;
  if (!is_quantized(tensors)) return result;
  const Clamp bounds = quantized_bounds(epilogue.clamp, output, tensors);
  result.zero_point = static_cast<float>(output.zero_point);
  result.clamp = {bounds.min - result.zero_point, bounds.max - result.zero_point};
  return result;
}

GivenWeights::GivenWeights(const void* data, tw_weight_order order, const FilterShape& filter)
    : data_(data),
      height_(filter.window.z.kernel * filter.window.kernel[0]),
      width_(filter.window.kernel[1]),
      inputs_(filter.inputs),
      tap_stride_(sizeof(float) * (order == TW_OHWI ? filter.inputs : 1)),
      input_stride_(sizeof(float) * (order == TW_OHWI ? 1 : filter.taps())) {}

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
  CopyPlan(packing({to.width}, matrices)).run(data_, to.first);
}

}  // namespace tw
