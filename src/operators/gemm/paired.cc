#include "src/operators/gemm/paired.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "src/operators/gemm/written_weights.h"
#include "src/runtime/intern.h"

namespace tw {
namespace {

// The kernel takes two triples at a time.
constexpr size_t kRowsAtATime = 6;
// Past this, a row's scale times a column's might overflow.
constexpr float kLargestWeight = 0x1p30F;
// The error follows the norms of a row and a column after the depth's scales, where the bound has
// those before. The products are accurate enough to allow this much between the two.
constexpr float kMostGrowth = 8;
constexpr float kLeastDepthScale = 0x1p-20F, kMostDepthScale = 2;

float nearest_power_of_two(float value) {
  return value >= FLT_MIN ? std::ldexp(1.0F, std::ilogb(value * std::numbers::sqrt2_v<float>))
                          : FLT_MIN;
}

// Calls visit(step of the depth, first column, weights, their count) for each row of each panel.
template <class Visit>
void for_each_panel_row(const Panels& panels, const Visit& visit) {
  for (size_t first = 0; first < panels.columns(); first += panels.panel_columns()) {
    const size_t width = panels.width(first), count = std::min(width, panels.columns() - first);
    for (size_t step = 0; step < panels.rows(); ++step)
      visit(step, first, panels.panel<float>(0, first) + step * width, count);
  }
}

// The root mean square of each column, with each weight divided by both of its scales.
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

// For each step of the depth, the size of its weights once the columns have equal sizes.
std::vector<float> step_scales(const Panels& plain, const std::vector<float>& column_sizes) {
  std::vector<float> inverses(plain.columns()), scales(plain.rows());
  std::ranges::transform(column_sizes, inverses.begin(),
                         [](float size) { return size >= FLT_MIN ? 1 / size : 0; });
  const auto live = static_cast<float>(std::ssize(inverses) - std::ranges::count(inverses, 0.0F));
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
    for (const float sum : sums) scales[step] += sum;
  });
  for (float& scale : scales)
    scale = std::clamp(nearest_power_of_two(std::sqrt(scale / std::max(live, 1.0F))),
                       kLeastDepthScale, kMostDepthScale);
  return scales;
}

}  // namespace

PairedPanels::PairedPanels(const PairedKernel& paired, size_t given_depth, size_t columns)
    : Panels({paired, round_up(given_depth, kRowsAtATime), columns}, 1),
      kernel(paired),
      depth(given_depth),
      column_scales(columns + kMaxLanes),
      column_terms(columns + kMaxLanes),
      depth_scales(round_up(depth, kChunkFloats)) {}

PairedPanels::Place PairedPanels::place_of(size_t step) const {
  const size_t chunk = round_down(step, kChunkFloats),
               triples = chunk + kChunkFloats <= rows() ? kChunkTriples : last_triples();
  const size_t run = (step - chunk) / triples, triple = (step - chunk) % triples;
  return {.in_row = chunk + run * kChunkTriples + triple, .in_panel = chunk + 3 * triple + run};
}

std::shared_ptr<const PairedPanels> PairedPanels::create(const Panels& plain, size_t taps,
                                                         const PairedKernel& kernel) {
  auto made = std::make_unique<PairedPanels>(kernel, plain.rows(), plain.columns());
  // Squares are taken of weights over their column's largest, so that they cannot underflow.
  std::vector<float>& scales = made->column_scales;
  for_each_panel_row(plain, [&](size_t, size_t first, const float* weights, size_t count) {
    float* const largest = &scales[first];
    for (size_t j = 0; j < count; ++j)
      largest[j] = std::abs(weights[j]) > largest[j] ? std::abs(weights[j]) : largest[j];
  });
  if (std::ranges::max(scales) > kLargestWeight) return nullptr;
  for (float& scale : scales) scale = scale != 0 ? nearest_power_of_two(scale) : 0;

  const std::vector<float> before =
      column_sizes(plain, scales, std::vector<float>(plain.rows(), 1));
  if (std::ranges::any_of(before, [](float size) { return std::isnan(size); }) ||
      are_written(plain, taps))
    return nullptr;
  std::vector<float> sizes(before.size());
  std::ranges::transform(before, scales, sizes.begin(), std::multiplies());
  const std::vector<float> by_step = step_scales(plain, sizes),
                           after = column_sizes(plain, scales, by_step);
  const float largest_step = std::ranges::max(by_step);
  for (size_t j = 0; j < after.size(); ++j) {
    if (largest_step * after[j] > kMostGrowth * before[j]) return nullptr;
    if (scales[j] != 0) scales[j] = nearest_power_of_two(scales[j] * after[j]);
  }
  if (!made->fill(plain, by_step)) return nullptr;
  const std::string key = "paired" + made->fingerprint();
  return intern(std::move(made), key);
}

// Returns false if scaling loses a bit of some weight, as it may of a denormal one.
bool PairedPanels::fill(const Panels& plain, std::span<const float> scales_by_step) {
  std::vector<float> inverses(column_scales.size());
  std::ranges::transform(column_scales, inverses.begin(),
                         [](float scale) { return scale != 0 ? 1 / scale : 0; });
  std::vector<size_t> panel_rows(depth);
  for (size_t step = 0; step < depth; ++step) {
    panel_rows[step] = place_of(step).in_panel;
    depth_scales[place_of(step).in_row] = scales_by_step[step];
  }

  unsigned inexact = 0;
  for (size_t first = 0; first < columns(); first += panel_columns()) {
    const size_t stride = width(first), count = std::min(stride, columns() - first);
    float* const target = panel<float>(0, first);
    std::fill_n(target, rows() * stride, 0.0F);
    // A stretch of columns lies in one panel of the plain weights too.
    for (size_t done = 0, length = 0; done < count; done += length) {
      const size_t column = first + done;
      const ChannelWeights source = plain.channel(column);
      length = std::min(count - done, plain.panel_columns() - column % plain.panel_columns());
      for (size_t step = 0; step < depth; ++step) {
        const float *from = source.first + step * source.stride, scale = scales_by_step[step],
                    inverse = 1 / scale;
        float* to = target + panel_rows[step] * stride + done;
        for (size_t j = 0; j < length; ++j) {
          to[j] = from[j] * inverses[column + j] * inverse;
          inexact |= to[j] * scale * column_scales[column + j] != from[j] ? 1 : 0;
        }
      }
    }
    std::vector<double> terms(count);
    for (const float* even = target; even != target + rows() * stride;
         even += kRowsAtATime * stride) {
      const float* odd = even + 3 * stride;
      for (size_t j = 0; j < count; ++j)
        terms[j] += double{odd[j]} * odd[stride + j] - double{even[j]} * even[stride + j];
    }
    std::ranges::transform(terms, &column_terms[first],
                           [](double term) { return static_cast<float>(term); });
  }
  return inexact == 0;
}

std::shared_ptr<const Panels> PairedPanels::unpair(const IgemmKernel& plain) const {
  std::vector<float> matrix(depth * columns());
  for (size_t step = 0; step < depth; ++step) {
    const Place place = place_of(step);
    for (size_t first = 0; first < columns(); first += panel_columns()) {
      const float* from = panel<float>(0, first) + place.in_panel * width(first);
      for (size_t j = first; j < std::min(first + panel_columns(), columns()); ++j)
        matrix[step * columns() + j] =
            from[j - first] * depth_scales[place.in_row] * column_scales[j];
    }
  }
  return PanelLayout(plain, depth, columns())
      .pack(matrix.data(), columns() * sizeof(float), sizeof(float));
}

bool PairedPanels::operator==(const PairedPanels& other) const {
  return &kernel == &other.kernel && depth == other.depth && column_scales == other.column_scales &&
         depth_scales == other.depth_scales && Panels::operator==(other);
}

double paired_row_slots(const PairedKernel& kernel, size_t depth, size_t columns) {
  // A tile of one vector waits for its loads.
  constexpr double kNarrowPenalty = 0.6, kSumSlots = 3, kPrepareSlots = 12, kRowSlots = 60;
  const size_t vectors = divide_up(columns, kernel.lanes);
  const double triples = round_up(depth, kRowsAtATime) / 3.0;
  return (vectors + vectors % 2 * kNarrowPenalty) * (kernel.triple_slots * triples + kSumSlots) +
         kPrepareSlots * round_up(depth, kChunkFloats) / kernel.lanes + kRowSlots;
}

}  // namespace tw
