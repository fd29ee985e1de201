#include "src/operators/quantized/weights.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "src/dispatch/machine.h"
#include "src/runtime/intern.h"

namespace tw {
namespace {

bool fit_in_bytes(const CentredWeights& weights) {
  return weights.lowest >= -128 && weights.highest <= 127;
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
      all.least = value < all.least ? value : all.least,
      all.most = value > all.most ? value : all.most;
    }
    all.sum += sum, all.magnitudes += magnitudes;
  }
  return all;
}

// Puts the term of a column's `count` weights in the step before them.
void add_paired_term(int16_t* weights, size_t count) {
  uint32_t term = 0;
  for (size_t k = 0; k + 6 <= count; k += 6)
    term -= static_cast<uint32_t>(weights[k] * weights[k + 2] + weights[k + 1] * weights[k + 3]);
  std::memcpy(weights - 2, &term, sizeof term);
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

const IntegerGemmKernel& integer_kernel(Type weights, bool paired) {
  const auto kernels = find_kernels<IntegerGemmKernel>(
      [&](const IntegerGemmKernel& k) { return k.b == weights && is_paired(k) == paired; });
  return **std::ranges::max_element(kernels, {}, &IntegerGemmKernel::step_values);
}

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
    const CopySpec to_ohwi = {
        1,
        {{desc.output_channels, depth, depth}, {taps, 1, filter.inputs}, {filter.inputs, taps, 1}}};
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
      worst = std::max(
          {worst, positive * above + negative * below, positive * below + negative * above});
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
    invalid("with this depth and these weights, a sum could reach %lld and overflow int32", worst);
}

IntegerWeights::IntegerWeights(const Filter& filter, CentredWeights centred)
    : offset(filter.is_dynamic() && !fit_in_bytes(centred) ? centred.lowest + 128 : 0),
      kernel(integer_kernel(filter.is_dynamic() || fit_in_bytes(centred) ? Type::s8 : Type::s16)),

      filter_(filter),
      centred_(std::move(centred)) {
  std::vector<int16_t>& values = centred_.values;
  if (offset != 0) {
    for (int16_t& value : values) value = static_cast<int16_t>(value - offset);
    ones = pack_direct<int8_t>(std::vector<int16_t>(filter.depth(), 1), 1);
  }
  panels = kernel.b == Type::s8 ? pack_direct<int8_t>(values, filter.groups)
                                : pack_direct<int16_t>(values, filter.groups);
  if (winograd_obstacle() != nullptr) centred_.values = std::vector<int16_t>();
}

template <class T>
std::shared_ptr<const Panels> IntegerWeights::pack_direct(std::span<const int16_t> values,
                                                          size_t groups) const {
  const size_t given = need_bands() ? run() : filter_.depth(),
               padded = round_up(given, kernel.step_values);
  const size_t runs = values.size() / given, depth = filter_.depth() / given * padded;
  std::vector<T> narrowed(runs * padded);
  for (size_t i = 0; i < runs; ++i) std::copy_n(&values[i * given], given, &narrowed[i * padded]);
  const PanelLayout layout(kernel, depth, values.size() / filter_.depth() / groups);
  const size_t column = depth * sizeof(T);
  return layout.pack(narrowed.data(), sizeof(T), column,
                     {{groups, layout.columns() * column, layout.bytes()}});
}

bool IntegerWeights::suit_bands() const {
  const Window& window = filter_.window;
  return window.axes != 3 && filter_.taps() > 1 && window.dilation[1] == 1 &&
         window.stride[1] <= window.kernel[1];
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

PanelLayout IntegerWeights::winograd_layout(const IntegerGemmKernel& gemm) const {
  return {gemm, 36 * (round_up(filter_.inputs, 2) + (is_paired(gemm) ? 2 : 0)), filter_.outputs};
}

std::shared_ptr<const Panels> IntegerWeights::transformed(const IntegerGemmKernel& gemm) const {
  return cache_.get(gemm.name, [&] {
    const PanelLayout layout = winograd_layout(gemm);
    const size_t inputs = filter_.inputs, plane = layout.rows() / 36,
                 first = is_paired(gemm) ? 2 : 0;
    auto panels = std::make_unique<Panels>(layout, filter_.groups);
    // A panel at a time, so that what is not yet packed stays in cache.
    std::vector<int16_t> half(18 * inputs), planes(layout.panel_columns() * layout.rows());
    const int16_t* given = centred_.values.data();
    for (size_t group = 0; group < filter_.groups; ++group) {
      for (size_t column = 0; column < filter_.outputs; column += layout.panel_columns()) {
        const size_t count = std::min(layout.panel_columns(), filter_.outputs - column);
        for (size_t output = 0; output < count; ++output, given += 9 * inputs) {
          transform(given, 3 * inputs, half.data(), 3 * inputs, 3 * inputs);
          for (size_t i = 0; i < 6; ++i)
            transform(&half[i * 3 * inputs], inputs, &planes[(output * 6 + i) * 6 * plane + first],
                      plane, inputs);
        }
        for (size_t i = 0; first != 0 && i < 36 * count; ++i)
          add_paired_term(&planes[i * plane + first], plane - first);
        CopyPlan(PanelLayout(gemm, layout.rows(), count)
                     .packing(sizeof(int16_t), layout.rows() * sizeof(int16_t)))
            .run(planes.data(), panels->panel(group, column));
      }
    }
    const std::string key = "panels" + panels->fingerprint();
    return intern(std::move(panels), key);
  });
}

}  // namespace tw
