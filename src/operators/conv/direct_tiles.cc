#include "src/operators/conv/direct_tiles.h"

#include <algorithm>

namespace tw {
namespace {

// Cuts the sum into blocks of about `limit` products: kernel rows if they fit, else taps, else
// channels.
std::vector<DirectTiles::Depth> depth_blocks(const Filter& filter, size_t limit) {
  const size_t row = filter.window.kernel[1];
  const size_t unit = row * filter.inputs <= limit ? row : 1;
  size_t units_in_block = std::max<size_t>(limit / (unit * filter.inputs), 1);
  if (unit != row) units_in_block = std::min(units_in_block, row - 1);
  const Split units = Split::at_most(filter.taps() / unit, std::max<size_t>(units_in_block, 1));
  const Split channels = Split::at_most(filter.inputs, limit);
  std::vector<DirectTiles::Depth> blocks;
  for (size_t i = 0; i < units.parts(); ++i) {
    for (size_t j = 0; j < channels.parts(); ++j) {
      blocks.push_back({{units[i].begin * unit, units[i].end * unit}, channels[j]});
    }
  }
  return blocks;
}

}  // namespace

DirectTiles::DirectTiles(const ConvRequest& request, const PackedWeights& weights,
                         size_t& scratch_bytes)
    : filter_(request.filter),
      weights_(weights),
      geometry_(request.geometry),
      clamp_(request.narrowing.clamp),
      interior_rows_(geometry_.h.interior()),
      interior_columns_(geometry_.w.interior()),
      dense_taps_(geometry_.w.kernel > 1 && geometry_.w.dilation == 1 &&
                  geometry_.input.pixel == filter_.inputs * sizeof(float)),
      zeros_(filter_.groups * filter_.inputs * (dense_taps_ ? geometry_.w.kernel : 1)),
      depths_(depth_blocks(filter_,
                           std::min(block_floats() / weights.kernel.panel_columns, kLongestSum))),
      pointers_(reserve<const float*>(scratch_bytes, depths_[0].taps.size() * kMaxTileRows)),
      sums_(reserve<float>(scratch_bytes,
                           depths_.size() > 1
                               ? kMaxTileRows * round_up(weights.kernel.panel_columns, kMaxLanes)
                               : 0)) {}

size_t DirectTiles::clear_tiles(Pixel first, size_t pixels) const {
  if (!interior_rows_.contains(first.y) || !interior_columns_.contains(first.x)) return 0;
  return (interior_columns_.end - first.x) / pixels;
}

// With few channels, the kernel spends less on a row of taps as one run than on each in turn.
bool DirectTiles::rows_are_runs(std::span<const Pixel> pixels, Range taps) const {
  const size_t width = geometry_.w.kernel;
  if (!dense_taps_ || taps.size() < width) return false;
  return std::ranges::all_of(
      pixels, [&](const Pixel& pixel) { return interior_columns_.contains(pixel.x); });
}

// Returns the number of runs for each pixel.
size_t DirectTiles::list_runs(const float* input, std::span<const Pixel> pixels, Range taps,
                              size_t run_taps, const float** pointers) const {
  const auto &h = geometry_.h, &w = geometry_.w;
  const ImageStrides strides = geometry_.input;
  const auto for_each_run = [&](const auto& visit) {
    size_t ky = taps.begin != 0 ? taps.begin / w.kernel : 0, kx = taps.begin - ky * w.kernel,
           runs = 0;
    for (size_t tap = taps.begin; tap < taps.end; tap += run_taps) {
      visit(pointers + runs++ * kMaxTileRows, ky * h.dilation, kx * w.dilation);
      if ((kx += run_taps) == w.kernel) kx = 0, ++ky;
    }
    return runs;
  };

  const float* corners[kMaxTileRows] = {};
  for (size_t i = 0; i < pixels.size(); ++i) {
    corners[i] = strides.at(input, pixels[i].n, h.start(pixels[i].y), w.start(pixels[i].x));
  }
  const size_t runs = for_each_run([&](const float** run, size_t dy, size_t dx) {
#pragma GCC unroll kMaxTileRows
    for (size_t i = 0; i < kMaxTileRows; ++i) run[i] = strides.at(corners[i], 0, dy, dx);
  });
  for (size_t i = 0; i < pixels.size(); ++i) {
    if (interior_rows_.contains(pixels[i].y) && interior_columns_.contains(pixels[i].x)) continue;
    // Positions in the padding before the image wrap around, and so fail the same test.
    const size_t y = h.start(pixels[i].y), x = w.start(pixels[i].x);
    for_each_run([&](const float** run, size_t dy, size_t dx) {
      if (y + dy >= h.input || x + dx >= w.input) run[i] = zeros_.data();
    });
  }
  return runs;
}

void DirectTiles::run(const GroupBuffers& buffers, std::span<const Pixel> pixels, Depth depth,
                      Range columns, const Extras& extras, std::byte* scratch) const {
  const auto& [batch, h, w, input, output, residual] = geometry_;
  const size_t run_taps = rows_are_runs(pixels, depth.taps) ? w.kernel : 1;
  const float** pointers = pointers_.in(scratch);
  const size_t runs = list_runs(advance(buffers.input, depth.channels.begin * sizeof(float)),
                                pixels, depth.taps, run_taps, pointers);

  float* outputs[kMaxTileRows];
  const float* residuals[kMaxTileRows];
  for (size_t i = 0; i < pixels.size(); ++i) {
    const auto [n, y, x] = pixels[i];
    outputs[i] = extras.partial != nullptr ? extras.partial + i * extras.stride
                                           : output.at(buffers.output + columns.begin, n, y, x);
    if (buffers.residual != nullptr)
      residuals[i] = residual.at(buffers.residual + columns.begin, n, y, x);
  }

  const bool last = extras.partial == nullptr;
  const auto step = [&](size_t pixel_bytes) { return pixels.size() * pixel_bytes / sizeof(float); };
  const size_t group = filter_.outputs;
  const Repeat repeat =
      extras.groups > 1
          ? Repeat{extras.groups, filter_.inputs, weights_.panels.elements(), group, group, group}
          : Repeat{extras.tiles,         step(w.stride * input.pixel), 0, 0,
                   step(residual.pixel), last ? step(output.pixel) : 0};
  weights_.kernel.run({
      .rows = pixels.size(),
      .columns = columns.size(),
      .taps = runs,
      .depth = depth.channels.size() * run_taps,
      .a = pointers,
      .b = weights_.panels.view(buffers.group, columns.begin, depth.first_row(filter_)),
      .start = extras.start,
      .start_stride = extras.stride,
      .bias = last && buffers.bias != nullptr ? buffers.bias + columns.begin : nullptr,
      .residual = last && buffers.residual != nullptr ? residuals : nullptr,
      .out = outputs,
      .clamp = last ? clamp_ : kNoClamp,
      .prefetch = extras.prefetch,
      .repeat = repeat,
  });
}

void DirectTiles::run_whole(const GroupBuffers& buffers, std::span<const Pixel> pixels,
                            Range columns, std::byte* scratch) const {
  if (depths_.size() == 1) return run(buffers, pixels, depths_[0], columns, {}, scratch);
  const size_t panel = weights_.kernel.panel_columns;
  float* sums = sums_.in(scratch);
  for (size_t column = columns.begin; column < columns.end; column += panel) {
    for (const Depth& depth : depths_) {
      const Extras extras = {&depth != &depths_.front() ? sums : nullptr,
                             &depth != &depths_.back() ? sums : nullptr,
                             round_up(panel, kMaxLanes)};
      run(buffers, pixels, depth, {column, std::min(column + panel, columns.end)}, extras, scratch);
    }
  }
}

}  // namespace tw
