#include "src/operators/volumes.h"

#include <utility>

#include "src/operators/tensor.h"

namespace tw {
namespace {

tw_layout one_volume(tw_layout layout, SlicesAs role) {
  if (layout.type == TW_TYPE_NONE) return layout;
  for (size_t* values : {layout.dims, layout.strides}) {
    std::shift_left(values, values + layout.rank, 1);
    if (role == SlicesAs::rows) std::swap(values[0], values[1]);
  }
  --layout.rank;
  return layout;
}

class VolumesPlan final : public Plan {
 public:
  VolumesPlan(const Tensors& layouts, SlicesAs role, std::unique_ptr<Plan> one)
      : Plan(layouts), role_(role), one_(std::move(one)) {
    const size_t volumes = tensors.output().dims[0];
    extents = in_role(one_->extents), grain = in_role(one_->grain);
    slices_ = extents.images, extents.images *= volumes;
    // Each volume's grains start at its first slice.
    if (volumes > 1 && slices_ % grain.images != 0) grain.images = slices_;
    computes_boxes = one_->computes_boxes, computes_tiles = one_->computes_tiles;
    scratch_bytes = one_->scratch_bytes;
    facts = one_->facts, cost = one_->cost;
    for (double* each : {&facts.multiply_adds, &cost.slots, &cost.blocks, &cost.input_slots})
      *each *= volumes;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    for (size_t volume = region.images.begin / slices_; volume * slices_ < region.images.end;
         ++volume) {
      Buffers own = {};
      for (size_t i = 0; i < tensors.inputs.size(); ++i) {
        if (tensors.has(i) && buffers.inputs[i] != nullptr)
          own.inputs[i] = advance(buffers.inputs[i], volume * tensors.inputs[i].strides[0]);
      }
      own.outputs[kOutput] =
          advance(buffers.outputs[kOutput], volume * tensors.output().strides[0]);
      const size_t first = volume * slices_;
      Region part = region;
      part.images = {std::max(region.images.begin, first) - first,
                     std::min(region.images.end - first, slices_)};
      one_->compute(own, in_role(part), scratch);
    }
  }

 private:
  template <class Box>
  Box in_role(Box box) const {
    if (role_ == SlicesAs::rows) std::swap(box.images, box.rows);
    return box;
  }

  SlicesAs role_;
  std::unique_ptr<Plan> one_;
  size_t slices_;
};

}  // namespace

std::unique_ptr<Plan> plan_volumes(
    const Tensors& tensors, SlicesAs role,
    const std::function<std::unique_ptr<Plan>(const Tensors&)>& plan_one) {
  Tensors one = tensors;
  for (tw_layout& input : one.inputs) input = one_volume(input, role);
  for (tw_layout& output : one.outputs) output = one_volume(output, role);
  return std::make_unique<VolumesPlan>(tensors, role, plan_one(one));
}

void require_spatial_rank(const tw_layout& input, size_t axes) {
  require_rank(input, "input", axes + 2, axes == 3 ? "[N, D, H, W, C]" : "[N, H, W, C]");
}

}  // namespace tw
