#include "src/operators/conv/direct.h"

#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/operators/conv/cost.h"

namespace tw {

DirectTiles::DirectTiles(const ConvRequest& request, const PackedWeights& weights, Depth most,
                         size_t& scratch_bytes)
    : filter_(request.filter),
      weights_(weights),
      geometry_(request.geometry),
      interior_columns_(geometry_.w.interior()),
      dense_taps_(geometry_.w.kernel > 1 && geometry_.w.dilation == 1 &&
                  geometry_.input.pixel == filter_.inputs * sizeof(float)),
      zeros_(most.channels.size() *
             (dense_taps_ ? std::min(geometry_.w.kernel, most.taps.size()) : 1)),
      pointers_(reserve<const float*>(scratch_bytes, most.taps.size() * kMaxTileRows)) {}

// With few channels, the kernel spends less on a row of taps as one run than on each in turn.
bool DirectTiles::rows_are_runs(std::span<const Pixel> pixels, Range taps) const {
  const size_t width = geometry_.w.kernel;
  if (!dense_taps_ || taps.size() < width) return false;
  return std::ranges::all_of(pixels, [&](const Pixel& pixel) {
    return pixel.x - interior_columns_.begin < interior_columns_.size();
  });
}

void DirectTiles::run(const GroupBuffers& buffers, std::span<const Pixel> pixels, Depth depth,
                      Range columns, const Extras& extras, std::byte* scratch) const {
  const auto& [batch, h, w, input, output, residual] = geometry_;
  const size_t run_taps = rows_are_runs(pixels, depth.taps) ? w.kernel : 1;
  const size_t first_ky = depth.taps.begin != 0 ? depth.taps.begin / w.kernel : 0;
  const size_t first_kx = depth.taps.begin - first_ky * w.kernel;
  const float* first_channel = advance(buffers.input, depth.channels.begin * sizeof(float));

  const float** pointers = pointers_.in(scratch);
  float* outputs[kMaxTileRows];
  const float* residuals[kMaxTileRows];
  size_t runs = 0;
  for (size_t i = 0; i < pixels.size(); ++i) {
    const Pixel pixel = pixels[i];
    // Positions in the padding before the image wrap around, and so fail the same test.
    size_t y = h.start(pixel.y) + first_ky * h.dilation, kx = first_kx;
    runs = 0;
    for (size_t tap = depth.taps.begin; tap < depth.taps.end; tap += run_taps) {
      const size_t x = w.start(pixel.x) + kx * w.dilation;
      pointers[runs++ * kMaxTileRows + i] =
          y < h.input && x < w.input ? input.at(first_channel, pixel.n, y, x) : zeros_.data();
      if ((kx += run_taps) == w.kernel) kx = 0, y += h.dilation;
    }
    outputs[i] = extras.partial != nullptr
                     ? extras.partial + i * extras.stride
                     : output.at(buffers.output + columns.begin, pixel.n, pixel.y, pixel.x);
    if (buffers.residual != nullptr) {
      residuals[i] = residual.at(buffers.residual + columns.begin, pixel.n, pixel.y, pixel.x);
    }
  }

  const bool last = extras.partial == nullptr;
  weights_.kernel.run({
      .rows = pixels.size(),
      .columns = columns.size(),
      .taps = runs,
      .depth = depth.channels.size() * run_taps,
      .a = pointers,
      .b = weights_.panels.view(buffers.group, columns.begin,
                                depth.taps.begin * filter_.inputs + depth.channels.begin),
      .start = extras.start,
      .start_stride = extras.stride,
      .bias = last && buffers.bias != nullptr ? buffers.bias + columns.begin : nullptr,
      .residual = last && buffers.residual != nullptr ? residuals : nullptr,
      .out = outputs,
      .clamp = last ? filter_.clamp : kNoClamp,
      .prefetch_offset = extras.prefetch_offset,
      .prefetch_step = extras.prefetch_step,
  });
}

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

// A block of weights stays in L2 while a strip of pixel tiles passes over it, and the tiles
// prefetch the next block between them.
class DirectPlan final : public Plan {
 public:
  DirectPlan(const ConvRequest& request, const PackedWeights& weights)
      : Plan(request.tensors),
        filter_(request.filter),
        weights_(weights),
        geometry_(request.geometry),
        block_floats_(machine().l2_bytes / 4 / sizeof(float)),
        depths_(depth_blocks(filter_, std::min<size_t>(block_floats_ / panel(), 2048))),
        tiles_(request, weights, depths_[0], scratch_bytes),
        pixel_tiles_(Split::at_most(geometry_.pixels(), tiles_.max_pixels())) {
    kernel = weights.kernel.name;
    multiply_adds = geometry_.pixels() * filter_.groups * filter_.outputs * filter_.depth();
    threads = threads_for(direct_slots(request, weights), request.desc.max_threads);

    const size_t block_depth = depths_[0].taps.size() * depths_[0].channels.size();
    const size_t panels = divide_up(filter_.outputs, panel());
    const size_t block_panels = std::max<size_t>(block_floats_ / (block_depth * panel()), 1);
    constexpr size_t kStripTiles = 32;
    const TaskGrid grid =
        share_out({divide_up(pixel_tiles_.parts(), kStripTiles), 1}, {pixel_tiles_.parts(), panels},
                  filter_.groups, threads, filter_.outputs > geometry_.pixels());
    strips_ = Split(pixel_tiles_.parts(), grid.pixel_parts);
    task_panels_ = Split(panels, grid.channel_parts);
    block_columns_ = Split::at_most(task_panels_.largest(), block_panels).largest() * panel();
    if (depths_.size() > 1) {
      partial_stride_ = round_up(block_columns_, kMaxLanes);
      partial_ = reserve<float>(scratch_bytes, strips_.largest() * kMaxTileRows * partial_stride_);
    }
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t group_tasks = strips_.parts() * task_panels_.parts();
    workers.for_each(filter_.groups * group_tasks, [&](size_t task, std::byte* scratch) {
      // Groups vary fastest, because they share cache lines.
      const GroupBuffers group(buffers, filter_, task % filter_.groups);
      const size_t part = task / filter_.groups;
      const Range strip = strips_[part / task_panels_.parts()];
      const Range panels = task_panels_[part % task_panels_.parts()];
      const size_t end = std::min(panels.end * panel(), filter_.outputs);
      for (size_t column = panels.begin * panel(); column < end; column += block_columns_) {
        for (size_t block = 0; block < depths_.size(); ++block) {
          run_block(group, strip, block, {column, std::min(column + block_columns_, end)}, scratch);
        }
      }
    });
  }

 private:
  size_t panel() const { return weights_.kernel.panel_columns; }

  void run_block(const GroupBuffers& buffers, Range strip, size_t block, Range columns,
                 std::byte* scratch) const {
    const DirectTiles::Depth depth = depths_[block];
    const bool last = block + 1 == depths_.size();
    const size_t row_bytes = panel() * sizeof(float);
    const size_t rows = depth.taps.size() * depth.channels.size();
    // The next block is further down these panels, or else at the top of the following ones.
    const size_t next_block =
        last ? (columns.size() * filter_.depth() - (filter_.depth() - rows) * panel()) *
                   sizeof(float)
             : rows * row_bytes;
    DirectTiles::Extras extras = {.stride = partial_stride_};
    extras.prefetch_step = divide_up(row_bytes, std::max<size_t>(strip.size(), 4));
    extras.prefetch_offset = next_block;
    const size_t prefetch_share = rows * row_bytes / std::max<size_t>(strip.size(), 4);

    const size_t height = geometry_.h.output, width = geometry_.w.output;
    const size_t first = pixel_tiles_[strip.begin].begin;
    Pixel next = {first / width / height, first / width % height, first % width};
    for (size_t tile = strip.begin; tile < strip.end; ++tile) {
      Pixel pixels[kMaxTileRows];
      const size_t count = pixel_tiles_[tile].size();
      for (size_t i = 0; i < count; ++i) {
        pixels[i] = next;
        if (++next.x == width) {
          next.x = 0;
          if (++next.y == height) next.y = 0, ++next.n;
        }
      }
      float* sums = partial_.in(scratch) + (tile - strip.begin) * kMaxTileRows * partial_stride_;
      extras.start = block != 0 ? sums : nullptr;
      extras.partial = last ? nullptr : sums;
      tiles_.run(buffers, {pixels, count}, depth, columns, extras, scratch);
      extras.prefetch_offset += prefetch_share;
    }
  }

  const Filter& filter_;
  const PackedWeights& weights_;
  Geometry geometry_;
  size_t block_floats_;
  std::vector<DirectTiles::Depth> depths_;
  DirectTiles tiles_;
  Split pixel_tiles_, strips_, task_panels_;
  size_t block_columns_ = 0, partial_stride_ = 0;
  Slot<float> partial_;
};

}  // namespace

double direct_slots(const ConvRequest& request, const PackedWeights& weights) {
  const Filter& filter = request.filter;
  const double pixels = request.geometry.pixels();
  const double columns = round_up(filter.outputs, weights.kernel.lanes);
  const double vectors = columns / weights.kernel.lanes;
  const double arithmetic = pixels * (vectors * (1.04 * filter.depth() + 3) + 12 + filter.taps());
  const double weight_bytes = columns * filter.depth() * sizeof(float) * filter.groups;
  return overlapped(filter.groups * arithmetic, weight_slots(weight_bytes, request.desc));
}

std::unique_ptr<Plan> plan_direct(const ConvRequest& request, const PackedWeights& weights) {
  return std::make_unique<DirectPlan>(request, weights);
}

}  // namespace tw
