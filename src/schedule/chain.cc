#include "src/schedule/chain.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <numeric>

#include "src/dispatch/machine.h"
#include "src/operators/types.h"

namespace tw {
namespace {

// The input positions under some outputs.
Range positions_under(const Axis& axis, Range outputs) {
  const auto clipped = [&](ptrdiff_t position) {
    return static_cast<size_t>(std::clamp<ptrdiff_t>(position, 0, axis.input));
  };
  if (outputs.empty()) return {0, 0};
  return {clipped(axis.start(outputs.begin)),
          clipped(axis.start(outputs.end - 1) + static_cast<ptrdiff_t>(axis.extent()))};
}

Range whole_grains(Range range, size_t grain, size_t length) {
  if (range.empty()) return range;
  return {round_down(range.begin, grain), std::min(round_up(range.end, grain), length)};
}

// The most that those two give, for any `outputs` in a row.
size_t most_under(const Axis& axis, size_t outputs, size_t grain) {
  return std::min((outputs - 1) * axis.stride + axis.extent() + 2 * (grain - 1), axis.input);
}

class Chain final : public Plan {
 public:
  Chain(std::span<const Stage> stages, std::vector<std::unique_ptr<Plan>> plans)
      : Plan(stages[stages.size() - (stages.back().observes ? 2 : 1)].tensors),
        plans_(std::move(plans)),
        observed_(stages.back().observes) {
    for (size_t i = 0; i < stages.size(); ++i) {
      sources_.push_back(stages[i].sources);
      if (!stages[i].in_place && !stages[i].observes) links_.push_back({.stages = {i, i}});
      ++links_.back().stages.end;
    }
    assert(links_.size() <= kMaxLinks);
    const Plan& main = **std::ranges::max_element(
        plans_, {}, [](const auto& plan) { return plan->facts.multiply_adds; });
    facts = main.facts, facts.multiply_adds = 0, facts.weight_bytes = 0;
    cost = main.cost, cost.slots = 0;
    grain = head(links_.back()).grain;
    for (size_t i = links_.back().stages.begin + 1; i < plans_.size(); ++i) {
      const Plan& follower = *plans_[i];
      grain.columns = std::min(std::lcm(grain.columns, follower.grain.columns), extents.columns);
      if (follower.needs_whole_pixels) grain.channels = extents.channels;
    }
    if (links_.size() == 1) {
      choose_block_in_place();
    } else {
      choose_buffered_block();
      give_buffers(stages);
    }
    size_t stage_scratch = 0;
    for (const auto& plan : plans_) {
      cost.slots += plan->cost.slots;
      facts.multiply_adds += plan->facts.multiply_adds;
      facts.weight_bytes += plan->facts.weight_bytes;
      stage_scratch = std::max(stage_scratch, plan->scratch_bytes);
    }
    stage_scratch_ = reserve<std::byte>(scratch_bytes, stage_scratch);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const auto images = GrainSplit::at_most(region.images, grain.images, block_.images),
               strips = GrainSplit::at_most(region.columns, grain.columns, block_.columns),
               bands = GrainSplit::at_most(region.rows, grain.rows, block_.rows);
    for (size_t i = 0; i < images.parts() * strips.parts(); ++i) {
      // What each link's output holds.
      Region held[kMaxLinks];
      Range columns = strips[i % strips.parts()];
      for (size_t index = links_.size(); index-- > 0;) {
        const Plan& plan = head(links_[index]);
        held[index] = {.images = images[i / strips.parts()],
                       .rows = {0, 0},
                       .columns = whole_grains(columns, plan.grain.columns, plan.extents.columns),
                       .channels = is_last(index) ? region.channels : plan.extents.all().channels};
        columns = positions_under(plan.across, held[index].columns);
      }
      for (size_t band = 0; band < bands.parts(); ++band)
        produce(links_.size() - 1, bands[band], buffers, held, scratch);
    }
  }

 private:
  struct Link {
    Range stages;
    ScratchArray<std::byte> buffer = {};
    ImageStrides strides = {};
    size_t buffer_rows = 0;
  };

  const Plan& head(const Link& link) const { return *plans_[link.stages.begin]; }
  bool is_last(size_t link) const { return link + 1 == links_.size(); }
  static size_t pixel_bytes(const Plan& plan) {
    return plan.extents.channels * element_bytes(plan.tensors.output().type);
  }

  // A block's output should stay in L2, but be enough to use each pass over the weights in full.
  void choose_block_in_place() {
    constexpr double kLeastBlocks = 3;
    const double pixels =
        std::max<double>(machine().l2_bytes / 2 / pixel_bytes(*this),
                         cost.block_slots != 0 ? kLeastBlocks * extents.pixels() / cost.blocks : 0);
    const auto fitting = [&](size_t inner) {
      return std::max(static_cast<size_t>(pixels / inner), size_t{1});
    };
    block_ = {.images = fitting(extents.rows * extents.columns),
              .rows = fitting(grain.images * extents.columns),
              .columns = fitting(grain.images * std::min(grain.rows, extents.rows))};
  }

  // Sizes the buffers for the block, and returns their bytes.
  double size_buffers() {
    double bytes = 0;
    size_t rows = round_up(block_.rows, grain.rows),
           columns = round_up(block_.columns, grain.columns);
    for (size_t index = links_.size() - 1; index-- > 0;) {
      const Plan &writer = head(links_[index]), &reader = head(links_[index + 1]);
      rows = most_under(reader.down, rows, writer.grain.rows);
      columns = block_.columns >= extents.columns
                    ? reader.across.input
                    : most_under(reader.across, columns, writer.grain.columns);
      links_[index].buffer_rows = rows;
      links_[index].strides = {.row = columns * pixel_bytes(writer), .pixel = pixel_bytes(writer)};
      bytes += 1.0 * rows * links_[index].strides.row;
    }
    return bytes;
  }

  // The buffers should stay in L2. Whole rows are best, since strips compute their edges twice.
  void choose_buffered_block() {
    constexpr size_t kNarrowestStrip = 32;
    const double budget = 0.6 * machine().l2_bytes;
    size_t coarsest_rows = 1;
    for (const Link& link : links_) {
      const Plan& plan = head(link);
      const auto in_output = [](size_t length, size_t own, size_t outputs) {
        return std::max<size_t>(1.0 * length * outputs / std::max<size_t>(own, 1), 1);
      };
      coarsest_rows =
          std::max(coarsest_rows, in_output(plan.grain.rows, plan.extents.rows, extents.rows));
      grain.columns =
          std::max(grain.columns,
                   round_up(in_output(plan.grain.columns, plan.extents.columns, extents.columns),
                            grain.columns));
    }
    block_ = {.rows = coarsest_rows, .columns = extents.columns};
    while (size_buffers() > 1.25 * budget &&
           block_.columns > std::max(grain.columns, kNarrowestStrip))
      block_.columns = divide_up(block_.columns, 2);
    for (size_t fitting = block_.rows; fitting < extents.rows; fitting = block_.rows) {
      block_.rows += std::max(coarsest_rows, round_down(fitting / 4, coarsest_rows));
      if (size_buffers() <= budget) continue;
      block_.rows = fitting;
      break;
    }
    size_buffers();
    grain.channels = extents.channels;
    // A task computes the rows at its edges, and so does its neighbour.
    cost.blocks = 1, cost.block_slots = 0;
    for (size_t index = 0; !is_last(index); ++index) {
      const Plan &writer = head(links_[index]), &reader = head(links_[index + 1]);
      const double shared_rows =
          most_under(reader.down, 1, writer.grain.rows) - 1.0 * reader.down.stride;
      cost.block_slots += writer.cost.slots * std::max(shared_rows, 0.0) / writer.extents.rows;
    }
  }

  // Plans again the stages whose buffers have narrower rows than their tensors.
  void give_buffers(std::span<const Stage> stages) {
    for (size_t index = 0; index < links_.size(); ++index) {
      Link& link = links_[index];
      // Kernels may read and write a vector past a buffer's end.
      if (!is_last(index))
        link.buffer = reserve<std::byte>(
            scratch_bytes, checked_product({link.buffer_rows, link.strides.row}, "the workspace") +
                               2 * kMaxVectorBytes);
      for (size_t i = link.stages.begin; i < link.stages.end && block_.columns < extents.columns;
           ++i) {
        Tensors layouts = stages[i].tensors;
        const auto in_buffer = [&](tw_layout& layout, size_t writer) {
          if (!is_last(writer) && layout.rank >= 3)
            layout.strides[layout.rank - 3] = links_[writer].strides.row;
        };
        for (size_t k = 0; k < layouts.inputs.size(); ++k) {
          if (sources_[i][k] == Stage::kPrevious)
            in_buffer(layouts.inputs[k], i == link.stages.begin ? index - 1 : index);
        }
        in_buffer(layouts.outputs[kOutput], index);
        plans_[i] = stages[i].plan(layouts);
      }
    }
  }

  // Where the first element of a link's whole output would be.
  void* origin(size_t index, const Buffers& buffers, const Region* held, std::byte* scratch) const {
    if (is_last(index)) return buffers.outputs[kOutput];
    const Link& link = links_[index];
    const Region& box = held[index];
    const size_t image_stride = ImageStrides::of(head(link).tensors.output()).image;
    return advance(link.buffer.in(scratch),
                   -(box.images.begin * image_stride + box.rows.begin * link.strides.row +
                     box.columns.begin * link.strides.pixel));
  }

  // Has a link's output hold these rows, which are never above those of the call before.
  void produce(size_t index, Range rows, const Buffers& buffers, Region* held,
               std::byte* scratch) const {
    const Link& link = links_[index];
    const Plan& first = head(link);
    Region& box = held[index];
    if (rows.empty() || rows.end <= box.rows.end || box.columns.empty()) return;
    Region missing = box;
    missing.rows = whole_grains({std::max(rows.begin, box.rows.end), rows.end}, first.grain.rows,
                                first.extents.rows);
    if (rows.begin < box.rows.end) {
      std::byte* top = link.buffer.in(scratch);
      std::memmove(top, top + (rows.begin - box.rows.begin) * link.strides.row,
                   (box.rows.end - rows.begin) * link.strides.row);
    }
    box.rows = {std::min(rows.begin, missing.rows.begin), missing.rows.end};
    if (index != 0)
      produce(index - 1, positions_under(first.down, missing.rows), buffers, held, scratch);

    Buffers own;
    own.outputs[kOutput] = origin(index, buffers, held, scratch);
    for (size_t i = link.stages.begin; i < link.stages.end; ++i) {
      for (size_t k = 0; k < sources_[i].size(); ++k) {
        own.inputs[k] = sources_[i][k] != Stage::kPrevious ? buffers.inputs[sources_[i][k]]
                        : i == link.stages.begin ? origin(index - 1, buffers, held, scratch)
                                                 : own.outputs[kOutput];
      }
      if (observed_ && i + 1 == plans_.size()) own.outputs[kOutput] = buffers.outputs[kObserved];
      plans_[i]->compute(own, missing, stage_scratch_.in(scratch));
    }
  }

  std::vector<std::unique_ptr<Plan>> plans_;
  bool observed_;                             // whether the last stage observes
  std::vector<std::vector<size_t>> sources_;  // of each stage
  std::vector<Link> links_;
  Extents block_;  // of the output, at most, before rounding up to the grain
  ScratchArray<std::byte> stage_scratch_;
};

}  // namespace

std::unique_ptr<Plan> chain(std::span<const Stage> stages,
                            std::vector<std::unique_ptr<Plan>> plans) {
  return std::make_unique<Chain>(stages, std::move(plans));
}

}  // namespace tw
