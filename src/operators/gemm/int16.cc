// The weights of a product in int16.
#include <algorithm>
#include <bit>
#include <cmath>

#include "src/operators/gemm/prepared.h"

namespace tw {
namespace {

// The squares of a smaller column might underflow.
constexpr float kLeastColumn = 0x1p-60F, kLeastMatrix = 0x1p-36F;
constexpr size_t kWidestPanel = 2 * kMaxLanes;

// A float that this is added to is rounded to an integer, which its low bits then hold.
constexpr float kRounder = 0x1.8p23F;

// The most that a step of a prepared row can be, over the row's largest value.
float largest_row_step(const PreparedPanels& panels) {
  float squares[kMaxLanes] = {}, total = 0;
  for (size_t step = 0; step < panels.depth; ++step) {
    const float square = panels.depth_scales[step] * panels.depth_scales[step];
    squares[step % panels.kernel.lanes] += square, total += square;
  }
  return std::max(std::sqrt(total) / kInt16Norm,
                  std::sqrt(std::ranges::max(squares)) / kInt16Largest);
}

uint32_t products(uint32_t a, uint32_t b) {
  const auto half = [](uint32_t word, int shift) {
    return int32_t{static_cast<int16_t>(word >> shift)};
  };
  return static_cast<uint32_t>(half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16));
}

}  // namespace

bool suits_int16(const Balance& balance) {
  return std::ranges::max(balance.largest) >= kLeastMatrix;
}

std::unique_ptr<PreparedPanels> PreparedPanels::create_int16(const Panels& plain,
                                                             const Balance& balance,
                                                             const PreparedKernel& kernel) {
  if (!suits_int16(balance) || plain.rows() > kLongestInt16Sum) return nullptr;
  auto made = std::make_unique<PreparedPanels>(kernel, balance.by_step, plain.columns());
  // A stretch of columns lies in one panel of each.
  for (size_t column = 0, count = 0; column < plain.columns(); column += count) {
    count =
        std::min({plain.columns() - column, plain.panel_columns() - column % plain.panel_columns(),
                  kernel.panel_columns - column % kernel.panel_columns});
    const ChannelWeights source = plain.channel(column);
    if (!(made->quantize(column, count, source.first, source.stride) <= kFastErrorBound))
      return nullptr;
  }
  return made;
}

float PreparedPanels::quantize(size_t first, size_t count, const float* weights, size_t stride) {
  const size_t start = round_down(first, panel_columns()), row_words = width(start);
  if (first == start) std::fill_n(panel<uint32_t>(0, start), rows() * row_words, 0);
  uint32_t* const words = panel<uint32_t>(0, start) + first - start;

  float squares[kWidestPanel] = {}, largest[kWidestPanel] = {}, inverses[kWidestPanel];
  for (size_t step = 0; step < depth; ++step) {
    const float inverse = 1 / depth_scales[step];
    for (size_t j = 0; j < count; ++j) {
      const float size = std::abs(weights[step * stride + j]) * inverse;
      squares[j] += size * size, largest[j] = size > largest[j] ? size : largest[j];
    }
  }
  for (size_t j = 0; j < count; ++j) {
    const float scale = std::max(std::sqrt(squares[j]) / kInt16Norm, largest[j] / kInt16Largest);
    column_scales[first + j] = largest[j] >= kLeastColumn ? scale : 0;
    inverses[j] = largest[j] >= kLeastColumn ? 1 / scale : 0;
  }
  // The error is largest if all inputs are as large as the largest, and all roundings add up.
  const float row_rounding = largest_row_step(*this) / 2;
  float errors[kWidestPanel] = {}, sums[kWidestPanel] = {};
  for (size_t step = 0; step < depth; ++step) {
    const float scale = depth_scales[step], inverse = 1 / scale;
    uint32_t* const row = words + step / 2 * row_words;
    for (size_t j = 0; j < count; ++j) {
      const float exact = weights[step * stride + j] * inverse * inverses[j],
                  raised = exact + kRounder, rounded = raised - kRounder;
      row[j] |= (std::bit_cast<uint32_t>(raised) & 0xffff) << 16 * (step % 2);
      errors[j] += std::abs(exact - rounded) * scale + std::abs(rounded) * row_rounding;
      sums[j] += std::abs(exact) * scale;
    }
  }
  float worst = 0;
  for (size_t j = 0; j < count; ++j)
    worst = sums[j] != 0 ? std::max(worst, errors[j] / sums[j]) : worst;

  uint32_t terms[kWidestPanel] = {};
  for (const uint32_t* row = words; kernel.paired && row < words + rows() * row_words;
       row += kGroupWords * row_words) {
    for (size_t j = 0; j < count; ++j)
      terms[j] -= products(row[j], row[row_words + j]) +
                  products(row[2 * row_words + j], row[3 * row_words + j]);
  }
  std::copy_n(terms, count, &column_terms[first]);
  return worst;
}

}  // namespace tw
