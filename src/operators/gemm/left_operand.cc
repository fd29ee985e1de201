#include "src/operators/gemm/left_operand.h"

#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// Cuts the sum into blocks of about `limit` products: kernel rows if they fit, else taps, else
// channels.
std::vector<DepthBlock> depth_blocks(const Geometry& geometry, size_t inputs, size_t limit) {
  if (inputs == 0) return {{}};
  // A plan lists its blocks, and a variable matrix has no weights yet that would bound their
  // number.
  if (inputs > size_t{1} << 31) invalid("the depth is %zu: the limit is 2^31", inputs);
  const size_t row = geometry.w.kernel;
  const size_t unit = row * inputs <= limit ? row : 1;
  size_t units_in_block = std::max<size_t>(limit / (unit * inputs), 1);
  if (unit != row) units_in_block = std::min(units_in_block, row - 1);
  const Split units = Split::at_most(geometry.taps() / unit, units_in_block);
  const Split channels = Split::at_most(inputs, limit);
  std::vector<DepthBlock> blocks;
  for (size_t i = 0; i < units.parts(); ++i) {
    for (size_t j = 0; j < channels.parts(); ++j) {
      const Range taps = {units[i].begin * unit, units[i].end * unit};
      const size_t first = taps.begin * inputs + channels[j].begin;
      blocks.push_back({.taps = taps,
                        .channels = channels[j],
                        .rows = {first, first + taps.size() * channels[j].size()}});
    }
  }
  return blocks;
}

}  // namespace

LeftOperand::LeftOperand(const Product& product, const tw_layout& layout, size_t longest,
                         size_t strip_rows, size_t tile_rows, size_t& scratch_bytes)
    : geometry_(product.geometry),
      inputs_(product.inputs),
      blocks_(depth_blocks(geometry_, inputs_, longest)),
      strip_rows_(strip_rows),
      pointers_(reserve<const float*>(scratch_bytes,
                                      std::max<size_t>(blocks_[0].taps.size(), 1) * kMaxTileRows)),
      prepared_(product.prepared.get()) {
  if (prepared_ != nullptr) {
    reserve_prepared(product, layout, longest, scratch_bytes);
    return;
  }
  if (product.type == Type::f32 && !product.transposed()) {
    dense_taps_ = geometry_.w.kernel > 1 && geometry_.w.dilation == 1 &&
                  geometry_.input.pixel == inputs_ * sizeof(float);
    if (!geometry_.pointwise)
      zeros_.resize(product.groups * inputs_ * (dense_taps_ ? geometry_.w.kernel : 1));
    return;
  }

  row_bytes_ = odd_lines(checked_product({product.depth(), sizeof(float)}, "the workspace"));
  // Gathered windows repeat their input, and should leave room for it in L2.
  fit_strip(tile_rows, geometry_.pointwise ? 1 : row_bytes_);
  const size_t strip_bytes =
      checked_product({strip_rows_, row_bytes_}, "the workspace") + kMaxVectorBytes;
  rows_ = reserve<std::byte>(scratch_bytes, strip_bytes);
  if (!product.transposed()) {
    gatherer_.emplace(
        geometry_, product.batch.empty() ? dense_bytes(layout) : 0,
        WindowGatherer::Format{
            .src = product.type, .dst = Type::f32, .channels = inputs_, .row_bytes = row_bytes_});
    return;
  }
  const size_t element = size_of(product.type);
  transposer_.emplace(
      Rearrangement{.zeros = {},
                    .copies = {{element,
                                {{inputs_, product.channel_stride, element},
                                 {strip_rows_, geometry_.input.pixel, row_bytes_}}}}});
  transposed_ = reserve<std::byte>(scratch_bytes, strip_bytes);
  if (product.type != Type::f32) widener_.emplace(product.type, Type::f32);
}

// Each strip reads all of B, so even long rows get a few tiles.
void LeftOperand::fit_strip(size_t tile_rows, size_t cached_row_bytes) {
  constexpr size_t kMostBytes = size_t{2} << 20, kLeastTiles = 8;
  const size_t cached_rows =
      std::max(machine().l2_bytes / 4 / cached_row_bytes, kLeastTiles * tile_rows);
  const size_t fitting = std::min(kMostBytes / row_bytes_, cached_rows);
  strip_rows_ = std::min(std::max(round_down(fitting, tile_rows), tile_rows), strip_rows_);
}

void LeftOperand::reserve_prepared(const Product& product, const tw_layout& layout, size_t longest,
                                   size_t& scratch_bytes) {
  const auto groups = GrainSplit::at_most({0, prepared_->rows()}, kGroupWords,
                                          std::max(round_down(longest, kGroupWords), kGroupWords));
  blocks_.clear();
  for (size_t i = 0; i < groups.parts(); ++i)
    blocks_.push_back({.taps = {0, 1}, .channels = groups[i], .rows = groups[i]});

  row_bytes_ = prepared_->prepared_row_bytes();
  fit_strip(prepared_->kernel.max_rows, row_bytes_ / prepared_->kernel.word_values);
  rows_ = reserve<std::byte>(scratch_bytes,
                             checked_product({strip_rows_, row_bytes_}, "the workspace"));

  const bool in_place =
      product.type == Type::f32 && geometry_.taps() == 1 && geometry_.is_interior({0, 0, 0}) &&
      geometry_.is_interior({geometry_.batch - 1, geometry_.h.output - 1, geometry_.w.output - 1});
  if (in_place) return;
  gatherer_.emplace(
      geometry_, dense_bytes(layout),
      WindowGatherer::Format{
          .src = product.type, .dst = Type::f32, .channels = inputs_, .row_bytes = row_bytes_});
  gathered_ = reserve<std::byte>(scratch_bytes, kMaxTileRows * row_bytes_ + kMaxVectorBytes);
}

void LeftOperand::prepare(const void* input, const PixelWalk& walk, Pixel first, size_t pixels,
                          std::byte* scratch) const {
  const float* rows[kMaxTileRows] = {};
  PrepareArgs args = prepared_->preparing(rows, rows_.in(scratch), row_bytes_);
  for (; pixels != 0;
       pixels -= args.count, args.prepared = advance(args.prepared, args.count * row_bytes_)) {
    args.count = std::min(pixels, kMaxTileRows);
    args.ahead = !gatherer_ && pixels > args.count
                     ? args.count * geometry_.w.stride * geometry_.input.pixel
                     : 0;
    if (gatherer_) gatherer_->gather(input, 0, walk, first, args.count, gathered_.in(scratch));
    for (size_t i = 0; i < args.count; ++i, walk.move(first, 1)) {
      rows[i] = static_cast<const float*>(gatherer_ ? gathered_.in(scratch) + i * row_bytes_
                                                    : geometry_.corner(input, first));
    }
    prepared_->kernel.prepare(args);
  }
}

void LeftOperand::copy(const void* input, size_t group, const PixelWalk& walk, Pixel first,
                       size_t pixels, size_t first_row, std::byte* scratch) const {
  if (prepared_ != nullptr) return prepare(input, walk, first, pixels, scratch);
  std::byte* const rows = rows_.in(scratch) + first_row * row_bytes_;
  if (gatherer_) gatherer_->gather(input, group * inputs_, walk, first, pixels, rows);
  if (!transposer_) return;
  // Strips differ in height, so each is copied as one of the tallest that lies inside the matrix.
  const size_t top = std::min(first.x, geometry_.w.output - strip_rows_);
  const bool in_place = top == first.x && !widener_;
  transposer_->run(geometry_.input.at(input, first.n, first.y, top),
                   in_place ? rows : transposed_.in(scratch));
  const std::byte* wanted = transposed_.in(scratch) + (first.x - top) * row_bytes_;
  if (widener_) {
    (*widener_)(
        {.src = wanted, .dst = rows, .count = inputs_, .inner = {pixels, row_bytes_, row_bytes_}});
  } else if (!in_place) {
    std::copy_n(wanted, pixels * row_bytes_, rows);
  }
}

Pixel LeftOperand::tap_at(size_t tap) const {
  const size_t row = tap / geometry_.w.kernel;
  return {row / geometry_.h.kernel, row % geometry_.h.kernel, tap % geometry_.w.kernel};
}

// Returns the number of runs for each pixel.
size_t LeftOperand::list_runs(const float* input, std::span<const Pixel> pixels, Range taps,
                              size_t run_taps, const float** pointers) const {
  const auto &z = geometry_.z, &h = geometry_.h, &w = geometry_.w;
  const ImageStrides strides = geometry_.input;
  const Pixel first_tap = taps.begin != 0 ? tap_at(taps.begin) : Pixel{};
  const auto for_each_run = [&](const auto& visit) {
    size_t runs = 0;
    Pixel k = first_tap;
    for (size_t tap = taps.begin; tap < taps.end; tap += run_taps) {
      visit(pointers + runs++ * kMaxTileRows, k.n * z.dilation, k.y * h.dilation, k.x * w.dilation);
      if ((k.x += run_taps) != w.kernel) continue;
      k.x = 0;
      if (++k.y == h.kernel) k.y = 0, ++k.n;
    }
    return runs;
  };

  const float* corners[kMaxTileRows] = {};
  for (size_t i = 0; i < pixels.size(); ++i) corners[i] = geometry_.corner(input, pixels[i]);
  const size_t runs = for_each_run([&](const float** run, size_t dz, size_t dy, size_t dx) {
#pragma GCC unroll kMaxTileRows
    for (size_t i = 0; i < kMaxTileRows; ++i) run[i] = strides.at(corners[i], dz, dy, dx);
  });
  for (size_t i = 0; i < pixels.size(); ++i) {
    if (geometry_.is_interior(pixels[i])) continue;
    // Positions in the padding before the image wrap around, and so fail the same test.
    const size_t n = z.start(pixels[i].n), y = h.start(pixels[i].y), x = w.start(pixels[i].x);
    for_each_run([&](const float** run, size_t dz, size_t dy, size_t dx) {
      if (n + dz >= z.input || y + dy >= h.input || x + dx >= w.input) run[i] = zeros_.data();
    });
  }
  return runs;
}

DepthBlock LeftOperand::without_padding(const DepthBlock& block,
                                        std::span<const Pixel> pixels) const {
  const auto &z = geometry_.z, &h = geometry_.h, &w = geometry_.w;
  const auto is_padding = [&](size_t tap) {
    const Pixel k = tap_at(tap);
    const size_t dz = k.n * z.dilation, dy = k.y * h.dilation, dx = k.x * w.dilation;
    return std::ranges::none_of(pixels, [&](Pixel pixel) {
      return z.start(pixel.n) + dz < z.input && h.start(pixel.y) + dy < h.input &&
             w.start(pixel.x) + dx < w.input;
    });
  };
  DepthBlock live = block;
  for (; !live.taps.empty() && is_padding(live.taps.begin); ++live.taps.begin)
    live.rows.begin += block.channels.size();
  for (; !live.taps.empty() && is_padding(live.taps.end - 1); --live.taps.end)
    live.rows.end -= block.channels.size();
  return live;
}

size_t LeftOperand::count_alike(std::span<const Pixel> pixels) const {
  const Range& interior = geometry_.interior_columns;
  const auto differs = [&](Pixel pixel) {
    return interior.contains(pixel.x) != interior.contains(pixels[0].x);
  };
  return dense_taps_ ? std::ranges::find_if(pixels, differs) - pixels.begin() : pixels.size();
}

void LeftOperand::point_at(const void* input, size_t group, std::span<const Pixel> pixels,
                           size_t first_row, const DepthBlock& block, IgemmArgs& args,
                           std::byte* scratch) const {
  const float** pointers = pointers_.in(scratch);
  args.a = pointers, args.taps = 1, args.depth = block.size();
  if (is_copied()) {
    const auto* first = reinterpret_cast<const float*>(
                            rows_.in(scratch) + (prepared_ != nullptr ? sizeof(RowHeader) : 0)) +
                        block.rows.begin;
    for (size_t i = 0; i < pixels.size(); ++i)
      pointers[i] = advance(first, (first_row + i) * row_bytes_);
    return;
  }
  const float* first = advance(static_cast<const float*>(input),
                               (group * inputs_ + block.channels.begin) * sizeof(float));
  if (geometry_.pointwise) {
    for (size_t i = 0; i < pixels.size(); ++i)
      pointers[i] = geometry_.input.at(first, pixels[i].n, pixels[i].y, pixels[i].x);
    return;
  }
  // With few channels, the kernel spends less on a row of taps as one run than on each in turn.
  const bool rows_are_runs = dense_taps_ && block.taps.size() >= geometry_.w.kernel &&
                             std::ranges::all_of(pixels, [&](Pixel pixel) {
                               return geometry_.interior_columns.contains(pixel.x);
                             });
  const size_t run_taps = rows_are_runs ? geometry_.w.kernel : 1;
  args.taps = list_runs(first, pixels, block.taps, run_taps, pointers);
  args.depth = block.channels.size() * run_taps;
}

}  // namespace tw
