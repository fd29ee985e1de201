#include "src/operators/winograd/int16_products.h"

#include <algorithm>

#include "src/operators/winograd/weight_transform.h"

namespace tw {

Int16Products::Int16Products(const WinogradWeights& weights, const WinogradBlocking& blocking,
                             size_t& scratch_bytes)
    : blocking_(blocking),
      padded_outputs_(round_up(weights.filter().outputs, blocking.int16->panel_columns)),
      panels_(weights.int16().get(blocking.int16->name + blocking.name(),
                                  [&] { return quantize(weights); })),
      zeros_(blocking.block_columns + kMaxLanes),
      row_bytes_(panels_->prepared_row_bytes()),
      plane_bytes_(odd_lines(blocking.block_runs * blocking.run_tiles * row_bytes_)),
      rows_(reserve<std::byte>(scratch_bytes, blocking.tile.planes() * plane_bytes_)) {}

size_t Int16Products::column_of(size_t plane, size_t channel) const {
  const size_t first = round_down(channel, blocking_.block_columns);
  return first * blocking_.tile.planes() +
         plane * std::min(blocking_.block_columns, padded_outputs_ - first) + channel - first;
}

std::shared_ptr<const PreparedPanels> Int16Products::quantize(
    const WinogradWeights& weights) const {
  const PreparedKernel& kernel = *blocking_.int16;
  const size_t planes = blocking_.tile.planes(), depth = blocking_.depth(),
               stride = kernel.panel_columns;
  auto made = std::make_shared<PreparedPanels>(kernel, weights.balance()->by_step,
                                               planes * padded_outputs_);
  const SumBlock all = {.first_segment = 0, .segments = 1, .first_step = 0, .steps = depth};
  const WeightTransform transform(weights, blocking_, depth);
  std::vector<float> buffer(transform.buffer_floats()), panel(planes * depth * stride);
  const size_t columns = round_up(weights.filter().outputs, blocking_.gemm->lanes);
  for (size_t first = 0; first < padded_outputs_; first += stride) {
    if (first + stride > columns) std::ranges::fill(panel, 0);
    for (size_t column = first, width = 0; column < std::min(first + stride, columns);
         column += width) {
      width = std::min({blocking_.panel_columns, first + stride - column, columns - column});
      transform.write({0, column, width, &all, 0}, buffer.data(), &panel[column - first], stride);
    }
    for (size_t plane = 0; plane < planes; ++plane)
      made->quantize(column_of(plane, first), stride, &panel[plane * depth * stride], stride);
  }
  return made;
}

void Int16Products::prepare(const float* planes, const PlaneStrides& strides, size_t first_row,
                            size_t rows, std::byte* scratch) const {
  const float* given[kMaxTileRows];
  const Split parts = Split::at_most(blocking_.tile.planes(), kMaxTileRows);
  for (size_t part = 0; part < parts.parts(); ++part) {
    const Range some = parts[part];
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < some.size(); ++i)
        given[i] = planes + (some.begin + i) * strides.plane + row * strides.row;
      PrepareArgs args = panels_->preparing(
          given, rows_.in(scratch) + some.begin * plane_bytes_ + (first_row + row) * row_bytes_,
          plane_bytes_);
      args.count = some.size(), args.ahead = strides.row * sizeof(float);
      panels_->kernel.prepare(args);
    }
  }
}

void Int16Products::multiply(size_t rows, Range columns, float* sums, const PlaneStrides& strides,
                             std::byte* scratch) const {
  const PreparedKernel& kernel = panels_->kernel;
  const Split tiles = Split::at_most(rows, kernel.max_rows);
  const float* a[kMaxTileRows];
  float* out[kMaxTileRows];
  IgemmArgs args = {};
  args.columns = round_up(columns.size(), kernel.panel_columns), args.taps = 1,
  args.depth = panels_->rows();
  args.a = a, args.out = out, args.epilogue.bias = zeros_.data();
  const size_t planes = blocking_.tile.planes(),
               turns = args.depth * args.columns / kernel.panel_columns;
  for (size_t plane = 0; plane < planes; ++plane) {
    const size_t column = column_of(plane, columns.begin);
    args.b = panels_->view(0, column, 0);
    args.prepared = {.terms = &panels_->column_terms[column],
                     .scales = &panels_->column_scales[column],
                     .output_scales = &panels_->column_scales[column],
                     .depth_scales = panels_->depth_scales.data()};
    // Each tile prefetches its share of the next plane's weights, and its own rows of that plane.
    const size_t next =
        column + 2 * args.columns <= panels_->columns() ? panels_->offset(args.columns) : 0;
    args.prefetch.b_step = kernel.panel_columns * sizeof(float) / tiles.parts();
    args.prefetch.a_step = std::min(16 * tiles.largest() * row_bytes_ / turns, 16 * kCacheLine / 6);
    for (size_t tile = 0; tile < tiles.parts(); ++tile) {
      const Range some = tiles[tile];
      const std::byte* const first =
          rows_.in(scratch) + plane * plane_bytes_ + some.begin * row_bytes_;
      for (size_t i = 0; i < some.size(); ++i) {
        a[i] = reinterpret_cast<const float*>(first + i * row_bytes_ + sizeof(RowHeader));
        out[i] = sums + plane * strides.plane + (some.begin + i) * strides.row;
      }
      args.rows = some.size();
      args.prefetch.a =
          reinterpret_cast<const float*>(first + (plane + 1 < planes ? plane_bytes_ : 0));
      args.prefetch.b_offset = next + tile * args.depth * args.prefetch.b_step;
      kernel.run(args);
    }
  }
}

}  // namespace tw
