// G g Gt, a part at a time, so that weights in Winograd's domain need exist only in cache.
//
// Along each axis, the transform takes the taps as a polynomial and evaluates it at the points. The
// values at zero and infinity are just the first tap and the last, and the other points come in
// pairs, p and -p, which share their work. So a part is two rows of planes, for one block of the
// sum and one panel of output channels: either the two end rows, or those of a pair.
#pragma once

#include <span>
#include <vector>

#include "src/operators/winograd/blocking.h"

namespace tw {

// Its steps are cut short if its points leave out some phases.
Plane plane_at(const WinogradBlocking& blocking, size_t row, size_t column, size_t b_row);

class WeightTransform {
 public:
  struct Part {
    size_t group, column, width;
    const SumBlock* block;
    size_t row_pair;  // 0 for the ends
  };

  // The taps of a part, as matrices of the block's rows. Strides are in floats.
  struct Taps {
    const float* first;
    size_t row_stride, down_stride, across_stride;
    size_t down, across;  // counts; any others are zero
  };

  // A part that is being transformed. It is done once its pending evaluations are.
  struct Staged {
    Part part;
    Taps taps;
    float* buffer;
    Evaluations pending;
    Evaluation evaluations[kMaxTaps + kMaxPoints];
  };

  // No block has more than `block_rows` steps in all.
  WeightTransform(const WinogradWeights& weights, const WinogradBlocking& blocking,
                  size_t block_rows);

  size_t row_pairs() const { return planes_.size(); }
  size_t buffer_floats() const;

  // Those of the block's first segment.
  Taps taps_in_place(const Part& part) const {
    return taps_in_place(part, part.block->first_segment);
  }

  void start(const Part& part, float* buffer, Staged& staged) const;

  // Transforms all the pairs of rows of a part. The rows at `planes` run over planes, segments and
  // steps, of which it writes those of the part's block.
  void write(Part part, float* buffer, float* planes, size_t row_stride) const;

  // Calls visit(planes, B, the stride of its rows) until it has been given all the part's planes.
  template <class Visit>
  void for_each_batch(const Staged& staged, const Visit& visit) const {
    const Taps& taps = staged.taps;
    for (size_t i = 0; staged.part.row_pair == 0 && i < corners_.size(); ++i) {
      const Corner& corner = corners_[i];
      if (corner.down >= taps.down || corner.across >= taps.across) continue;
      visit(std::span(&corner.plane, 1),
            taps.first + corner.down * taps.down_stride + corner.across * taps.across_stride,
            taps.row_stride);
    }
    visit(std::span(planes_[staged.part.row_pair]), staged.buffer, staged.part.width);
  }

 private:
  // A plane that is one of the taps.
  struct Corner {
    Plane plane;
    size_t down, across;
  };

  // The buffer holds matrices of the block's rows: for each of the two rows of planes, its taps
  // across; then its planes of paired points; then any taps that were gathered.
  size_t tap_slot(size_t side, size_t tap) const { return side * tile_.w.taps + tap; }
  size_t plane_slot(size_t side, size_t pair) const {
    return tap_slot(2, 0) + 2 * (side * tile_.w.pairs() + pair);
  }
  size_t gathered_slot() const { return plane_slot(2, 0); }

  void list_planes(const WinogradBlocking& blocking, size_t row_pair, size_t side, size_t row);
  Taps taps_in_place(const Part& part, size_t segment) const;
  Taps gather(const Part& part, float* buffer) const;

  const WinogradBlocking& blocking_;
  const Panels& packed_;
  Tile tile_;
  size_t inputs_, slices_, slot_rows_, panel_columns_;
  size_t whole_steps_;  // those of a segment that have every tap across
  std::vector<Corner> corners_;
  std::vector<std::vector<Plane>> planes_;  // the others, of each pair of rows
};

}  // namespace tw
