// Two ways past the peak rate of multiply-adds in f32. Both change constant weights once, and each
// row of the left operand as it is copied ("prepared").
//
// Pairing is for CPUs whose vector adders are separate. Winograd's identity for inner products
// trades one multiplication for two additions:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once for each row, and once for each column. The depth is taken in
// triples, of one such pair and one plain step, which gives both kinds of unit equal work. In f32
// the additions lose nothing much only if both sides have the same magnitude, so rows and columns
// are scaled by powers of two, to a mean square near 1.
//
// The fast precision rounds both sides to int16, which many CPUs multiply at twice the rate. Rows
// and columns are scaled to a 2-norm of 46,000, so by Cauchy-Schwarz no sum overflows int32, at any
// depth. It can be paired too, and there the identity is exact.
//
// Either way, each step of the depth has a scale that evens out the weights, and that the rows take
// the other way. A row that cannot be scaled, as with an infinity, gets a plain sum.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "src/operators/gemm/balance.h"
#include "src/operators/operator.h"
#include "src/runtime/shared_state.h"

namespace tw {

// The RMS error of a product in int16, over that of its outputs, and what the API allows a layer.
double int16_error(size_t depth);
inline constexpr double kMostFastError = 1.5e-3;
// On any data, over the sum of an output's |weights| times the largest |input| in its window.
inline constexpr double kFastErrorBound = 1e-2;
inline constexpr size_t kLongestInt16Sum = 26'000;  // which keeps to kMostFastError
// A smaller estimated gain is not worth the accuracy.
inline constexpr double kLeastFastGain = 1.05;

const PreparedKernel& paired_kernel();
const PreparedKernel& int16_kernel();
const char* algorithm_of(const PreparedKernel& kernel);

// The slots that preparing one row takes, and those with its products too.
double preparing_slots(const PreparedKernel& kernel, size_t depth);
double prepared_row_slots(const PreparedKernel& kernel, size_t depth, size_t columns);

// Its rows are words.
class PreparedPanels : public Panels {
 public:
  // Null if the weights are written, not finite or too uneven for the error bound. The rows of
  // `plain` run over this many taps.
  static std::shared_ptr<const PreparedPanels> create(const Panels& plain, size_t taps,
                                                      const PreparedKernel& kernel);

  // With a scale for each step of the depth, and no weights yet.
  PreparedPanels(const PreparedKernel& chosen, std::span<const float> step_scales, size_t columns);
  static PanelLayout layout(const PreparedKernel& kernel, size_t depth, size_t columns);

  // Sets `count` columns of one panel of int16, from rows of floats that are `stride` apart.
  // Returns their worst error, in the terms of kFastErrorBound.
  float quantize(size_t first, size_t count, const float* weights, size_t stride);
  // The weights that paired floats were made from, exactly.
  std::shared_ptr<const Panels> unpair(const IgemmKernel& plain) const;
  bool operator==(const PreparedPanels& other) const;

  // With its header. A row of int16 uses only half, unless it could not be scaled.
  size_t prepared_row_bytes() const {
    return odd_lines(sizeof(RowHeader) + depth_scales.size() * sizeof(float));
  }
  // The count is still to be set.
  PrepareArgs preparing(const float* const* rows, std::byte* prepared, size_t stride) const;

  const PreparedKernel& kernel;
  const size_t depth;                  // in values; its rows have some zeros more
  std::vector<float> column_scales;    // padded
  std::vector<uint32_t> column_terms;  // padded
  std::vector<float> depth_scales;     // padded

 private:
  static std::unique_ptr<PreparedPanels> create_paired(const Panels& plain, const Balance& balance,
                                                       const PreparedKernel& kernel);
  static std::unique_ptr<PreparedPanels> create_int16(const Panels& plain, const Balance& balance,
                                                      const PreparedKernel& kernel);
  bool fill_paired(const Panels& plain);
};

// Prepared forms that an operator holds beside its plain weights, while some plan uses them.
class PreparedCopies {
 public:
  // Null as from PreparedPanels::create, or if the options leave no room for a copy.
  std::shared_ptr<const PreparedPanels> get(const Panels& plain, size_t taps,
                                            const PreparedKernel& kernel,
                                            const PlanOptions& options) const;

 private:
  SharedCache<PreparedPanels> cache_;
};

// Whether a matrix's largest weights are enough for int16, which takes far smaller ones for zero.
bool suits_int16(const Balance& balance);

}  // namespace tw
