#include "src/operators/resize/resize.h"

#include <cmath>

#include "src/operators/create.h"
#include "src/operators/resize/resize_plan.h"
#include "src/operators/tensor.h"
#include "src/operators/volumes.h"

namespace tw {

Resize::Resize(const ResizeDesc& desc) : desc_(desc) {
  if (desc.interpolation != TW_NEAREST && desc.interpolation != TW_BILINEAR)
    invalid("interpolation is %d: it must be TW_NEAREST or TW_BILINEAR", desc.interpolation);
  if (desc.coordinates < TW_HALF_PIXEL || desc.coordinates > TW_ASYMMETRIC)
    invalid("coordinates is %d, which is not a tw_coordinates", desc.coordinates);
  if (desc.rounding < TW_ROUND_PREFER_FLOOR || desc.rounding > TW_CEIL)
    invalid("rounding is %d, which is not a tw_rounding", desc.rounding);
  for (size_t i = 0; i < desc.axes; ++i) {
    if (desc.sizes[i] == 0 && !(std::isfinite(desc.scales[i]) && desc.scales[i] > 0))
      invalid("scales[%zu] is %g: it must be positive and finite", desc.given_index(i),
              desc.scales[i]);
  }
}

std::optional<std::array<size_t, 2>> Resize::upsampling(const tw_layout& input) const {
  if (desc_.interpolation != TW_NEAREST || desc_.axes != 2) return std::nullopt;
  const auto axes = resized_axes(desc_, input);
  std::array<size_t, 2> factors = {};
  for (size_t i = 0; i < 2; ++i) {
    const ResizedAxis& axis = axes[i];
    if (axis.output == 0 || axis.output % axis.input != 0) return std::nullopt;
    factors[i] = axis.output / axis.input;
    const std::vector<size_t> sources = axis.nearest(desc_.rounding);
    for (size_t x = 0; x < axis.output; ++x) {
      if (sources[x] != x / factors[i]) return std::nullopt;
    }
  }
  return factors;
}

std::vector<tw_layout> Resize::infer(std::span<const tw_layout> inputs) const {
  const tw_layout& input = inputs[kInput];
  require_spatial_rank(input, desc_.axes);
  if (desc_.interpolation == TW_BILINEAR && !is_float(type_of(input.type)))
    unsupported("input has type %s: bilinear resizing takes f32 or f16", type_name(input.type));
  const auto axes = resized_axes(desc_, input);
  tw_layout output = shape_only(input.type, dims_of(input));
  for (size_t i = 0; i < desc_.axes; ++i) output.dims[dimension_of(i, input)] = axes[i].output;
  return {output};
}

std::unique_ptr<Plan> Resize::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  const auto plan_images = [&](const Tensors& images) {
    const auto [h, w, z] = resized_axes(desc_, images.input());
    const tw_rounding rounding = desc_.rounding;
    if (desc_.interpolation == TW_NEAREST)
      return plan_nearest(images, desc_.axes == 3 ? z.nearest(rounding) : std::vector<size_t>(),
                          h.nearest(rounding), w.nearest(rounding));
    return plan_bilinear(images, desc_.axes == 3 ? z.linear() : LinearTaps(), h.linear(),
                         w.linear());
  };
  return desc_.axes == 3 ? plan_volumes(tensors, SlicesAs::images, plan_images)
                         : plan_images(tensors);
}

std::shared_ptr<Operator> create(const tw_resize_desc& desc) {
  return std::make_shared<Resize>(ResizeDesc(desc));
}

std::shared_ptr<Operator> create(const tw_resize3d_desc& desc) {
  return std::make_shared<Resize>(ResizeDesc(desc));
}

}  // namespace tw
