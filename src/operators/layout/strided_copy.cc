#include "src/operators/layout/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "src/dispatch/machine.h"
#include "src/runtime/memory.h"

namespace tw {

namespace {

// What a block reads or writes in one place, where it has the choice, and in all.
constexpr size_t kSpanBytes = 8 << 10, kBlockBytes = 32 << 10;
constexpr size_t kMaxLoops = 2 * TW_MAX_RANK;

using Side = size_t Loop::*;

// Drops loops of one iteration and merges those that continue one another. Returns the bytes that
// are adjacent on both sides, which move as one element.
size_t simplify(std::vector<Loop>& loops, size_t element) {
  std::erase_if(loops, [](const Loop& loop) { return loop.length == 1; });
  std::ranges::sort(loops, {}, &Loop::dst);
  std::vector<Loop> merged = {{element, 1, 1}};
  for (const Loop& loop : loops) {
    Loop& last = merged.back();
    if (loop.src == last.length * last.src && loop.dst == last.length * last.dst) {
      last.length *= loop.length;
    } else {
      merged.push_back(loop);
    }
  }
  loops.assign(merged.begin() + 1, merged.end());
  return merged[0].length;
}

std::optional<Loop> take(std::vector<Loop>& loops, Side side, size_t stride) {
  const auto found = std::ranges::find(loops, stride, side);
  if (found == loops.end()) return std::nullopt;
  const Loop loop = *found;
  loops.erase(found);
  return loop;
}

size_t nearer_stride(const Loop& loop) { return std::min(loop.src, loop.dst); }

// Rows a large power of two apart share a few cache sets.
bool is_crowded(size_t stride) { return stride % 1024 == 0; }

// Either direction can transpose a matrix. Deinterleaving stores whole vectors and finishes with
// each line that it reads; interleaving wastes less on short rows of output, and prefetches from
// many rows.
bool prefers_deinterleaving(const std::vector<Loop>& loops, size_t element, bool from_memory) {
  const auto read = std::ranges::find(loops, element, &Loop::src),
             written = std::ranges::find(loops, element, &Loop::dst);
  if (read == loops.end() || written == loops.end() || read->length * element < kCacheLine ||
      is_crowded(read->dst))
    return false;
  const size_t row = written->length * element;
  if (is_crowded(written->src)) return row >= kCacheLine / 2 && element > 1;
  return (row >= 2 * kCacheLine || row == kCacheLine) && (!from_memory || written->length <= 64);
}

// Repeats the offsets at each multiple of a stride.
void extend(std::vector<size_t>& offsets, size_t times, size_t stride) {
  const size_t count = offsets.size();
  for (size_t i = count; i < count * times; ++i) offsets.push_back(offsets[i - count] + stride);
}

// Covers the sources of a piece with windows. Returns how many, which may be too many.
size_t write_recipe(std::span<const size_t> sources, PieceRecipe& recipe) {
  std::memset(recipe.picks, 128, sizeof recipe.picks);
  std::vector<size_t> sorted(sources.begin(), sources.end());
  std::ranges::sort(sorted);
  size_t count = 0;
  for (auto next = sorted.begin(); next != sorted.end();
       next = std::ranges::lower_bound(sorted, *next + kPiece), ++count) {
    if (count == kMaxWindows) return count + 1;
    recipe.windows[count] = *next;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] - *next < kPiece) recipe.picks[count][i] = sources[i] - *next;
    }
  }
  std::fill(recipe.windows + count, std::end(recipe.windows), recipe.windows[0]);
  return count;
}

}  // namespace

StridedCopy::Shuffle::Shuffle(std::vector<size_t> sources, size_t unit_stride)
    : step_units(std::max<size_t>(kPiece / sources.size(), 1)) {
  reach = std::ranges::max(sources) + kPiece;
  extend(sources, step_units, unit_stride);
  const size_t size = std::min(sources.size(), kPiece);
  exact_units = divide_up(kPiece - 1, unit_stride);
  recipes.resize(divide_up(sources.size(), kPiece));
  for (size_t i = 0; i < recipes.size(); ++i) {
    recipes[i].dst = std::min(i * kPiece, sources.size() - size);
    windows = std::max(windows,
                       write_recipe(std::span(sources).subspan(recipes[i].dst, size), recipes[i]));
  }
}

CopySpec CopySpec::reversed() const {
  CopySpec result = {element, loops, dst, src, dense_source};
  for (Loop& loop : result.loops) std::swap(loop.src, loop.dst);
  return result;
}

StridedCopy::StridedCopy(CopySpec spec) : src_(spec.src), dst_(spec.dst) {
  std::vector<Loop>& loops = spec.loops;
  const size_t element = simplify(loops, spec.element);
  size_t extent = element;
  for (const Loop& loop : loops) extent += (loop.length - 1) * loop.src;
  if (spec.dense_source) readable_end_ = src_ + extent;
  // From memory, many streams are more than the hardware can prefetch.
  if (extent > 8 * machine().l2_bytes) ahead_ = 2 * kCacheLine;
  const bool deinterleaves = prefers_deinterleaving(loops, element, ahead_ != 0);
  if (element >= kPiece || !(try_interleave(loops, element, deinterleaves) ||
                             try_interleave(loops, element, !deinterleaves) ||
                             try_shuffle(loops, element, spec.dense_source))) {
    use_runs(loops, element);
  }

  // The loop that comes back soonest to the same cache lines is the kernel's, and so on outwards.
  std::ranges::sort(loops, {}, nearer_stride);
  for (const Loop& loop : loops) outer_.push_back({loop});
  if (!outer_.empty()) {
    const size_t bytes =
        inner_[0].block * inner_[1].block * (interleave_ != nullptr ? stream_group_ * element : 1);
    inner_[2] = {loops[0], std::clamp<size_t>(kBlockBytes / bytes, 1, loops[0].length)};
    outer_.erase(outer_.begin());
  }
  for (size_t i = 0; i < inner_.size(); ++i) {
    const auto& [loop, block] = inner_[i];
    if (block < loop.length)
      outer_.push_back({{divide_up(loop.length, block), block * loop.src, block * loop.dst}, i});
  }
  std::ranges::sort(outer_, {}, [](const Outer& outer) { return nearer_stride(outer.loop); });
  for (const Outer& outer : outer_) blocks_ *= outer.loop.length;
}

// The items are the loop that is dense on the side of the streams. The streams are the loops that
// are dense, one after another, on the side of the items.
bool StridedCopy::try_interleave(std::vector<Loop>& all_loops, size_t element, bool deinterleaves) {
  const Side stream_side = deinterleaves ? &Loop::dst : &Loop::src,
             item_side = deinterleaves ? &Loop::src : &Loop::dst;
  std::vector<Loop> loops = all_loops;
  const std::optional<Loop> items = take(loops, stream_side, element),
                            first = take(loops, item_side, element);
  if (!items || !first || kPiece % element != 0) return false;

  // Long rows of items are best, unless the streams or the items are crowded.
  const bool crowded = is_crowded(*first.*stream_side);
  const bool by_lines = deinterleaves && first->length * element >= kCacheLine;
  const size_t rows =
      std::min(items->length, (is_crowded(*items.*item_side) ? kCacheLine : 1024) / element);
  const size_t row_bytes =
      by_lines  ? std::clamp<size_t>(round_down(2 * kBlockBytes / rows, kCacheLine), 256, 4096)
      : crowded ? 256
                : 1024;
  const size_t in_piece = kPiece / element, most = row_bytes / element;
  // The last block may not be left with less than a piece.
  const auto in_blocks = [&](const Loop& loop, size_t group) {
    Inner blocks = {loop, loop.length * group > 2 * most ? divide_up(most, group) : loop.length};
    while (loop.length % blocks.block != 0 && loop.length % blocks.block * group < in_piece)
      ++blocks.block;
    return blocks;
  };
  Inner streams = in_blocks(*first, 1);
  size_t group = 1;
  std::vector<size_t> offsets = {0};
  extend(offsets, streams.block, *first.*stream_side);
  while (offsets.size() * element < kCacheLine) {
    const auto next = std::ranges::find(loops, offsets.size() * element, item_side);
    if (next == loops.end() || (next->length > 256 && offsets.size() >= in_piece)) break;
    group = offsets.size();
    streams = in_blocks(*next, group);
    extend(offsets, streams.block, *next.*stream_side);
    loops.erase(next);
  }

  const size_t count = offsets.size();
  const bool dense_items = *items.*item_side == count * element;
  const auto with_ways = [&](size_t ways, size_t spare) {
    return find_kernel<InterleaveKernel>([&](const InterleaveKernel& k) {
      return k.deinterleaves == deinterleaves && k.element == element && k.ways == ways &&
             k.width + spare <= items->length * element;
    });
  };
  if (dense_items) interleave_ = with_ways(count, 0);
  if (interleave_ == nullptr && count >= in_piece) interleave_ = with_ways(in_piece, 0);
  if (interleave_ == nullptr && dense_items && count > 2) interleave_ = with_ways(in_piece, kPiece);
  if (interleave_ == nullptr) return false;
  const size_t item_bytes = std::min(*items.*item_side, size_t{256});
  const size_t block = by_lines ? rows
                                : round_up(std::max<size_t>((crowded ? 2048 : 512) / element,
                                                            kBlockBytes / 2 / item_bytes),
                                           interleave_->width);
  inner_[0] = streams;
  stream_group_ = group;
  inner_[1] = {*items, round_up(Split::at_most(items->length, block).largest(),
                                interleave_->width / element)};
  inner_[1].block = std::min(inner_[1].block, items->length);
  offsets_ = std::move(offsets);
  all_loops = std::move(loops);
  return true;
}

// A unit is the short loops at the start of the output, and the units are the long one after them.
bool StridedCopy::try_shuffle(std::vector<Loop>& all_loops, size_t element, bool dense_source) {
  constexpr size_t kMaxUnit = 128;
  std::vector<Loop> loops = all_loops;
  std::vector<size_t> sources = {0};
  extend(sources, element, 1);
  std::optional<Loop> units = take(loops, &Loop::dst, element);
  while (units && units->length * units->dst <= kMaxUnit) {
    const std::optional<Loop> next = take(loops, &Loop::dst, units->length * units->dst);
    if (!next) break;
    extend(sources, units->length, units->src);
    units = next;
  }
  const ShuffleKernel* kernel = find_kernel<ShuffleKernel>();
  if (kernel == nullptr || !units || !(dense_source || units->src == element)) return false;

  const size_t unit = sources.size();
  Shuffle shuffle(sources, units->src);
  const size_t least_units = shuffle.step_units + shuffle.exact_units;
  if (shuffle.windows > kMaxWindows || units->length < 2 * least_units) return false;

  shuffle_ = kernel;
  inner_[0] = {{unit}, unit};
  const size_t block =
      std::max<size_t>(2 * kSpanBytes / std::max(units->src, unit), 16 * least_units);
  inner_[1] = {*units, Split::at_most(units->length, block).largest()};
  offsets_ = std::move(sources);
  steps_ = std::move(shuffle);
  all_loops = std::move(loops);
  return true;
}

// The inner loop writes in order, unless it is much the shorter.
void StridedCopy::use_runs(std::vector<Loop>& loops, size_t element) {
  runs_ = find_kernel<RunsKernel>();
  inner_[0] = {{element, 1, 1}, std::min(element, kBlockBytes)};
  if (loops.empty()) return;
  auto chosen = loops.begin();
  while (chosen->length * element < 2 * kCacheLine && chosen->length < 8 &&
         chosen + 1 != loops.end())
    ++chosen;
  const size_t least = std::max<size_t>(std::min<size_t>(1024 / element, 64), 1);
  const size_t block = std::max(kSpanBytes / std::max(chosen->src, chosen->dst), least);
  inner_[1] = {*chosen, Split::at_most(chosen->length, block).largest()};
  loops.erase(chosen);
}

const char* StridedCopy::kernel() const {
  return interleave_ != nullptr ? interleave_->name
         : shuffle_ != nullptr  ? shuffle_->name
                                : runs_->name;
}

void StridedCopy::run_block(const void* src, void* dst, const std::array<Loop, 3>& loops,
                            size_t readable) const {
  if (interleave_ != nullptr) {
    interleave_->run({src, dst, offsets_.data(), loops[0].length * stream_group_,
                      interleave_->deinterleaves ? loops[1].src : loops[1].dst, loops[1].length,
                      loops[2], ahead_});
  } else if (shuffle_ != nullptr) {
    const size_t reach =
        (loops[1].length - 1) * loops[1].src + (loops[2].length - 1) * loops[2].src + steps_.reach;
    shuffle_->run({src, dst, loops[1], loops[2], steps_.step_units,
                   reach <= readable ? 0 : steps_.exact_units, steps_.recipes.data(),
                   steps_.recipes.size(), steps_.windows, offsets_.data()});
  } else {
    runs_->run(src, dst, loops[0].length, loops[1], loops[2]);
  }
}

void StridedCopy::run(const void* src, void* dst, Range blocks) const {
  size_t index[kMaxLoops] = {};
  for (size_t i = 0, rest = blocks.begin; rest != 0; rest /= outer_[i++].loop.length)
    index[i] = rest % outer_[i].loop.length;
  for (size_t block = blocks.begin; block < blocks.end; ++block) {
    std::array<Loop, 3> loops = {inner_[0].loop, inner_[1].loop, inner_[2].loop};
    size_t from = src_, to = dst_;
    for (size_t i = 0; i < outer_.size(); ++i) {
      from += index[i] * outer_[i].loop.src;
      to += index[i] * outer_[i].loop.dst;
      if (const std::optional<size_t> k = outer_[i].inner) {
        loops[*k].length =
            std::min(inner_[*k].block, loops[*k].length - index[i] * inner_[*k].block);
      }
    }
    run_block(advance(src, from), advance(dst, to), loops,
              readable_end_ - std::min(from, readable_end_));
    for (size_t i = 0; i < outer_.size() && ++index[i] == outer_[i].loop.length; ++i) index[i] = 0;
  }
}

}  // namespace tw
