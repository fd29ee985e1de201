#include "src/operators/winograd/guard.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "src/dispatch/machine.h"
#include "src/operators/filter/direct.h"

namespace tw {
namespace {

// Smaller inputs may vanish from the energy, which is a sum of squares.
constexpr float kSmallestMeasured = 0x1p-60F;
// However small its weights are, a channel is an outlier once it passes the others by this much
// more.
constexpr float kLeastImportance = 0x1p-8F;

// The API bounds an output's error by 1e-4 of its weights' magnitudes times its window's largest
// input. Roundings usually add up like a random walk, but in step when the products are all alike.
// Each constant is about twice what outliers and weights chosen to do harm have been seen to need.
float quiet_ratio(const WinogradBlocking& blocking, const WeightStatistics& weights) {
  constexpr double kErrorBound = 1e-4, kRandomRounding = 7e-8, kAlikeRounding = 1.5e-8;
  // In int16, each channel's error follows the norm of them all.
  constexpr double kDeviations = 6;
  if (blocking.source == WeightSource::int16)
    return static_cast<float>(kDeviations * blocking.tile.amplification() *
                              int16_error(blocking.depth()) * weights.concentration /
                              kFastErrorBound);
  const double count = roundings(blocking.depth(), blocking.sum_block);
  const double error = kRandomRounding * std::sqrt(count) * weights.concentration +
                       kAlikeRounding * count * weights.coherence;
  return static_cast<float>(blocking.tile.amplification() * error / kErrorBound);
}

// A few positions such that every window along an axis holds one: each `kernel`th, and perhaps one
// more for windows that the padding cuts short.
struct Probes {
  Probes(const TileAxis& axis, size_t outputs, Range live)
      : first(std::min(axis.kernel, live.end) - 1), last((outputs - 1) * axis.stride) {
    cover = !live.empty() && first >= live.begin && last < live.end;
    size_t next = first;
    for (; cover && next < live.end; next += axis.kernel) ++count;
    needs_last = next - axis.kernel < last;
  }

  size_t first, last, count = 0;
  bool cover;  // false if a window is all padding
  bool needs_last;
};

}  // namespace

OutlierGuard::OutlierGuard(const ConvRequest& request, const WinogradWeights& weights,
                           const WinogradBlocking& blocking, size_t& scratch_bytes)
    : filter_(request.filter),
      tile_(blocking.tile),
      quiet_ratio_(quiet_ratio(blocking, weights.statistics())),
      importance_(weights.statistics().input_importance),
      scan_(*find_kernel<ScanKernel>()),
      product_(as_product(request, weights.packed())),
      direct_(product_, request.tensors.input(), kMaxTileRows, scratch_bytes) {}

ScanArgs OutlierGuard::scan_row(const RunInput& input, size_t row, const float* scales) const {
  return {.x = input.at(row, input.columns.begin),
          .stride = input.column_stride,
          .pixels = input.columns.size(),
          .channels = filter_.inputs,
          .scales = scales};
}

bool OutlierGuard::probes_exceed(const TileRun& run, const RunInput& input, const float* scales,
                                 float bound) const {
  const Probes down(tile_.h, run.rows, input.rows), across(tile_.w, run.columns, input.columns);
  if (!down.cover || !across.cover) return false;
  const auto all_exceed = [&](size_t row, size_t column, size_t count) {
    const ScanArgs probes = {input.at(row, column), tile_.w.kernel * input.column_stride, count,
                             filter_.inputs, scales};
    return scan_.exceeding(probes, bound) == bits({0, count});
  };
  for (size_t i = 0; i < down.count + (down.needs_last ? 1 : 0); ++i) {
    const size_t row = i < down.count ? down.first + i * tile_.h.kernel : down.last;
    if (!all_exceed(row, across.first, across.count)) return false;
    if (across.needs_last && !all_exceed(row, across.last, 1)) return false;
  }
  return true;
}

// Marks the outputs whose windows hold nothing above the bound.
void OutlierGuard::mark_quiet(const TileRun& run, std::span<const RunInput> inputs,
                              const float* scales, float bound, uint64_t* quiet) const {
  const auto &h = tile_.h, &w = tile_.w;
  uint64_t loud[kMaxReach];
  std::fill_n(loud, h.reach(run.rows), 0);
  for (const RunInput& input : inputs) {
    for (size_t row = input.rows.begin; row < input.rows.end && !input.is_padding(); ++row)
      loud[row] |= scan_.exceeding(scan_row(input, row, scales), bound) << input.columns.begin;
  }
  const uint64_t window = bits({0, w.kernel});
  for (size_t i = 0; i < run.rows; ++i) {
    uint64_t columns = 0;
    for (size_t tap = 0; tap < h.kernel; ++tap) columns |= loud[i * h.stride + tap];
    for (size_t j = 0; j < run.columns; ++j) {
      quiet[i] |= static_cast<uint64_t>((columns >> (j * w.stride) & window) == 0) << j;
    }
  }
}

void OutlierGuard::compute(const ProductDriver::Operands& operands, size_t group,
                           const TileRun& run, const uint64_t* outputs, bool all_zero,
                           Range channels, std::byte* scratch) const {
  Pixel pixels[kMaxTileRows];
  size_t count = 0;
  const auto flush = [&] {
    direct_.compute(operands, group, {pixels, count}, channels, all_zero, scratch);
    count = 0;
  };
  for (size_t i = 0; i < run.rows; ++i) {
    for (uint64_t left = outputs[i]; left != 0; left &= left - 1) {
      const size_t j = std::countr_zero(left);
      pixels[count++] = {run.n, run.y + i * tile_.h.dilation, run.x + j * tile_.w.dilation};
      if (count == direct_.kernel().max_rows) flush();
    }
  }
  if (count != 0) flush();
}

void OutlierGuard::check(const ProductDriver::Operands& operands, size_t group, const TileRun& run,
                         std::span<const RunInput> inputs, float energy, Range channels,
                         Withheld& withheld, std::byte* scratch) const {
  withheld.any = false;
  if (std::isfinite(energy)) {
    const float bound = std::max(std::sqrt(energy) * quiet_ratio_, kSmallestMeasured);
    const float* importance = importance_.empty() ? nullptr : &importance_[group * filter_.inputs];
    // The energy is not scaled, so passing this test passes both of those below.
    for (const RunInput& input : inputs) {
      if (probes_exceed(run, input, importance, bound)) [[likely]]
        return;
    }
    std::fill_n(withheld.rows, run.rows, 0);
    mark_quiet(run, inputs, nullptr, bound, withheld.rows);
    if (importance != nullptr) {
      float scaled_bound = bound * kLeastImportance;
      for (const RunInput& input : inputs) {
        for (size_t row = input.rows.begin; row < input.rows.end; ++row)
          scaled_bound = std::max(scaled_bound,
                                  scan_.largest(scan_row(input, row, importance)) * quiet_ratio_);
      }
      mark_quiet(run, inputs, importance, scaled_bound, withheld.rows);
    }
  } else {
    std::fill_n(withheld.rows, run.rows, bits({0, run.columns}));
  }
  withheld.any = std::any_of(withheld.rows, withheld.rows + run.rows, std::identity());
  if (!withheld.any) return;

  // Windows of zeros, as in a black border, need no products.
  uint64_t zero[kMaxPoints] = {}, others[kMaxPoints];
  mark_quiet(run, inputs, nullptr, 0, zero);
  for (size_t i = 0; i < run.rows; ++i) others[i] = withheld.rows[i] & ~zero[i];
  compute(operands, group, run, zero, true, channels, scratch);
  compute(operands, group, run, others, false, channels, scratch);
}

}  // namespace tw
