// The weights of a paired product of f32.
#include <algorithm>
#include <bit>

#include "src/operators/gemm/prepared.h"

namespace tw {

std::unique_ptr<PreparedPanels> PreparedPanels::create_paired(const Panels& plain,
                                                              const Balance& balance,
                                                              const PreparedKernel& kernel) {
  // The error follows the norms of a row and a column after the depth's scales, where the bound has
  // those before. The products are accurate enough to allow this much between the two.
  constexpr float kMostGrowth = 8;
  auto made = std::make_unique<PreparedPanels>(kernel, balance.by_step, plain.columns());
  const std::vector<float> after = column_sizes(plain, balance.largest, balance.by_step);
  const float largest_step = std::ranges::max(balance.by_step);
  for (size_t j = 0; j < after.size(); ++j) {
    if (largest_step * after[j] > kMostGrowth * balance.sizes[j]) return nullptr;
    if (balance.largest[j] != 0)
      made->column_scales[j] = nearest_power_of_two(balance.largest[j] * after[j]);
  }
  return made->fill_paired(plain) ? std::move(made) : nullptr;
}

// Returns false if scaling loses a bit of some weight, as it may of a denormal one.
bool PreparedPanels::fill_paired(const Panels& plain) {
  std::vector<float> inverses(column_scales.size());
  std::ranges::transform(column_scales, inverses.begin(),
                         [](float scale) { return scale != 0 ? 1 / scale : 0; });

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
        const float *from = source.first + step * source.stride, scale = depth_scales[step],
                    inverse = 1 / scale;
        float* to = target + step * stride + done;
        for (size_t j = 0; j < length; ++j) {
          to[j] = from[j] * inverses[column + j] * inverse;
          inexact |= to[j] * scale * column_scales[column + j] != from[j] ? 1 : 0;
        }
      }
    }
    std::vector<double> terms(count);
    for (const float* even = target; even != target + rows() * stride;
         even += kGroupWords * stride) {
      const float* odd = even + 2 * stride;
      for (size_t j = 0; j < count; ++j)
        terms[j] += double{odd[j]} * odd[stride + j] - double{even[j]} * even[stride + j];
    }
    std::ranges::transform(terms, &column_terms[first], [](double term) {
      return std::bit_cast<uint32_t>(static_cast<float>(term));
    });
  }
  return inexact == 0;
}

std::shared_ptr<const Panels> PreparedPanels::unpair(const IgemmKernel& plain) const {
  std::vector<float> matrix(depth * columns());
  for (size_t step = 0; step < depth; ++step) {
    for (size_t first = 0; first < columns(); first += panel_columns()) {
      const float* from = panel<float>(0, first) + step * width(first);
      for (size_t j = first; j < std::min(first + panel_columns(), columns()); ++j)
        matrix[step * columns() + j] = from[j - first] * depth_scales[step] * column_scales[j];
    }
  }
  return PanelLayout(plain, depth, columns())
      .pack(matrix.data(), columns() * sizeof(float), sizeof(float));
}

}  // namespace tw
