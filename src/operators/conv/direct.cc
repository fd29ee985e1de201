#include "src/operators/conv/direct.h"

#include <algorithm>

#include "src/operators/conv/direct_tiles.h"
#include "src/operators/cost.h"

namespace tw {

namespace {

// A block of weights stays in L2 while a strip of pixel tiles passes over it, and the tiles
// prefetch the next block between them.
class DirectPlan final : public Plan {
 public:
  DirectPlan(const ConvRequest& request, const PackedWeights& weights)
      : Plan(request.tensors),
        filter_(request.filter),
        weights_(weights),
        geometry_(request.geometry),
        tiles_(request, weights, scratch_bytes),
        depths_(tiles_.depths()),
        pixel_tiles_(Split::at_most(geometry_.pixels(), tiles_.max_pixels())) {
    kernel = weights.kernel.name;
    multiply_adds = 1.0 * geometry_.pixels() * filter_.groups * filter_.outputs * filter_.depth();
    use_threads(direct_slots(request, weights), request.desc.max_threads);

    const size_t block_depth = depths_[0].size();
    const size_t panels = divide_up(filter_.outputs, panel());
    // A single tile reads each weight once, and needs no blocks.
    const size_t block_panels = pixel_tiles_.parts() == 1
                                    ? panels
                                    : std::max<size_t>(block_floats() / (block_depth * panel()), 1);
    // Groups whose weights fit in one block share their tiles' pointers, and cache lines.
    const size_t group_floats = weights.panels.elements();
    const bool small_groups = filter_.taps() > 1 && depths_.size() == 1 && panels <= block_panels;
    group_sets_ = Split::at_most(
        filter_.groups, small_groups ? std::max<size_t>(block_floats() / group_floats, 1) : 1);
    constexpr size_t kStripTiles = 32;
    const TaskGrid grid =
        share_out({divide_up(pixel_tiles_.parts(), kStripTiles), 1}, {pixel_tiles_.parts(), panels},
                  group_sets_.parts(), threads, filter_.outputs > geometry_.pixels());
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
    workers.for_each(group_sets_.parts() * group_tasks, [&](size_t task, std::byte* scratch) {
      // Groups vary fastest, because they share cache lines.
      const Range groups = group_sets_[task % group_sets_.parts()];
      const GroupBuffers group(buffers, filter_, groups.begin);
      const size_t part = task / group_sets_.parts();
      const Range strip = strips_[part / task_panels_.parts()];
      const Range panels = task_panels_[part % task_panels_.parts()];
      const size_t end = std::min(panels.end * panel(), filter_.outputs);
      for (size_t column = panels.begin * panel(); column < end; column += block_columns_) {
        for (size_t block = 0; block < depths_.size(); ++block) {
          run_block(group, groups.size(), strip, block,
                    {column, std::min(column + block_columns_, end)}, scratch);
        }
      }
    });
  }

 private:
  size_t panel() const { return weights_.kernel.panel_columns; }

  // The input that a tile at this pixel is the first to read: that of its last kernel row.
  const float* newest_input(const GroupBuffers& buffers, Pixel pixel,
                            DirectTiles::Depth depth) const {
    const auto &h = geometry_.h, &w = geometry_.w;
    const size_t y = std::min(h.start(pixel.y) + h.extent() - 1, h.input - 1);
    const float* first = geometry_.input.at(buffers.input, std::min(pixel.n, geometry_.batch - 1),
                                            y, w.start(pixel.x));
    return advance(first, depth.channels.begin * sizeof(float));
  }

  void run_block(const GroupBuffers& buffers, size_t groups, Range strip, size_t block,
                 Range columns, std::byte* scratch) const {
    const DirectTiles::Depth depth = depths_[block];
    const size_t first_row = depth.first_row(filter_);
    const size_t next_block =
        weights_.panels.bytes_to_next({first_row, first_row + depth.size()}, columns);
    DirectTiles::Extras extras = {.stride = partial_stride_, .groups = groups};
    extras.prefetch.b_step =
        next_block == 0 ? 0 : panel() * sizeof(float) / std::max<size_t>(strip.size(), 4);
    const size_t tile_bytes = tiles_.max_pixels() * geometry_.w.stride * geometry_.input.pixel;
    if (geometry_.input.pixel == depth.channels.size() * sizeof(float)) {
      extras.prefetch.a_step =
          16 * tile_bytes / (depth.size() * divide_up(columns.size(), panel()));
    }

    Pixel next = geometry_.pixel(pixel_tiles_[strip.begin].begin);
    for (size_t tile = strip.begin; tile < strip.end; tile += extras.tiles) {
      const size_t count = pixel_tiles_[tile].size(), index = tile - strip.begin;
      if (groups == 1 && depths_.size() == 1 && next_block == 0) {
        const size_t alike = std::min(strip.end, pixel_tiles_.end_of_equals(tile)) - tile;
        extras.tiles = std::clamp<size_t>(tiles_.clear_tiles(next, count), 1, alike);
      }
      Pixel pixels[kMaxTileRows];
      for (size_t i = 0; i < count; ++i) pixels[i] = next, geometry_.move(next, 1);
      extras.prefetch.a = newest_input(buffers, next, depth);
      extras.prefetch.b_offset = next_block + index * depth.size() * extras.prefetch.b_step;
      geometry_.move(next, (extras.tiles - 1) * count);

      float* sums = partial_.in(scratch) + index * kMaxTileRows * partial_stride_;
      extras.start = block != 0 ? sums : nullptr;
      extras.partial = block + 1 != depths_.size() ? sums : nullptr;
      tiles_.run(buffers, {pixels, count}, depth, columns, extras, scratch);
    }
  }

  const Filter& filter_;
  const PackedWeights& weights_;
  Geometry geometry_;
  DirectTiles tiles_;
  const std::vector<DirectTiles::Depth>& depths_;
  Split group_sets_, pixel_tiles_, strips_, task_panels_;
  size_t block_columns_ = 0, partial_stride_ = 0;
  Slot<float> partial_;
};

}  // namespace

double direct_slots(const ConvRequest& request, const PackedWeights& weights) {
  const Filter& filter = request.filter;
  const double pixels = request.geometry.pixels();
  const double columns = round_up(filter.outputs, weights.kernel.lanes);
  const double vectors = columns / weights.kernel.lanes;
  const double arithmetic = pixels * (vectors * (1.09 * filter.depth() + 5) + 20);
  const double weight_bytes = columns * filter.depth() * sizeof(float) * filter.groups;
  return overlapped(filter.groups * arithmetic, weight_slots(weight_bytes, request.desc));
}

std::unique_ptr<Plan> plan_direct(const ConvRequest& request, const PackedWeights& weights) {
  return std::make_unique<DirectPlan>(request, weights);
}

}  // namespace tw
