#include "src/operators/gemm/panels.h"

#include <algorithm>
#include <cstring>

#include "src/dispatch/machine.h"
#include "src/operators/conversion.h"
#include "src/operators/layout/packing.h"
#include "src/runtime/intern.h"

namespace tw {

size_t block_floats() { return machine().l2_bytes / 4 / sizeof(float); }

double row_slots(const IgemmKernel& kernel, size_t taps, size_t depth, size_t columns) {
  constexpr double kLaneSumSlots = 8;
  if (kernel.column_step == 1)
    return columns * (1.2 * taps * divide_up(depth, kernel.lanes) + kLaneSumSlots);
  // A tile with few sums waits for their latency, and one with few vectors for its loads.
  const size_t vectors = divide_up(columns, kernel.lanes);
  const double width = std::clamp<size_t>(vectors, 1, kernel.panel_columns / kernel.lanes);
  return (1 + 0.1 / width + 1 / (width * kernel.max_rows)) * taps * depth * vectors;
}

const IgemmKernel& choose_kernel(Type weights, size_t taps, size_t depth, size_t columns,
                                 double dot_penalty) {
  const auto kernels =
      find_kernels<IgemmKernel>([&](const IgemmKernel& k) { return k.weights == weights; });
  return **std::ranges::min_element(kernels, {}, [&](const IgemmKernel* k) {
    return row_slots(*k, taps, depth, columns) * (k->column_step == 1 ? dot_penalty : 1);
  });
}

PanelLayout::PanelLayout(const IgemmKernel& kernel, size_t rows, size_t columns)
    : element_(size_of(kernel.weights)),
      panel_columns_(kernel.panel_columns),
      step_rows_(1),
      given_rows_(rows),
      rows_(rows),
      columns_(columns),
      padded_columns_(round_up(columns, kernel.column_step)) {}

PanelLayout::PanelLayout(const IntegerGemmKernel& kernel, size_t rows, size_t columns)
    : element_(size_of(kernel.b)),
      panel_columns_(kernel.panel_columns),
      step_rows_(kernel.step_values),
      given_rows_(rows),
      rows_(round_up(rows, step_rows_)),
      columns_(columns),
      padded_columns_(round_up(columns, kernel.lanes)) {}

size_t PanelLayout::bytes(size_t matrices) const {
  return checked_product({matrices, rows_, padded_columns_, element_}, "the packed weights");
}

bool PanelLayout::fits(size_t matrices, size_t most_bytes) const {
  return 1.0 * matrices * rows_ * padded_columns_ * element_ <= std::min(most_bytes, kMaxBytes);
}

std::array<Range, 2> PanelLayout::parts() const {
  const size_t whole = round_down(columns_, panel_columns_);
  return {{{0, whole}, {whole, columns_}}};
}

size_t PanelLayout::bytes_to_next(Range rows, Range columns, Corner next) const {
  // A block as wide as this one must still lie inside the panels.
  const size_t column =
      std::min(next.column, columns.begin + round_down(columns_ - columns.end, panel_columns_));
  if (column == columns.begin && next.row <= rows.begin) return 0;
  return ((column - columns.begin) * rows_ + (next.row - rows.begin) * panel_columns_) * element_;
}

Rearrangement PanelLayout::packing(size_t row_stride, size_t column_stride,
                                   const std::vector<Loop>& batch) const {
  Rearrangement work;
  for (const Range columns : parts()) {
    if (columns.empty()) continue;
    const size_t panel = width(columns.begin);
    const Rearrangement part =
        tw::packing({panel, step_rows_, 1, step_rows_ > 1},
                    {element_, given_rows_, columns.size(), row_stride, column_stride,
                     offset(panel), batch, columns.begin * column_stride, offset(columns.begin)});
    work.zeros.insert(work.zeros.end(), part.zeros.begin(), part.zeros.end());
    work.copies.insert(work.copies.end(), part.copies.begin(), part.copies.end());
  }
  return work;
}

std::shared_ptr<const Panels> PanelLayout::pack(const void* matrices, size_t row_stride,
                                                size_t column_stride,
                                                const std::vector<Loop>& batch) const {
  size_t groups = 1;
  for (const Loop& loop : batch) groups *= loop.length;
  auto panels = std::make_unique<Panels>(*this, groups);
  CopyPlan(packing(row_stride, column_stride, batch)).run(matrices, panels->panel(0, 0));
  const std::string key = "panels" + panels->fingerprint();
  return intern(std::move(panels), key);
}

std::string Panels::fingerprint() const {
  std::string text;
  for (const size_t size :
       {element_, panel_columns_, step_rows_, given_rows_, columns_, padded_columns_, groups_})
    text.append(" ").append(std::to_string(size));
  return text + sample_of(storage_.as<void>(), groups_ * group_bytes_);
}

bool Panels::operator==(const Panels& other) const {
  return std::memcmp(storage_.as<void>(), other.storage_.as<void>(), groups_ * group_bytes_) == 0;
}

}  // namespace tw
