#include "src/operators/gemm/prepared.h"

#include <algorithm>
#include <cmath>

#include "src/dispatch/machine.h"
#include "src/operators/gemm/written_weights.h"
#include "src/runtime/intern.h"

namespace tw {

// Each side is rounded to a step, which is its norm over kInt16Norm unless its largest value sets
// it.
double int16_error(size_t depth) {
  constexpr double kLeastSteps = 128;
  return std::sqrt(2 * std::max<double>(depth, kLeastSteps) / 12) / kInt16Norm;
}

const PreparedKernel& paired_kernel() {
  return *find_kernel<PreparedKernel>([](const PreparedKernel& k) { return k.word_values == 1; });
}

const PreparedKernel& int16_kernel() {
  const auto kernels =
      find_kernels<PreparedKernel>([](const PreparedKernel& k) { return k.word_values == 2; });
  const bool has_adders = (machine().features & feature::kSeparateAdders) != 0;
  const auto suited = std::ranges::find(kernels, has_adders, &PreparedKernel::paired);
  return suited != kernels.end() ? **suited : *kernels[0];
}

const char* algorithm_of(const PreparedKernel& kernel) {
  return kernel.word_values == 1 ? "paired" : "int16";
}

double preparing_slots(const PreparedKernel& kernel, size_t depth) {
  constexpr double kVectorSlots = 12, kRowSlots = 30;
  return kVectorSlots * divide_up(depth, kernel.lanes) + kRowSlots;
}

double prepared_row_slots(const PreparedKernel& kernel, size_t depth, size_t columns) {
  // A tile of one vector waits for its loads.
  constexpr double kNarrowPenalty = 0.6, kSumSlots = 5;
  const size_t vectors = divide_up(columns, kernel.lanes);
  const double triples = PreparedPanels::layout(kernel, depth, columns).rows() / 3.0;
  return (vectors + vectors % 2 * kNarrowPenalty) * (kernel.triple_slots * triples + kSumSlots) +
         preparing_slots(kernel, depth);
}

PanelLayout PreparedPanels::layout(const PreparedKernel& kernel, size_t depth, size_t columns) {
  return {kernel, round_up(divide_up(depth, kernel.word_values), kGroupWords), columns};
}

PreparedPanels::PreparedPanels(const PreparedKernel& chosen, std::span<const float> step_scales,
                               size_t columns)
    : Panels(layout(chosen, step_scales.size(), columns), 1),
      kernel(chosen),
      depth(step_scales.size()),
      column_scales(columns + kMaxLanes),
      column_terms(columns + kMaxLanes),
      depth_scales(std::max(rows() * kernel.word_values,
                            round_up(depth, kernel.lanes * kernel.word_values))) {
  std::ranges::copy(step_scales, depth_scales.begin());
}

PrepareArgs PreparedPanels::preparing(const float* const* rows, std::byte* prepared,
                                      size_t stride) const {
  return {.rows = rows,
          .count = 0,
          .depth = depth,
          .words = this->rows(),
          .depth_scales = depth_scales.data(),
          .prepared = reinterpret_cast<RowHeader*>(prepared),
          .prepared_stride = stride};
}

std::shared_ptr<const PreparedPanels> PreparedPanels::create(const Panels& plain, size_t taps,
                                                             const PreparedKernel& kernel) {
  if (are_written(plain, taps)) return nullptr;
  const std::optional<Balance> balance = Balance::of(plain, plain.rows());
  auto made =
      balance ? (kernel.word_values == 1 ? create_paired : create_int16)(plain, *balance, kernel)
              : nullptr;
  if (!made) return nullptr;
  const std::string key = algorithm_of(kernel) + made->fingerprint();
  return intern(std::move(made), key);
}

bool PreparedPanels::operator==(const PreparedPanels& other) const {
  return &kernel == &other.kernel && depth == other.depth && column_scales == other.column_scales &&
         depth_scales == other.depth_scales && Panels::operator==(other);
}

std::shared_ptr<const PreparedPanels> PreparedCopies::get(const Panels& plain, size_t taps,
                                                          const PreparedKernel& kernel,
                                                          const PlanOptions& options) const {
  if (!PreparedPanels::layout(kernel, plain.rows(), plain.columns())
           .fits(1, options.max_weight_bytes))
    return nullptr;
  return cache_.get(kernel.name, [&] { return PreparedPanels::create(plain, taps, kernel); });
}

}  // namespace tw
