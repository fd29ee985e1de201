// On its own, a group norm is one plan whose regions are whole groups of some images. It runs the
// three pieces on each in turn, so no thread waits for another, and the third piece finds a planar
// group still in cache.
#include "src/operators/norm/group_norm.h"

#include <numeric>

#include "src/operators/create.h"
#include "src/operators/elementwise/elementwise.h"
#include "src/operators/tensor.h"
#include "src/runtime/memory.h"

namespace tw {
namespace {

// The same elements as [N, 1, pixels, channels] or [N, channels, 1, pixels], if strides allow that.
std::optional<tw_layout> in_one_row(const tw_layout& layout, size_t channel_axis) {
  const bool last = channel_axis + 1 == layout.rank;
  const std::optional<Dimension> row =
      last ? flatten(layout, 1, channel_axis) : flatten(layout, 2, layout.rank);
  if (!row || (!last && row->length > 1 && row->stride != element_bytes(layout.type)))
    return std::nullopt;
  const size_t images = layout.dims[0], channels = layout.dims[channel_axis];
  const size_t image_stride = layout.strides[0], channel_stride = layout.strides[channel_axis];
  if (last)
    return tw_layout{layout.type,
                     4,
                     {images, 1, row->length, channels},
                     {image_stride, image_stride, row->stride, channel_stride}};
  return tw_layout{layout.type,
                   4,
                   {images, channels, 1, row->length},
                   {image_stride, channel_stride, channel_stride, row->stride}};
}

// The layout that RowMoments takes. With channels last it is the input's own, so that the plan can
// join a chain that writes the input.
tw_layout as_pixels(const tw_layout& input, size_t channel_axis) {
  if (channel_axis + 1 == input.rank && input.rank > 2) return input;
  tw_layout pixels = in_one_row(input, channel_axis).value_or(input);
  if (input.rank == 2) return pixels;
  std::rotate(pixels.dims + 1, pixels.dims + 2, pixels.dims + pixels.rank);
  std::rotate(pixels.strides + 1, pixels.strides + 2, pixels.strides + pixels.rank);
  return pixels;
}

// One factor of each image and channel, for a tensor of this rank.
tw_layout factor_layout(const tw_layout& factors, size_t rank, size_t channel_axis) {
  tw_layout factor = shape_only(TW_F32, std::vector<size_t>(rank, 1));
  factor.dims[0] = factors.dims[1], factor.strides[0] = factors.strides[1];
  factor.dims[channel_axis] = factors.dims[2], factor.strides[channel_axis] = factors.strides[2];
  return factor;
}

class GroupNormPlan final : public Plan {
 public:
  GroupNormPlan(const Tensors& layouts, const GroupNorm& norm)
      : Plan(layouts),
        planar_(norm.channel_axis(tensors.input().rank) + 1 != tensors.input().rank) {
    const GroupNormPieces pieces(norm, tensors.input());
    moments_plan_ = pieces.row_moments->plan({{pieces.pixels}, {pieces.moments}}, {});
    factors_plan_ = pieces.group_factors->plan({{pieces.moments}, {pieces.factors}}, {});
    apply_plan_ = plan_apply(norm.channel_axis(tensors.input().rank), pieces.factors);
    moments_ = reserve<float>(shared_bytes, element_count(pieces.moments));
    factors_ = reserve<float>(shared_bytes, element_count(pieces.factors));
    for (const Plan* piece : {moments_plan_.get(), factors_plan_.get(), apply_plan_.get()}) {
      cost.slots += piece->cost.slots;
      scratch_bytes = std::max(scratch_bytes, piece->scratch_bytes);
    }
    facts = moments_plan_->facts;

    computes_boxes = false;
    extents = factors_plan_->extents;
    const size_t group = norm.parameters()->group_size(),
                 element = element_bytes(tensors.input().type);
    // Two threads should not write one cache line.
    grain = {.channels = planar_ ? group : std::lcm(group, kCacheLine / element)};
    const size_t plane_bytes =
        element_count(tensors.input()) / extents.images / extents.channels * element;
    block_channels_ =
        planar_ ? std::max<size_t>(machine().l2_bytes / 4 / plane_bytes, 1) : extents.channels;
    if (!planar_) cost.input_slots = apply_plan_->cost.input_slots;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const void* const x = buffers.inputs[kInput];
    float *const moments = moments_.in(buffers.shared), *const factors =
                                                            factors_.in(buffers.shared);
    const Buffers measure = {{x}, {moments}, nullptr}, merge = {{moments}, {factors}, nullptr};
    Buffers apply = {{x}, {buffers.outputs[kOutput]}, nullptr};
    for (size_t i = 0; i < kFactorCount; ++i)
      apply.inputs[1 + i] = advance(factors, i * factors_plan_->tensors.output().strides[0]);

    const auto blocks = GrainSplit::at_most(region.channels, grain.channels, block_channels_);
    for (size_t image = region.images.begin; image < region.images.end; ++image) {
      for (size_t block = 0; block < blocks.parts(); ++block) {
        const Range channels = blocks[block];
        moments_plan_->compute(measure, part_of(*moments_plan_, image, channels), scratch);
        factors_plan_->compute(merge, part_of(*factors_plan_, image, channels), scratch);
        apply_plan_->compute(
            apply, planar_ ? planes_of(image, channels) : part_of(*apply_plan_, image, channels),
            scratch);
      }
    }
  }

 private:
  // Its tensors have at least four axes.
  std::unique_ptr<Plan> plan_apply(size_t channel_axis, const tw_layout& factors) const {
    tw_layout x = tensors.input(), y = tensors.output();
    const std::optional<tw_layout> flat_x = in_one_row(x, channel_axis),
                                   flat_y = in_one_row(y, channel_axis);
    if (flat_x && flat_y) x = *flat_x, y = *flat_y;
    const tw_layout factor = factor_layout(factors, x.rank, planar_ ? 1 : x.rank - 1);
    return plan_expression({{x, factor, factor, factor}, {y}}, apply_factors());
  }

  // Some channels of one image, in the extents of a piece whose channels are last. An image of
  // three axes is a row there, and one of more than four is several images.
  Region part_of(const Plan& piece, size_t image, Range channels) const {
    Region part = piece.extents.all();
    Range& outer = part.images.size() >= extents.images ? part.images : part.rows;
    const size_t share = outer.size() / extents.images;
    outer = {image * share, (image + 1) * share};
    part.channels = channels;
    return part;
  }

  // The same for the third piece, when the channels are its second axis.
  Region planes_of(size_t image, Range channels) const {
    Region part = apply_plan_->extents.all();
    if (apply_plan_->tensors.output().rank == 4) {
      part.images = {image, image + 1}, part.rows = channels;
    } else {
      const size_t share = part.images.size() / extents.images / extents.channels,
                   first = image * extents.channels;
      part.images = {(first + channels.begin) * share, (first + channels.end) * share};
    }
    return part;
  }

  bool planar_;
  size_t block_channels_;  // that go through the three pieces together
  std::unique_ptr<Plan> moments_plan_, factors_plan_, apply_plan_;
  ScratchArray<float> moments_, factors_;  // in the shared workspace
};

}  // namespace

GroupNormPieces::GroupNormPieces(const GroupNorm& norm, const tw_layout& input)
    : pixels(as_pixels(input, norm.channel_axis(input.rank))),
      row_moments(std::make_shared<RowMoments>()),
      group_factors(std::make_shared<GroupFactors>(norm.parameters(), RowSegments::of(pixels))),
      moments(row_moments->infer({&pixels, 1})[kOutput]),
      factors(group_factors->infer({&moments, 1})[kOutput]),
      factor(factor_layout(factors, input.rank, norm.channel_axis(input.rank))) {}

GroupNorm::GroupNorm(std::shared_ptr<const GroupParameters> parameters, bool channels_first)
    : parameters_(std::move(parameters)), channels_first_(channels_first) {}

void GroupNorm::check_shape(const tw_layout& input) const {
  if (input.rank < 2)
    invalid("input has shape %s: it must have axes for images and channels",
            shape_text(input).c_str());
  if (input.dims[channel_axis(input.rank)] != parameters_->channels) {
    invalid("input has shape %s: its %s axis must have %zu channels", shape_text(input).c_str(),
            channels_first_ ? "second" : "last", parameters_->channels);
  }
}

std::unique_ptr<Plan> GroupNorm::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  return std::make_unique<GroupNormPlan>(tensors, *this);
}

std::shared_ptr<Operator> create(const tw_group_norm_desc& desc) {
  if (desc.channels == 0) invalid("channels is 0: it must be at least 1");
  if (desc.groups == 0 || desc.channels % desc.groups != 0)
    invalid("groups is %zu: it must divide the %zu channels", desc.groups, desc.channels);
  GroupParameters parameters = {.channels = desc.channels,
                                .groups = desc.groups,
                                .affine = Affine(desc.scale, desc.bias, desc.channels, "channels"),
                                .epsilon = checked_epsilon(desc.epsilon)};
  return std::make_shared<GroupNorm>(std::make_shared<GroupParameters>(std::move(parameters)),
                                     desc.channels_first);
}

}  // namespace tw
