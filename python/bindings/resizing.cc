// Resizing and padding.
#include <cmath>

#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

using Scales = std::variant<float, std::vector<float>>;
using Pairs = std::vector<std::pair<int64_t, int64_t>>;

void read_lengths(const std::optional<Scales>& scales, const std::optional<Sizes>& sizes,
                  auto& desc) {
  if (scales.has_value() == sizes.has_value()) value_error("give either scales or sizes");
  if (sizes) {
    read_sizes(*sizes, desc.sizes, "sizes");
    if (std::ranges::count(desc.sizes, 0) != 0)
      value_error("sizes has a 0: each must be at least 1");
  }
  const size_t axes = std::size(desc.scales);
  if (scales && scales->index() == 1 && std::get<1>(*scales).size() != axes)
    value_error("scales has {} values: it must be a number, or {} of them",
                std::get<1>(*scales).size(), axes);
  for (size_t i = 0; scales && i < axes; ++i)
    desc.scales[i] = scales->index() == 0 ? std::get<0>(*scales) : std::get<1>(*scales)[i];
}

template <auto Constructor, class Desc>
void bind_resize(nb::module_& module, const char* name, const char* doc, const Desc& defaults,
                 const char* linear) {
  using Resize = Typed<Constructor>;
  nb::class_<Resize, Operator>(module, name, doc)
      .def(
          "__init__",
          [=](Resize* self, const std::optional<Scales>& scales, const std::optional<Sizes>& sizes,
              const std::string& interpolation, const std::string& coordinates,
              const std::string& rounding) {
            Desc desc = defaults;
            read_lengths(scales, sizes, desc);
            desc.interpolation = to_choice(interpolation, {"nearest", linear}, "interpolation");
            desc.coordinates = to_choice(coordinates,
                                         {"half_pixel", "half_pixel_symmetric",
                                          "pytorch_half_pixel", "align_corners", "asymmetric"},
                                         "coordinates");
            desc.rounding = to_choice(
                rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}, "rounding");
            new (self) Resize(desc);
            self->moves_only = desc.interpolation == TW_NEAREST;
          },
          "scales"_a = nb::none(), "sizes"_a = nb::none(), "interpolation"_a = "nearest",
          "coordinates"_a = "half_pixel", "rounding"_a = "round_prefer_floor");
}

}  // namespace

void bind_resizing(nb::module_& module) {
  bind_resize<tw_resize_create>(
      module, "Resize",
      "Resizes NHWC images as ONNX does, by scales or to sizes. Each is one "
      "number or (height, width). Interpolation is 'nearest' or 'bilinear'.",
      tw_resize_desc TW_RESIZE_DESC_INIT, "bilinear");
  bind_resize<tw_resize3d_create>(
      module, "Resize3d", "The same for NDHWC volumes. Interpolation is 'nearest' or 'trilinear'.",
      tw_resize3d_desc TW_RESIZE3D_DESC_INIT, "trilinear");

  using Pad = Typed<tw_pad_create>;
  nb::class_<Pad, Operator>(
      module, "Pad",
      "Pads each axis by its (before, after), with mode 'constant', 'reflect' or "
      "'edge'. A negative amount crops.")
      .def(
          "__init__",
          [](Pad* self, const Pairs& pairs, const std::string& mode, double value) {
            if (pairs.size() > TW_MAX_RANK)
              value_error("pairs has {} axes: the limit is {}", pairs.size(), TW_MAX_RANK);
            tw_pad_desc desc = TW_PAD_DESC_INIT;
            desc.rank = pairs.size();
            for (size_t i = 0; i < pairs.size(); ++i)
              desc.before[i] = pairs[i].first, desc.after[i] = pairs[i].second;
            desc.mode = to_choice(mode, {"constant", "reflect", "edge"}, "mode");
            desc.value = value;
            new (self) Pad(desc);
            // Zero has the same bits in every dtype.
            self->moves_only = desc.mode != TW_PAD_CONSTANT || (value == 0 && !std::signbit(value));
          },
          "pairs"_a, "mode"_a = "constant", "value"_a = 0);
}

}  // namespace tw::python
