#include "src/operators/gemm/balance.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace tw {
namespace {

constexpr float kLargestWeight = 0x1p30F;
constexpr float kLeastDepthScale = 0x1p-20F, kMostDepthScale = 2;

// Calls visit(step of the depth, first column, weights, their count) for each row of each panel.
template <class Visit>
void for_each_panel_row(const Panels& panels, const Visit& visit) {
  for (size_t first = 0; first < panels.columns(); first += panels.panel_columns()) {
    const size_t width = panels.width(first), count = std::min(width, panels.columns() - first);
    for (size_t step = 0; step < panels.rows(); ++step)
      visit(step, first, panels.panel<float>(0, first) + step * width, count);
  }
}

// For each step of the depth, the size of its weights once the columns have equal sizes.
std::vector<float> step_scales(const Panels& plain, const std::vector<float>& column_sizes,
                               size_t steps) {
  std::vector<float> inverses(plain.columns()), scales(steps);
  std::ranges::transform(column_sizes, inverses.begin(),
                         [](float size) { return size >= FLT_MIN ? 1 / size : 0; });
  const auto live = static_cast<float>(std::ssize(inverses) - std::ranges::count(inverses, 0.0F)) *
                    (plain.rows() / steps);
  for_each_panel_row(plain, [&](size_t step, size_t first, const float* weights, size_t count) {
    // Separate sums let the compiler use vectors.
    constexpr size_t kSums = 8;
    float sums[kSums] = {};
    const auto add = [&](size_t lane, size_t j) {
      sums[lane] += weights[j] * inverses[first + j] * (weights[j] * inverses[first + j]);
    };
    for (size_t j = 0; j + kSums <= count; j += kSums) {
      for (size_t lane = 0; lane < kSums; ++lane) add(lane, j + lane);
    }
    for (size_t j = round_down(count, kSums); j < count; ++j) add(0, j);
    for (const float sum : sums) scales[step % steps] += sum;
  });
  for (float& scale : scales)
    scale = std::clamp(nearest_power_of_two(std::sqrt(scale / std::max(live, 1.0F))),
                       kLeastDepthScale, kMostDepthScale);
  return scales;
}

}  // namespace

float nearest_power_of_two(float value) {
  return value >= FLT_MIN ? std::ldexp(1.0F, std::ilogb(value * std::numbers::sqrt2_v<float>))
                          : FLT_MIN;
}

std::vector<float> column_sizes(const Panels& plain, const std::vector<float>& by_column,
                                const std::vector<float>& by_step) {
  std::vector<float> inverses(plain.columns()), sums(plain.columns());
  std::ranges::transform(by_column.begin(), by_column.begin() + std::ssize(inverses),
                         inverses.begin(), [](float scale) { return scale != 0 ? 1 / scale : 0; });
  for_each_panel_row(plain, [&](size_t step, size_t first, const float* weights, size_t count) {
    const float inverse = 1 / by_step[step];
    for (size_t j = 0; j < count; ++j) {
      const float scaled = weights[j] * inverses[first + j] * inverse;
      sums[first + j] += scaled * scaled;
    }
  });
  for (float& sum : sums) sum = std::sqrt(sum / static_cast<float>(plain.rows()));
  return sums;
}

std::optional<Balance> Balance::of(const Panels& plain, size_t steps) {
  // Squares are taken of weights over their column's largest, so that they cannot underflow.
  std::vector<float> scales(plain.columns() + kMaxLanes);
  for_each_panel_row(plain, [&](size_t, size_t first, const float* weights, size_t count) {
    float* const largest = &scales[first];
    for (size_t j = 0; j < count; ++j)
      largest[j] = std::abs(weights[j]) > largest[j] ? std::abs(weights[j]) : largest[j];
  });
  if (std::ranges::max(scales) > kLargestWeight) return std::nullopt;
  for (float& scale : scales) scale = scale != 0 ? nearest_power_of_two(scale) : 0;

  std::vector<float> sizes = column_sizes(plain, scales, std::vector<float>(plain.rows(), 1));
  if (std::ranges::any_of(sizes, [](float size) { return std::isnan(size); })) return std::nullopt;
  std::vector<float> true_sizes(sizes.size());
  std::ranges::transform(sizes, scales, true_sizes.begin(), std::multiplies());
  return Balance{.largest = std::move(scales),
                 .sizes = std::move(sizes),
                 .by_step = step_scales(plain, true_sizes, steps)};
}

}  // namespace tw
