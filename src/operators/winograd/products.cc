#include "src/operators/winograd/products.h"

#include <algorithm>

namespace tw {
namespace {

// Far enough to hide the latency of memory. The cache's entries have this much to spare.
constexpr size_t kPrefetchBytes = 32 << 10;

std::vector<SumBlock> sum_blocks(const WinogradBlocking& blocking) {
  const size_t steps = blocking.steps(), longest = blocking.sum_block;
  const Split segments = Split::at_most(blocking.segments(), std::max<size_t>(longest / steps, 1));
  std::vector<SumBlock> blocks;
  blocks.reserve(segments.parts() * divide_up(steps, longest));
  for (size_t i = 0; i < segments.parts(); ++i) {
    for (size_t step = 0; step < steps; step += longest)
      blocks.push_back({.first_segment = segments[i].begin,
                        .segments = segments[i].size(),
                        .first_step = step,
                        .steps = std::min(longest, steps - step)});
  }
  return blocks;
}

}  // namespace

PlaneProducts::PlaneProducts(const WinogradWeights& weights, const WinogradBlocking& blocking,
                             size_t& scratch_bytes)
    : blocking_(blocking),
      packed_(weights.packed().panels),
      gemm_(*blocking.gemm),
      padded_columns_(round_up(packed_.columns(), gemm_.lanes)),
      blocks_(sum_blocks(blocking)) {
  const size_t block_rows = blocks_[0].segments * blocks_[0].steps;
  if (blocking.source == WeightSource::registers) {
    buffers_[0] = reserve<float>(scratch_bytes, 6 * block_rows * gemm_.lanes);
    return;
  }
  transform_.emplace(weights, blocking, block_rows);
  // The size of the workspace must not depend on what is in the cache.
  for (ScratchArray<float>& buffer : buffers_)
    buffer = reserve<float>(scratch_bytes, transform_->buffer_floats());
  if (blocking.source != WeightSource::cache) return;
  const Tile& tile = blocking.tile;
  cached_ = weights.cached(tile, blocking.weight_bytes + kPrefetchBytes, blocking.cache_bytes,
                           [&](float* cache) { fill_cache(cache); });
  cached_planes_.reserve(tile.planes());
  for (size_t row = 0; cached_ && row < tile.h.points(); ++row) {
    for (size_t column = 0; column < tile.w.points(); ++column)
      cached_planes_.push_back(
          plane_at(blocking, row, column, cached_planes_.size() * blocking.depth()));
  }
}

const char* PlaneProducts::kernel_name() const {
  return blocking_.source == WeightSource::registers ? blocking_.tap_gemm->name : gemm_.name;
}

PlaneProducts::CachedColumn PlaneProducts::cached_column(size_t group, size_t column) const {
  const size_t panel = round_down(column, gemm_.panel_columns),
               width = std::min(gemm_.panel_columns, padded_columns_ - panel);
  return {.first = (group * padded_columns_ + panel) * blocking_.tile.planes() * blocking_.depth() +
                   column - panel,
          .row_stride = width,
          .columns = panel + width - column};
}

void PlaneProducts::fill_cache(float* cache) const {
  // Prefetching an absent page is slow, so the parts that no product reads are written too.
  std::fill_n(cache, (blocking_.weight_bytes + kPrefetchBytes) / sizeof(float), 0.0F);
  const Storage buffer(transform_->buffer_floats() * sizeof(float), "the transformed weights");
  for (size_t group = 0; group < packed_.groups(); ++group) {
    for (size_t column = 0; column < padded_columns_; column += blocking_.panel_columns) {
      const CachedColumn target = cached_column(group, column);
      for (const SumBlock& block : blocks_)
        transform_->write({group, column, width_at(column), &block, 0}, buffer.as<float>(),
                          cache + target.first, target.row_stride);
    }
  }
}

void PlaneProducts::multiply(size_t group, Range columns, BatchGemmArgs args,
                             std::byte* scratch) const {
  if (cached_) return multiply_cached(group, columns, args);
  if (transform_) return multiply_staged(group, columns, args, scratch);
  multiply_taps(group, columns, args, scratch);
}

void PlaneProducts::multiply_cached(size_t group, Range columns, BatchGemmArgs& args) const {
  args.planes = cached_planes_.data(), args.plane_count = cached_planes_.size();
  args.blocks = blocks_.data(), args.block_count = blocks_.size();
  for (size_t column = columns.begin; column < columns.end; column += args.columns) {
    const CachedColumn source = cached_column(group, column);
    args.columns = std::min(source.columns, round_up(columns.end - column, gemm_.lanes));
    args.b = cached_->as<float>() + source.first, args.b_row_stride = source.row_stride;
    args.b_ahead =
        std::min(kPrefetchBytes, 2 * blocking_.depth() * source.row_stride * sizeof(float));
    gemm_.run(args);
    args.c += args.columns / gemm_.lanes * args.c_strides.vector;
    args.hints = nullptr;
  }
}

// Spreads the taps of a block over all the planes, for them to prefetch. Returns the bytes of each.
size_t PlaneProducts::list_taps(const WeightTransform::Part& part, const void** shares) const {
  const WeightTransform::Taps taps = transform_->taps_in_place(part);
  const void** const end = shares + blocking_.tile.planes();
  // The last planes are multiplied while the first of the next block are being transformed.
  const size_t early =
      blocking_.tile.planes() - (transform_->row_pairs() > 1 ? blocking_.tile.w.points() : 0);
  const size_t parts = std::max<size_t>(early / (taps.down * taps.across), 1),
               bytes = part.block->steps * taps.row_stride * sizeof(float) / parts;
  for (size_t i = 0; i < taps.down; ++i) {
    // The end rows are needed first.
    const size_t y = (i + taps.down - 1) % taps.down;
    for (size_t x = 0; x < taps.across; ++x) {
      for (size_t j = 0; j < parts; ++j)
        *shares++ = advance(taps.first + y * taps.down_stride + x * taps.across_stride, j * bytes);
    }
  }
  std::fill(shares, end, shares[-1]);
  return bytes;
}

// While a part is multiplied the next is transformed, and the taps of the next block are
// prefetched.
void PlaneProducts::multiply_staged(size_t group, Range columns, BatchGemmArgs& args,
                                    std::byte* scratch) const {
  const auto next_block = [&](WeightTransform::Part part) {
    part.row_pair = 0;
    if (++part.block != blocks_.data() + blocks_.size()) return part;
    part.block = blocks_.data(), part.column = (part.column + part.width) % padded_columns_;
    part.width = width_at(part.column);
    return part;
  };
  WeightTransform::Staged staged[2];
  const void* shares[kMaxPoints * kMaxPoints];
  Stream stream = {};
  args.stream = &stream, args.block_count = 1;
  float* const sums = args.c;
  transform_->start({group, columns.begin, width_at(columns.begin), blocks_.data(), 0},
                    buffers_[0].in(scratch), staged[0]);
  size_t left =
      divide_up(columns.size(), blocking_.panel_columns) * blocks_.size() * transform_->row_pairs();
  for (size_t side = 0; left-- != 0; side = 1 - side) {
    const WeightTransform::Part& part = staged[side].part;
    gemm_.evaluate(staged[side].pending, part.width);
    if (part.row_pair == 0)
      stream = {.next = shares, .share_bytes = list_taps(next_block(part), shares)};
    WeightTransform::Part next = part;
    if (++next.row_pair == transform_->row_pairs()) next = next_block(part);
    if (left != 0) transform_->start(next, buffers_[1 - side].in(scratch), staged[1 - side]);
    args.evaluations = left != 0 && next.width == part.width ? &staged[1 - side].pending : nullptr;
    args.blocks = part.block, args.accumulate = part.block != blocks_.data();
    args.columns = part.width;
    args.c = sums + (part.column - columns.begin) / gemm_.lanes * args.c_strides.vector;
    transform_->for_each_batch(staged[side],
                               [&](std::span<const Plane> planes, const float* b, size_t stride) {
                                 args.planes = planes.data(), args.plane_count = planes.size();
                                 args.b = b, args.b_row_stride = stride;
                                 gemm_.run(args);
                               });
  }
}

void PlaneProducts::multiply_taps(size_t group, Range columns, const BatchGemmArgs& args,
                                  std::byte* scratch) const {
  const size_t lanes = gemm_.lanes, inputs = blocking_.inputs;
  const auto taps_at = [&](size_t column, const SumBlock& block) {
    const size_t row = block.first_segment * 9 * inputs + block.first_step;
    return packed_.panel<float>(group, column) + row * packed_.width(column);
  };
  for (size_t column = columns.begin; column < columns.end; column += packed_.panel_columns()) {
    const size_t width = packed_.width(column);
    for (const SumBlock& block : blocks_) {
      const float* const taps = taps_at(column, block);
      const float* const next = &block != &blocks_.back() ? taps_at(column, (&block)[1])
                                : column + width < padded_columns_
                                    ? taps_at(column + width, blocks_[0])
                                    : taps;
      for (size_t vector = 0; vector < width / lanes; ++vector) {
        blocking_.tap_gemm->run({
            .rows = args.rows,
            .steps = block.steps,
            .accumulate = &block != blocks_.data(),
            .height = blocking_.tile.h.points(),
            .points = blocking_.tile.h.store_output->points,
            .a = args.a + block.first_segment * args.a_strides.segment +
                 block.first_step / lanes * args.a_strides.vector,
            .a_strides = args.a_strides,
            .taps = taps + vector * lanes,
            .tap_stride = inputs * width,
            .row_stride = width,
            .c = args.c + ((column - columns.begin) / lanes + vector) * args.c_strides.vector,
            .c_plane_stride = args.c_strides.plane,
            .spare = buffers_[0].in(scratch),
            .ahead = next + vector * block.steps * lanes,
        });
      }
    }
  }
}

}  // namespace tw
