#include "src/operators/geometry.h"

namespace tw {
namespace {

// A dimension of length 1 may have any stride. This gives it the one that continues its neighbour.
ImageStrides strides_of(const tw_layout& layout) {
  const Extents extents = Extents::of(layout);
  ImageStrides strides = ImageStrides::of(layout);
  if (extents.columns == 1 && extents.pixels() > 1)
    strides.pixel = extents.rows > 1 ? strides.row : strides.image;
  if (extents.rows == 1) strides.row = extents.columns * strides.pixel;
  return strides;
}

}  // namespace

Geometry::Geometry(const Tensors& tensors, const Axis& down, const Axis& across)
    : Geometry(tensors, down, across, Axis::one_to_one(Extents::of(tensors.output()).images)) {}

Geometry::Geometry(const Tensors& tensors, const Axis& down, const Axis& across, const Axis& deep)
    : batch(Extents::of(tensors.output()).images),
      h(down),
      w(across),
      z(deep),
      input(strides_of(tensors.input())),
      output(strides_of(tensors.output())),
      residual(tensors.has(kResidual) ? strides_of(tensors.inputs[kResidual]) : output),
      pointwise(z.is_one_to_one() && h.is_one_to_one() && w.is_one_to_one()),
      interior_images(z.interior()),
      interior_rows(h.interior()),
      interior_columns(pointwise ? Range{0, SIZE_MAX} : w.interior()) {}

Geometry::Geometry(const Tensors& tensors)
    : Geometry(tensors, Axis::one_to_one(Extents::of(tensors.output()).rows),
               Axis::one_to_one(Extents::of(tensors.output()).columns)) {}

PixelWalk::PixelWalk(const Geometry& geometry, const Region& region)
    : first_image_(region.images.begin),
      count_(region.pixels()),
      rows_(region.rows),
      columns_(region.columns) {
  const auto evenly_spaced = [&](const ImageStrides& strides) {
    const size_t row = columns_.size() * strides.pixel;
    return (rows_.size() == 1 || strides.row == row) &&
           (region.images.size() == 1 || strides.image == rows_.size() * row);
  };
  outputs_evenly_spaced_ = evenly_spaced(geometry.output) && evenly_spaced(geometry.residual);
  if (geometry.pointwise && outputs_evenly_spaced_ && evenly_spaced(geometry.input)) {
    rows_.end = rows_.begin + 1;
    columns_.end = columns_.begin + count_;
  }
}

}  // namespace tw
