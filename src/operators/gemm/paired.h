// Paired products, which pass the peak rate of multiply-adds on CPUs whose vector adders are
// separate.
//
// Winograd's identity for inner products trades one multiplication for two additions:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once for each row, and once for each column. The depth is taken in
// triples, of one such pair and one plain step, which gives both kinds of unit equal work.
//
// The additions lose nothing much only if both sides have the same magnitude. So the weights are
// scaled by powers of two, for each column and for each step of the depth, to a mean square near 1.
// Each row takes the depth's scales the other way, and then a scale of its own, as it is copied
// ("prepared"). A row that has no such scale, as with an infinity, gets a plain sum.
#pragma once

#include <memory>
#include <vector>

#include "src/operators/gemm/panels.h"

namespace tw {

class PairedPanels : public Panels {
 public:
  // Null if the weights are written, not finite or too uneven for the error bound. The rows of
  // `plain` run over this many taps.
  static std::shared_ptr<const PairedPanels> create(const Panels& plain, size_t taps,
                                                    const PairedKernel& kernel);

  PairedPanels(const PairedKernel& paired, size_t given_depth, size_t columns);

  // The weights that it was made from, exactly.
  std::shared_ptr<const Panels> unpair(const IgemmKernel& plain) const;
  bool operator==(const PairedPanels& other) const;

  size_t last_triples() const {
    return rows() % kChunkFloats / 3 + (rows() % kChunkFloats == 0 ? kChunkTriples : 0);
  }
  // With its header.
  size_t prepared_row_bytes() const {
    return odd_lines(sizeof(RowHeader) + depth_scales.size() * sizeof(float));
  }

  const PairedKernel& kernel;
  const size_t depth;                              // its rows have some zeros more
  std::vector<float> column_scales, column_terms;  // padded
  std::vector<float> depth_scales;                 // in the order of a prepared row

 private:
  // Where a step of the depth lies in a prepared row, and in a panel.
  struct Place {
    size_t in_row, in_panel;
  };
  Place place_of(size_t step) const;
  bool fill(const Panels& plain, std::span<const float> scales_by_step);
};

// The slots that one row of such a product takes, its preparation included.
double paired_row_slots(const PairedKernel& kernel, size_t depth, size_t columns);

}  // namespace tw
