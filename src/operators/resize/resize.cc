#include "src/operators/resize/resize.h"

#include <cmath>

#include "src/operators/create.h"
#include "src/operators/resize/resize_plan.h"
#include "src/operators/tensor.h"

namespace tw {

Resize::Resize(const tw_resize_desc& desc) : desc_(desc) {
  if (desc.interpolation != TW_NEAREST && desc.interpolation != TW_BILINEAR)
    invalid("interpolation is %d: it must be TW_NEAREST or TW_BILINEAR", desc.interpolation);
  if (desc.coordinates < TW_HALF_PIXEL || desc.coordinates > TW_ASYMMETRIC)
    invalid("coordinates is %d, which is not a tw_coordinates", desc.coordinates);
  if (desc.rounding < TW_ROUND_PREFER_FLOOR || desc.rounding > TW_CEIL)
    invalid("rounding is %d, which is not a tw_rounding", desc.rounding);
  for (size_t i = 0; i < 2; ++i) {
    if (desc.sizes[i] == 0 && !(std::isfinite(desc.scales[i]) && desc.scales[i] > 0))
      invalid("scales[%zu] is %g: it must be positive and finite", i, desc.scales[i]);
  }
}

std::optional<std::array<size_t, 2>> Resize::upsampling(const tw_layout& input) const {
  if (desc_.interpolation != TW_NEAREST) return std::nullopt;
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
  require_rank(input, "input", 4, "[N, H, W, C]");
  if (desc_.interpolation == TW_BILINEAR && !is_float(type_of(input.type)))
    unsupported("input has type %s: bilinear resizing takes f32 or f16", type_name(input.type));
  const auto [h, w] = resized_axes(desc_, input);
  const size_t dims[] = {input.dims[0], h.output, w.output, input.dims[3]};
  return {shape_only(input.type, dims)};
}

std::unique_ptr<Plan> Resize::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  const auto [h, w] = resized_axes(desc_, tensors.input());
  return desc_.interpolation == TW_NEAREST
             ? plan_nearest(tensors, h.nearest(desc_.rounding), w.nearest(desc_.rounding))
             : plan_bilinear(tensors, h.linear(), w.linear());
}

std::shared_ptr<Operator> create(const tw_resize_desc& desc) {
  return std::make_shared<Resize>(desc);
}

}  // namespace tw
