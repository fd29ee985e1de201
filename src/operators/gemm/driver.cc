#include "src/operators/gemm/driver.h"

#include <algorithm>

#include "src/dispatch/machine.h"

namespace tw {
namespace {

// Each strip copies the blocks of B again, if they are copied at all.
size_t wanted_strip_rows(const RightBlocks& right, size_t rows) {
  return std::min(rows, (right.is_copied() ? 96 : 32) * right.kernel().max_rows);
}

}  // namespace

ProductDriver::ProductDriver(const Product& product, const tw_layout& input, size_t rows,
                             size_t& scratch_bytes)
    : p_(product),
      right_(p_.right, rows, p_.outputs, p_.depth(), scratch_bytes),
      left_(p_, input, right_.longest_depth(), wanted_strip_rows(right_, rows), kernel().max_rows,
            scratch_bytes),
      deep_(left_.blocks().size() > 1),
      prefetches_input_(!left_.is_copied() &&
                        p_.geometry.input.pixel ==
                            left_.blocks()[0].channels.size() * sizeof(float) &&
                        p_.inputs != 0 &&
                        (!p_.geometry.pointwise ||
                         1.0 * rows * p_.geometry.input.pixel > machine().l2_bytes / 2)) {
  right_.fit_depth(left_.blocks()[0].size());
  // A strip of long rows does not stay in L2, but its part for one block of the depth does.
  constexpr size_t kSpanColumns = 512;
  if (deep_ && p_.prepared)
    span_blocks_ = Split::at_most(divide_up(p_.outputs, right_.block_columns()),
                                  divide_up(kSpanColumns, right_.block_columns()))
                       .largest();
  sums_row_ = round_up(span_blocks_ * right_.block_columns(), kMaxLanes) +
              (span_blocks_ > 1 ? kMaxLanes : 0);
  const size_t tile_rows = kernel().max_rows;
  if (p_.type != Type::f32) {
    narrower_.emplace(Type::f32, p_.type);
    // Sums are narrowed while they are still in L1.
    most_repeats_ =
        std::max<size_t>(machine().l1_bytes / 4 / (tile_rows * sums_row_ * sizeof(float)), 1);
  }
  if (deep_ || narrower_)
    sums_ = reserve<float>(
        scratch_bytes,
        std::min(strip_rows(), deep_ ? SIZE_MAX : most_repeats_ * tile_rows) * sums_row_);
  if (p_.prepared != nullptr) {
    prepared_epilogue_.scales = p_.prepared->column_scales;
    prepared_epilogue_.append(p_.epilogue);
    prepared_epilogue_.bias = p_.epilogue.bias;
    prepared_epilogue_.bias.resize(p_.outputs + kMaxLanes);
  }
  // Groups whose weights fit in one block share their tiles' pointers, and cache lines.
  if (p_.groups > 1 && p_.geometry.taps() > 1 && !deep_ && !left_.is_copied() &&
      p_.outputs <= right_.block_columns())
    group_batch_ = std::max<size_t>(block_floats() / p_.right.panels->elements(), 1);
}

size_t ProductDriver::channel_grain() const {
  const size_t unit = right_.is_copied() ? right_.block_columns() : kernel().panel_columns;
  return p_.groups == 1 || (group_batch_ == 1 && p_.outputs % unit == 0) ? unit : p_.outputs;
}

void ProductDriver::compute(const Operands& at, const Region& region, std::byte* scratch) const {
  const PixelWalk walk(p_.geometry, region);
  const size_t tile_rows = kernel().max_rows;
  const Split tiles = Split::at_most(walk.count(), tile_rows);
  const Split strips = Split::at_most(tiles.parts(), divide_up(strip_rows(), tile_rows));
  for (size_t index = 0; index < strips.parts(); ++index) {
    const Strip strip = {.walk = walk, .all_tiles = tiles, .tiles = strips[index]};
    const size_t top = tiles[strip.tiles.begin].begin, rows = tiles[strip.tiles.end - 1].end - top;
    // Groups vary faster than strips, because they share cache lines.
    for (size_t channel = region.channels.begin; channel < region.channels.end;) {
      const size_t group = channel < p_.outputs ? 0 : channel / p_.outputs,
                   left = region.channels.end - group * p_.outputs;
      const size_t groups = group_batch_ == 1 ? 1 : std::min(group_batch_, left / p_.outputs);
      const Range columns = {channel - group * p_.outputs, std::min(left, p_.outputs)};
      if (left_.is_copied()) left_.copy(at.input, group, walk, walk.at(top), rows, 0, scratch);
      multiply_columns(at, strip, group, groups, columns, scratch);
      channel += groups * columns.size();
    }
  }
}

void ProductDriver::multiply_columns(const Operands& at, const Strip& strip, size_t group,
                                     size_t groups, Range columns, std::byte* scratch) const {
  const std::vector<DepthBlock>& depths = left_.blocks();
  const size_t step = right_.block_columns_within(columns.size());

  for (size_t begin = columns.begin; begin < columns.end; begin += span_blocks_ * step) {
    const size_t end = std::min(begin + span_blocks_ * step, columns.end);

    for (const DepthBlock& depth : depths) {
      const bool last = &depth == &depths.back();
      for (size_t column = begin; column < end; column += step) {
        multiply(at, strip,
                 {.group = group,
                  .groups = groups,
                  .columns = {column, std::min(column + step, end)},
                  .depth = depth,
                  .first = &depth == &depths.front(),
                  .last = last,
                  .sums_column = column - begin,
                  .next = column + step < end ? Corner{depth.rows.begin, column + step}
                          : last              ? Corner{0, end}
                                              : Corner{depth.rows.end, begin}},
                 scratch);
      }
    }
  }
}

void ProductDriver::compute(const Operands& at, size_t group, std::span<const Pixel> pixels,
                            Range columns, bool all_zero, std::byte* scratch) const {
  const PixelWalk walk(p_.geometry, {{0, 1}, {0, 1}, {0, SIZE_MAX}, {}});
  for (size_t i = 0; left_.is_copied() && !all_zero && i < pixels.size(); ++i)
    left_.copy(at.input, group, walk, pixels[i], 1, i, scratch);
  const DepthBlock nothing = {};
  const auto depths = all_zero ? std::span(&nothing, 1) : std::span(left_.blocks());
  for (size_t column = columns.begin; column < columns.end; column += right_.block_columns()) {
    for (const DepthBlock& depth : depths) {
      const Block block = {
          .group = group,
          .groups = 1,
          .columns = {column, std::min(column + right_.block_columns(), columns.end)},
          .depth = depth,
          .first = &depth == &depths.front(),
          .last = &depth == &depths.back()};
      IgemmArgs args = arguments(at, block, scratch);
      multiply_tile(at, block, pixels, 0, sums_of(0, scratch), args, scratch);
      for (size_t i = 0; block.last && narrower_ && i < pixels.size(); ++i)
        narrow(at, block, pixels[i], 1, sums_of(0, scratch) + i * sums_row_);
    }
  }
}

IgemmArgs ProductDriver::arguments(const Operands& at, const Block& block,
                                   std::byte* scratch) const {
  const size_t channel = block.group * p_.outputs + block.columns.begin;
  IgemmArgs args = {};
  args.columns = block.columns.size();
  args.b = right_.view(at.right, block.group, block.depth.rows, block.columns, scratch);
  args.start_stride = sums_row_;
  if (block.last)
    args.epilogue = narrower_ ? p_.epilogue.before_narrowing(channel) : p_.epilogue.at(channel);
  if (const PreparedPanels* panels = p_.prepared.get()) {
    if (block.last) args.epilogue.bias = prepared_epilogue_.at(channel).bias;
    args.prepared = {.terms = &panels->column_terms[channel],
                     .scales = &panels->column_scales[channel],
                     .output_scales = block.last ? prepared_epilogue_.at(channel).scales : nullptr,
                     .depth_scales = panels->depth_scales.data()};
  }
  return args;
}

void ProductDriver::multiply(const Operands& at, const Strip& strip, const Block& block,
                             std::byte* scratch) const {
  const Geometry& geometry = p_.geometry;
  const PixelWalk& walk = strip.walk;
  const IgemmKernel& gemm = kernel();
  IgemmArgs args = arguments(at, block, scratch);
  // One tile of prepared rows streams its own weights, and more fetch the next block between them.

  const size_t next_block = p_.prepared && strip.tiles.size() == 1
                                ? kStreamingDistance
                                : right_.bytes_to_next(block.depth.rows, block.columns, block.next);
  // A plain kernel fetches at most a byte for each weight.
  const size_t element = size_of(gemm.weights),
               shares = std::max(strip.tiles.size(), p_.prepared ? 1 : element);
  if (next_block != 0) args.prefetch.b_step = gemm.panel_columns * element / shares;
  const size_t top = strip.all_tiles[strip.tiles.begin].begin,
               strip_size = strip.all_tiles[strip.tiles.end - 1].end - top;
  // Preparing a strip does too little work to hide the reading of its input. So during the last
  // block, each tile fetches the input of the one in its place in the next strip.
  const bool prefetches_strip = p_.prepared != nullptr && block.last &&
                                block.columns.end == p_.outputs &&
                                top + 2 * strip_size <= walk.count() + gemm.max_rows;
  if (prefetches_input_ || prefetches_strip) {
    args.prefetch.a_step =
        16 * gemm.max_rows * geometry.w.stride * geometry.input.pixel /
        (block.depth.size() * divide_up(block.columns.size(), gemm.panel_columns));
  }
  // A kernel of prepared rows fetches one line for six rows of B.
  if (prefetches_strip)
    args.prefetch.a_step = std::min(args.prefetch.a_step + 1, 16 * kCacheLine / 6);
  const bool repeats = block.groups == 1 && !deep_ && next_block == 0;
  const bool writes = block.last && !narrower_;

  Pixel next = walk.at(top);
  for (size_t tile = strip.tiles.begin, count = 1; tile < strip.tiles.end; tile += count) {
    const Range rows = strip.all_tiles[tile];
    const Pixel first = next;
    // The kernel repeats a tile by itself along a row of pixels, while no tap is in the padding.
    const bool minds_padding = !left_.is_copied() || p_.live_share != 1;
    size_t evenly_spaced = minds_padding ? 0 : SIZE_MAX;
    if (minds_padding && geometry.is_interior(first))
      evenly_spaced = std::min(walk.left_in_row(first), geometry.interior_columns.end - first.x);
    if (writes) evenly_spaced = std::min(evenly_spaced, walk.left_in_row(first));
    count = repeats ? std::min({strip.tiles.end, strip.all_tiles.end_of_equals(tile)}) - tile : 1;
    if (count != 1)
      count = std::clamp<size_t>(evenly_spaced / rows.size(), 1, std::min(count, most_repeats_));

    Pixel pixels[kMaxTileRows];
    for (size_t i = 0; i < rows.size(); ++i) pixels[i] = next, walk.move(next, 1);
    if (prefetches_input_) args.prefetch.a = input_to_prefetch(at, next);
    if (prefetches_strip) args.prefetch.a = input_to_prefetch(at, walk.at(rows.begin + strip_size));
    if (count != 1) next = walk.at(rows.begin + count * rows.size());
    args.prefetch.b_offset =
        next_block + (tile - strip.tiles.begin) * block.depth.size() * args.prefetch.b_step;
    const auto floats = [&](size_t row_bytes) { return rows.size() * row_bytes / sizeof(float); };
    args.repeat = block.groups > 1 ? Repeat{.tiles = block.groups,
                                            .a = p_.inputs,
                                            .b = p_.right.panels->elements(),
                                            .channel = p_.outputs,
                                            .residual = p_.outputs,
                                            .out = p_.outputs}
                                   : Repeat{.tiles = count,
                                            .a = floats(left_.row_stride()),
                                            .residual = floats(geometry.residual.pixel),
                                            .out = writes       ? floats(geometry.output.pixel)
                                                   : count != 1 ? rows.size() * sums_row_
                                                                : 0};
    float* const sums = sums_of(rows.begin - top, scratch) + block.sums_column;
    multiply_tile(at, block, {pixels, rows.size()}, rows.begin - top, sums, args, scratch);
    if (!block.last || !narrower_) continue;
    walk.for_each_stretch(first, count * rows.size(), [&](Pixel pixel, size_t done, size_t length) {
      narrow(at, block, pixel, length, sums + done * sums_row_);
    });
  }
}

const float* ProductDriver::input_to_prefetch(const Operands& at, Pixel pixel) const {
  const Geometry& geometry = p_.geometry;
  // A window is the first to read the input under its last kernel row.
  const size_t y =
      std::min(geometry.h.start(pixel.y) + geometry.h.extent() - 1, geometry.h.input - 1);
  return geometry.input.at(static_cast<const float*>(at.input),
                           std::min(pixel.n * geometry.z.stride, geometry.z.input - 1), y,
                           geometry.w.start(pixel.x));
}

void ProductDriver::multiply_tile(const Operands& at, const Block& block,
                                  std::span<const Pixel> pixels, size_t first_row, float* sums,
                                  IgemmArgs& args, std::byte* scratch) const {
  // If lanes run along the depth and a tap is not whole vectors, the order of a sum follows its
  // runs. Those must then not depend on the other pixels of its tile.
  if (const size_t alike = kernel().column_step == 1 && p_.inputs % kernel().lanes != 0
                               ? left_.count_alike(pixels)
                               : pixels.size();
      alike < pixels.size()) {
    multiply_tile(at, block, pixels.subspan(alike), first_row + alike, sums + alike * sums_row_,
                  args, scratch);
    pixels = pixels.first(alike);
  }
  if (p_.live_share == 1) {
    left_.point_at(at.input, block.group, pixels, first_row, block.depth, args, scratch);
  } else {
    const DepthBlock live = left_.without_padding(block.depth, pixels);
    if (live.taps.empty() && !block.first && !block.last) return;
    left_.point_at(at.input, block.group, pixels, first_row, live, args, scratch);
    args.b.first_row = live.rows.begin;
  }
  if (args.prefetch.a_step == 0) args.prefetch.a = args.a[0];
  const size_t channel = block.group * p_.outputs + block.columns.begin;
  const bool writes = block.last && !narrower_, adds = writes && at.residual != nullptr;
  float* outputs[kMaxTileRows];
  const float* residuals[kMaxTileRows];
  for (size_t i = 0; i < pixels.size(); ++i) {
    const auto [n, y, x] = pixels[i];
    outputs[i] = writes ? p_.geometry.output.at(static_cast<float*>(at.output), n, y, x) + channel
                        : sums + i * sums_row_;
    if (adds)
      residuals[i] =
          p_.geometry.residual.at(static_cast<const float*>(at.residual), n, y, x) + channel;
  }
  args.rows = pixels.size();
  args.start = block.first ? nullptr : sums;
  args.residual = adds ? residuals : nullptr;
  args.out = outputs;
  kernel().run(args);
}

void ProductDriver::narrow(const Operands& at, const Block& block, Pixel first, size_t pixels,
                           const float* sums) const {
  const ImageStrides &output = p_.geometry.output, &residual = p_.geometry.residual;
  const size_t shift = (block.group * p_.outputs + block.columns.begin) * size_of(p_.type);
  (*narrower_)({.src = sums,
                .dst = output.at(advance(at.output, shift), first.n, first.y, first.x),
                .count = block.columns.size(),
                .inner = {pixels, sums_row_ * sizeof(float), output.pixel},
                .epilogue = p_.epilogue.when_narrowing(),
                .residual = at.residual != nullptr ? residual.at(advance(at.residual, shift),
                                                                 first.n, first.y, first.x)
                                                   : nullptr,
                .residual_inner = residual.pixel});
}

}  // namespace tw
