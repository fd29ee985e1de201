#include "src/operators/winograd/weight_transform.h"

#include <algorithm>

namespace tw {

Plane plane_at(const WinogradBlocking& blocking, size_t row, size_t column, size_t b_row) {
  const Tile& tile = blocking.tile;
  return {.index = row * tile.w.points() + column,
          .b_row = b_row,
          .segments = tile.h.phases_at(row) * blocking.slices,
          .steps = tile.w.phases_at(column) * blocking.inputs};
}

WeightTransform::WeightTransform(const WinogradWeights& weights, const WinogradBlocking& blocking,
                                 size_t block_rows)
    : blocking_(blocking),
      packed_(weights.packed().panels),
      tile_(blocking.tile),
      inputs_(blocking.inputs),
      slices_(blocking.slices),
      // An odd number keeps the slots out of each other's cache sets.
      slot_rows_(block_rows | 1),
      panel_columns_(blocking.panel_columns),
      whole_steps_(tile_.w.phases_at(tile_.w.points() - 1) * inputs_),
      planes_(1 + tile_.h.pairs()) {
  const TileAxis& h = tile_.h;
  if (h.point(0) == 0) list_planes(blocking, 0, 0, 0);
  list_planes(blocking, 0, 1, h.points() - 1);
  for (size_t pair = 0; pair < h.pairs(); ++pair) {
    for (size_t side = 0; side < 2; ++side)
      list_planes(blocking, 1 + pair, side, h.first_of_pair(pair) + side);
  }
}

void WeightTransform::list_planes(const WinogradBlocking& blocking, size_t row_pair, size_t side,
                                  size_t row) {
  const TileAxis& w = tile_.w;
  planes_[row_pair].reserve(2 * w.points());
  for (size_t column = 0; column < w.points(); ++column) {
    const bool is_end = w.point(column) == 0 || w.point(column) == kInfinity;
    const size_t tap = w.point(column) == 0 ? 0 : w.taps - 1;
    if (is_end && row_pair == 0) {
      corners_.push_back({plane_at(blocking, row, column, 0), side * (tile_.h.taps - 1), tap});
      continue;
    }
    const size_t slot =
        is_end ? tap_slot(side, tap) : plane_slot(side, 0) + column - w.first_of_pair(0);
    planes_[row_pair].push_back(plane_at(blocking, row, column, slot * slot_rows_));
  }
}

size_t WeightTransform::buffer_floats() const {
  return (gathered_slot() + tile_.h.taps * tile_.w.taps) * slot_rows_ * panel_columns_;
}

// The phases of the width are adjacent taps, so a segment's steps are adjacent rows of weights.
WeightTransform::Taps WeightTransform::taps_in_place(const Part& part, size_t segment) const {
  const size_t step = part.block->first_step;
  const auto &h = tile_.h, &w = tile_.w;
  const size_t phase = segment / slices_, slice = segment % slices_;
  const ChannelWeights weights = packed_.channel(part.group * packed_.columns() + part.column);
  const size_t kernel_row = w.kernel * inputs_ * weights.stride;
  return {.first = weights.first + (slice * h.kernel + phase) * kernel_row + step * weights.stride,
          .row_stride = weights.stride,
          .down_stride = h.phases * kernel_row,
          .across_stride = w.phases * inputs_ * weights.stride,
          .down = divide_up(h.kernel - phase, h.phases),
          .across = w.taps - (step < whole_steps_ ? 0 : 1)};
}

// For a block whose rows are not evenly spaced, or do not all have the same taps.
WeightTransform::Taps WeightTransform::gather(const Part& part, float* buffer) const {
  const auto &h = tile_.h, &w = tile_.w;
  const SumBlock& block = *part.block;
  const size_t slot = slot_rows_ * part.width;
  float* const first = buffer + gathered_slot() * slot;
  float* row = first;
  for (size_t segment = 0; segment < block.segments; ++segment) {
    Taps taps = taps_in_place(part, block.first_segment + segment);
    for (size_t step = 0; step < block.steps; ++step, row += part.width) {
      if (block.first_step + step == whole_steps_) taps.across = w.taps - 1;
      for (size_t y = 0; y < h.taps; ++y) {
        for (size_t x = 0; x < w.taps; ++x) {
          float* const to = row + (y * w.taps + x) * slot;
          const size_t from =
              step * taps.row_stride + y * taps.down_stride + x * taps.across_stride;
          y < taps.down&& x < taps.across ? std::copy_n(taps.first + from, part.width, to)
                                          : std::fill_n(to, part.width, 0.0F);
        }
      }
    }
  }
  return {first, part.width, w.taps * slot, slot, h.taps, w.taps};
}

void WeightTransform::start(const Part& part, float* buffer, Staged& staged) const {
  const auto &h = tile_.h, &w = tile_.w;
  const SumBlock& block = *part.block;
  const bool in_place = block.segments == 1 && (block.first_step >= whole_steps_ ||
                                                block.first_step + block.steps <= whole_steps_);
  const Taps taps = in_place ? taps_in_place(part) : gather(part, buffer);

  const size_t rows = block.segments * block.steps, slot = slot_rows_ * part.width;

  Evaluation* end = staged.evaluations;
  for (size_t x = 0; part.row_pair != 0 && x < taps.across; ++x) {
    *end++ = {.taps = taps.first + x * taps.across_stride,
              .tap_count = taps.down,
              .tap_stride = taps.down_stride,
              .row_stride = taps.row_stride,

              .point = h.point(h.first_of_pair(part.row_pair - 1)),
              .plus = buffer + tap_slot(0, x) * slot,
              .minus = buffer + tap_slot(1, x) * slot,
              .rows = rows};
  }
  for (size_t side = 0; side < 2; ++side) {
    const size_t y = side * (h.taps - 1);
    const bool ends = part.row_pair == 0;
    if (ends && (side == 0 ? h.point(0) != 0 : y >= taps.down)) continue;
    for (size_t pair = 0; pair < w.pairs(); ++pair) {
      float* const plus = buffer + plane_slot(side, pair) * slot;
      *end++ = {
          .taps = ends ? taps.first + y * taps.down_stride : buffer + tap_slot(side, 0) * slot,
          .tap_count = taps.across,
          .tap_stride = ends ? taps.across_stride : slot,
          .row_stride = ends ? taps.row_stride : part.width,

          .point = w.point(w.first_of_pair(pair)),
          .plus = plus,
          .minus = plus + slot,
          .rows = rows};
    }
  }
  staged.part = part, staged.taps = taps, staged.buffer = buffer;
  staged.pending = {staged.evaluations, end};
}

void WeightTransform::write(Part part, float* buffer, float* planes, size_t row_stride) const {
  const SumBlock& block = *part.block;
  planes += (block.first_segment * blocking_.steps() + block.first_step) * row_stride;
  for (part.row_pair = 0; part.row_pair < row_pairs(); ++part.row_pair) {
    Staged staged;
    start(part, buffer, staged);
    blocking_.gemm->evaluate(staged.pending, part.width);
    for_each_batch(staged, [&](std::span<const Plane> batch, const float* b, size_t stride) {
      for (const Plane& plane : batch) {
        if (block.first_segment >= plane.segments || block.first_step >= plane.steps) continue;
        float* const to = planes + plane.index * blocking_.depth() * row_stride;
        for (size_t row = 0; row < block.segments * block.steps; ++row)
          std::copy_n(b + (plane.b_row + row) * stride, part.width, to + row * row_stride);
      }
    });
  }
}

}  // namespace tw
