#include "src/operators/reduce/tiling.h"

#include <algorithm>

#include "src/operators/tensor.h"

namespace tw {
namespace {

// Sums of this many int8 values are exact in a float.
constexpr size_t kExactCount = 65536;

// Innermost first, without axes of length 1, and with evenly spaced neighbours merged.
std::vector<Loop> merge_axes(const tw_layout& input, const tw_layout& kept) {
  std::vector<Loop> loops;
  for (size_t i = input.rank; i-- > 0;) {
    if (input.dims[i] == 1) continue;
    const Loop loop = {input.dims[i], input.strides[i], kept.dims[i] == 1 ? 0 : kept.strides[i]};
    if (!loops.empty() && loop.src == loops.back().length * loops.back().src &&
        loop.dst == loops.back().length * loops.back().dst && loops.back().length != 0) {
      loops.back().length *= loop.length;
    } else {
      loops.push_back(loop);
    }
  }
  return loops;
}

// Removes the innermost loop, unless it is too short to be worth a kernel call: then the longest.
Loop take(std::vector<Loop>& loops, bool innermost = false) {
  if (loops.empty()) return {};
  auto chosen = loops.begin();
  if (!innermost && chosen->length < 16)
    chosen = std::ranges::max_element(loops, {}, &Loop::length);
  const Loop loop = *chosen;
  loops.erase(chosen);
  return loop;
}

size_t iterations(const std::vector<Loop>& loops) {
  size_t product = 1;
  for (const Loop& loop : loops) product *= loop.length;
  return product;
}

}  // namespace

Tiling::Tiling(const tw_layout& input, const tw_layout& kept, size_t taps, size_t longest_run,
               size_t capacity) {
  const size_t element = element_bytes(input.type);
  for (const Loop& loop : merge_axes(input, kept)) {
    if (loop.dst == 0) count *= loop.length;
    if (loop.src == element && loop.dst <= element && columns.length * run.length == 1) {
      (loop.dst == 0 ? run : columns) = loop;
    } else {
      (loop.dst == 0 ? other_reduced : other_kept).push_back(loop);
    }
  }

  // Short runs are dear, so other rows are combined first, across all of a tile's runs at once.
  const size_t run_bytes = run.length * element;
  const bool has_run = run.length != 1;
  const bool rows_first = has_run && run_bytes <= 1024 && !other_reduced.empty() &&
                          (other_kept.empty() || other_kept[0].src == run_bytes);
  lines = take(other_kept, rows_first);
  if (!has_run || rows_first) rows = take(other_reduced);

  // Wide rows are cut into pieces long enough to stream, of which a pass can still keep several.
  const size_t piece = std::clamp<size_t>(
      round_down(capacity / std::max<size_t>(divide_up(rows.length, taps), 1), kMaxVectorBytes),
      element == 1 ? 1024 : 512, kTileFloats);
  tile_columns = std::max<size_t>(columns.length, 1);
  if (tile_columns > piece)
    tile_columns = round_up(Split::at_most(tile_columns, piece).largest(), kMaxVectorBytes);
  if (rows.length == 1 && has_run) {
    blocks = Split::at_most(run.length, longest_run);
    tile_lines = std::clamp<size_t>((size_t{64} << 10) / std::max<size_t>(run_bytes, 1), kMaxLanes,
                                    kTileFloats / 2);
  } else if (has_run) {
    tile_lines = std::clamp<size_t>(piece / std::max<size_t>(run.length, 1), 1,
                                    std::max<size_t>(lines.length, 1));
    const size_t width = std::max<size_t>(tile_lines * run.length, 1);
    blocks = Split::at_most(rows.length, std::min(capacity / width * taps,
                                                  kExactCount / std::max<size_t>(run.length, 1)));
  } else {
    blocks = Split::at_most(rows.length, std::min(capacity / tile_columns * taps, kExactCount));
    // Between passes, each line has room for a vector past its end.
    const size_t partial_rows = divide_up(blocks.largest(), taps);
    const size_t line_floats =
        partial_rows * tile_columns + (partial_rows > 1 ? kMaxVectorBytes : 0);
    tile_lines = std::max<size_t>(kTileFloats / std::max<size_t>(line_floats, 1), 1);
  }
  tile_lines = std::clamp<size_t>(lines.length, 1, tile_lines);
  line_tiles = divide_up(lines.length, tile_lines);
  column_tiles = divide_up(columns.length, tile_columns);
  tiles = column_tiles * line_tiles * iterations(other_kept);
  steps = count == 0 ? 0 : blocks.parts() * iterations(other_reduced);
}

}  // namespace tw
