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
std::shared_ptr<const Panels> pack(const std::vector<T>& values, size_t groups, size_t depth,
                                   const PanelLayout& layout) {
  const size_t column = depth * sizeof(T);
  return layout.pack(values.data(), sizeof(T), column, {{groups, layout.columns() * column, layout.bytes()}});
}

struct Summary {
  int64_t sum = 0, magnitudes = 0;
  int16_t least = 0, most = 0;
};

// Pieces that are short enough for int32 let the compiler use vectors.
Summary summarize(std::span<const int16_t> values) {
  constexpr size_t kPiece = 1 << 16;
  Summary all;
  for (size_t first = 0; first < values.size(); first += kPiece) {
    int32_t sum = 0, magnitudes = 0;
    for (const int16_t value : values.subspan(first, std::min(kPiece, values.size() - first))) {
      sum += value, magnitudes += std::max(value, static_cast<int16_t>(-value));
      all.least = value < all.least ? value : all.least, all.most = value > all.most ? value : all.most;
    }
    all.sum += sum, all.magnitudes += magnitudes;
  }
  return all;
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
      bias(desc.output_channels + kMaxLanes),
      sums(bias.size()) {
  if (desc.bias != nullptr && !filter.is_dynamic())
    std::copy_n(static_cast<const int32_t*>(desc.bias), desc.output_channels, bias.data());
  const int flip = -lowest_value(filter.weight_type),
            zero = desc.arithmetic.weight_zero_point + flip;

  const size_t depth = filter.depth(), taps = filter.taps();
  const auto* given = static_cast<const uint8_t*>(desc.weights);
  std::vector<uint8_t> ordered;
  if (desc.weight_order != TW_OHWI && taps > 1 && filter.inputs > 1) {
    ordered.resize(values.size());
    const CopySpec to_ohwi = {1, {{desc.output_channels, depth, depth}, {taps, 1, filter.inputs}, {filter.inputs, taps, 1}}};
    CopyPlan({.zeros = {}, .copies = {to_ohwi}}, true).run(given, ordered.data());
    given = ordered.data();
  }
  for (size_t output = 0; output < desc.output_channels; ++output, given += depth) {
    int16_t* const channel = &values[output * depth];
    for (size_t i = 0; i < depth; ++i) channel[i] = static_cast<int16_t>((given[i] ^ flip) - zero);

    const auto [sum, magnitudes, least, most] = summarize({channel, depth});
    const int64_t positive = (magnitudes + sum) / 2, negative = magnitudes - positive;
    for (const Type type : {Type::s8, Type::u8}) {
      const int64_t below = filter.input.zero_point - lowest_value(type), above = 255 - below;
      int64_t& worst = worst_sums[type == Type::u8 ? 1 : 0];
      worst = std::max({worst, positive * above + negative * below, positive * below + negative * above});
    }
    sums[output] = static_cast<int32_t>(sum);
    loosest_bound = std::max(loosest_bound, magnitudes * 255);
    largest_bias = std::max(largest_bias, std::abs(int64_t{bias[output]}));
    lowest = std::min<int>(lowest, least), highest = std::max<int>(highest, most);
  }
}

void CentredWeights::check_overflow(Type tensors) const {
  // Floats may get any zero point.
  const long long worst =
      is_quantized(tensors) ? worst_sums[tensors == Type::u8 ? 1 : 0] : loosest_bound;
  if (worst > INT32_MAX)
    invalid(
        "with this depth and these weights, a sum could reach %lld and overflow int32",
        worst);
}

IntegerWeights::IntegerWeights(const Filter& filter, CentredWeights centred)
    : offset(filter.is_dynamic() && !fit_in_bytes(centred) ? centred.lowest + 128 : 0),
      kernel(kernel_for(filter.is_dynamic() || fit_in_bytes(centred) ? Type::s8 : Type::s16)),
      winograd_kernel(kernel_for(Type::s16)),
      filter_(filter),
      centred_(std::move(centred)) {
  std::vector<int16_t>& values = centred_.values;
  if (offset != 0) {
    for (int16_t& value : values) value = static_cast<int16_t>(value - offset);
    ones = pack_direct<int8_t>(std::vector<int16_t>(filter.depth(), 1), 1);
  }
  panels = kernel.b == Type::s8 ? pack_direct<int8_t>(values, filter.groups) : pack_direct<int16_t>(values, filter.groups);
  if (winograd_obstacle() != nullptr) centred_.values = std::vector<int16_t>();
}

template <class T>
std::shared_ptr<const Panels> IntegerWeights::pack_direct(std::span<const int16_t> values, size_t groups) const {
  const size_t given = need_bands() ? run() : filter_.depth(), padded = round_up(given, kernel.step_values);
  const size_t runs = values.size() / given, depth = filter_.depth() / given * padded;
  std::vector<T> narrowed(runs * padded);
  for (size_t i = 0; i < runs; ++i) std::copy_n(&values[i * given], given, &narrowed[i * padded]);
  return pack(narrowed, groups, depth, PanelLayout(kernel, depth, values.size() / filter_.depth() / groups));
}

bool IntegerWeights::suit_bands() const {
  const Window& window = filter_.window;
  return window.axes != 3 && filter_.taps() > 1 && window.dilation[1] == 1 && window.stride[1] <= window.kernel[1];
}

std::vector<int32_t> IntegerWeights::bias(int shift) const {
  std::vector<int32_t> result(centred_.bias.size());
  for (size_t i = 0; i < centred_.bias.size(); ++i)
    result[i] = static_cast<int32_t>((centred_.has_wide_bias() ? 0 : centred_.bias[i]) -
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
                 outputs = filter_.groups * filter_.outputs;
    std::vector<int16_t> half(18 * inputs), planes(outputs * 36 * plane);
    for (size_t output = 0; output < outputs; ++output) {
      transform(&centred_.values[output * 9 * inputs], 3 * inputs, half.data(), 3 * inputs,
                3 * inputs);
      for (size_t i = 0; i < 6; ++i)
        transform(&half[i * 3 * inputs], inputs, &planes[(output * 6 + i) * 6 * plane], plane,
                  inputs);
    }
    return pack(planes, filter_.groups, 36 * plane, winograd_layout());
  });
}

}  // namespace tw
