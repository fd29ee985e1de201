#include "src/operators/quantized/weights.h"

#include <algorithm>
#include <cstdlib>

#include "src/dispatch/machine.h"

namespace tw {
namespace {

const IntegerGemmKernel& kernel_for(Type weights) {
  const auto kernels =
      find_kernels<IntegerGemmKernel>([&](const IntegerGemmKernel& k) { return k.b == weights; });
  return **std::ranges::max_element(kernels, {}, &IntegerGemmKernel::step_values);
}

bool fit_in_bytes(const CentredWeights& weights) {
  return weights.lowest >= -128 && weights.highest <= 127;
}

// `values` are [group][output][depth], in the kernel's type.
template <class T>
std::shared_ptr<const Panels> pack(const std::vector<T>& values, const Filter& filter, size_t depth,
                                   const PanelLayout& layout) {
  const size_t column = depth * sizeof(T);
  return layout.pack(values.data(), sizeof(T), column,
                     {{filter.groups, filter.outputs * column, layout.bytes()}});
}

// G applied to three rows of `count` values.
void transform(const int16_t* src, size_t src_stride, int16_t* dst, size_t dst_stride,
               size_t count) {
  for (const auto& [first, second, third] : kIntegerWeightMatrix) {
    for (size_t c = 0; c < count; ++c)
      dst[c] = static_cast<int16_t>(first * src[c] + second * src[src_stride + c] +
                                    third * src[2 * src_stride + c]);
    dst += dst_stride;
  }
}

}  // namespace

CentredWeights::CentredWeights(const tw_conv2d_desc& desc, const Filter& filter)
    : values(desc.output_channels * filter.depth()),
      bias(desc.output_channels),
      sums(desc.output_channels + kMaxLanes) {
  if (desc.bias != nullptr && !filter.is_dynamic())
    std::copy_n(static_cast<const int32_t*>(desc.bias), bias.size(), bias.data());
  const int flip = -lowest_value(filter.weight_type),
            zero = desc.arithmetic.weight_zero_point + flip;

  const size_t taps = filter.taps(), inputs = filter.inputs;
  const bool ohwi = desc.weight_order == TW_OHWI;
  int16_t* next = values.data();
  for (size_t output = 0; output < bias.size(); ++output) {
    const uint8_t* given = static_cast<const uint8_t*>(desc.weights) + output * taps * inputs;
    int64_t sum = 0, magnitudes = 0;
    int least = 0, most = 0;
    for (size_t tap = 0; tap < taps; ++tap) {
      for (size_t i = 0; i < inputs; ++i) {
        const int value = (given[ohwi ? tap * inputs + i : i * taps + tap] ^ flip) - zero;
        *next++ = static_cast<int16_t>(value);
        sum += value, magnitudes += std::abs(value);
        least = std::min(least, value), most = std::max(most, value);
      }
    }
    const int64_t positive = (magnitudes + sum) / 2, negative = magnitudes - positive;
    for (const Type type : {Type::s8, Type::u8}) {
      const int64_t below = filter.input.zero_point - lowest_value(type), above = 255 - below;
      int64_t& worst = worst_sums[type == Type::u8 ? 1 : 0];
      worst = std::max({worst, positive * above + negative * below + bias[output],
                        positive * below + negative * above - bias[output]});
    }
    sums[output] = static_cast<int32_t>(sum);
    loosest_bound = std::max(loosest_bound, magnitudes * 255 + std::abs(int64_t{bias[output]}));
    lowest = std::min(lowest, least), highest = std::max(highest, most);
  }
}

void CentredWeights::check_overflow(Type tensors) const {
  // Floats may get any zero point.
  const long long worst =
      is_quantized(tensors) ? worst_sums[tensors == Type::u8 ? 1 : 0] : loosest_bound;
  if (worst > INT32_MAX)
    invalid(
        "with this depth, these weights and this bias, a sum could reach %lld and overflow int32",
        worst);
}

IntegerWeights::IntegerWeights(const Filter& filter, CentredWeights centred)
    : offset(filter.is_dynamic() && !fit_in_bytes(centred) ? centred.lowest + 128 : 0),
      kernel(kernel_for(filter.is_dynamic() || fit_in_bytes(centred) ? Type::s8 : Type::s16)),
      winograd_kernel(kernel_for(Type::s16)),
      filter_(filter),
      centred_(std::move(centred)) {
  const PanelLayout layout(kernel, filter.depth(), filter.outputs);
  std::vector<int16_t>& values = centred_.values;
  if (offset != 0) {
    for (int16_t& value : values) value = static_cast<int16_t>(value - offset);
    ones = PanelLayout(kernel, filter.depth(), 1)
               .pack(std::vector<int8_t>(filter.depth(), 1).data(), 1, filter.depth());
  }
  panels = kernel.b == Type::s8 ? pack(std::vector<int8_t>(values.begin(), values.end()), filter,
                                       filter.depth(), layout)
                                : pack(values, filter, filter.depth(), layout);
  if (winograd_obstacle() != nullptr) centred_.values = std::vector<int16_t>();
}

std::vector<int32_t> IntegerWeights::bias(int shift) const {
  std::vector<int32_t> result(centred_.bias.size() + kMaxLanes);
  for (size_t i = 0; i < centred_.bias.size(); ++i)
    result[i] = static_cast<int32_t>(centred_.bias[i] -
                                     int64_t{filter_.input.zero_point - shift} * centred_.sums[i]);
  return result;
}

const char* IntegerWeights::winograd_obstacle() const {
  if (filter_.is_dynamic()) return "its input is quantized at run time";
  if (filter_.window.axes == 3) return "on int8 it takes only images";
  for (size_t axis = 0; axis < 2; ++axis) {
    const tw_window& window = filter_.window;
    if (window.kernel[axis] != 3 || window.stride[axis] * window.dilation[axis] != 1)
      return "on int8 it takes only 3x3 kernels, with no stride or dilation";
  }
  return fit_in_bytes(centred_) ? nullptr : "the weights less their zero point do not fit in s8";
}

PanelLayout IntegerWeights::winograd_layout() const {
  return {winograd_kernel, 36 * round_up(filter_.inputs, 2), filter_.outputs};
}

std::shared_ptr<const Panels> IntegerWeights::transformed() const {
  return cache_.get("4x4", [&] {
    const size_t inputs = filter_.inputs, plane = round_up(inputs, 2),
                 outputs = centred_.bias.size();
    std::vector<int16_t> half(18 * inputs), planes(outputs * 36 * plane);
    for (size_t output = 0; output < outputs; ++output) {
      transform(&centred_.values[output * 9 * inputs], 3 * inputs, half.data(), 3 * inputs,
                3 * inputs);
      for (size_t i = 0; i < 6; ++i)
        transform(&half[i * 3 * inputs], inputs, &planes[(output * 6 + i) * 6 * plane], plane,
                  inputs);
    }
    return pack(planes, filter_, 36 * plane, winograd_layout());
  });
}

}  // namespace tw
