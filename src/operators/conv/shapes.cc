#include "src/operators/conv/shapes.h"

#include "src/operators/tensor.h"

namespace tw {
namespace {

// `shape` is the output's, but still ends in the input's channels.
Tensors filter_tensors(const Filter& filter, const tw_plan_desc& desc, tw_layout shape) {
  const tw_type type = desc.input.type;
  size_t& channels = shape.dims[shape.rank - 1];
  if (channels != filter.groups * filter.inputs) {
    invalid("input has shape %s: its last dimension must be the operator's %zu input channels",
            shape_text(desc.input).c_str(), filter.groups * filter.inputs);
  }
  channels = filter.groups * filter.outputs;
  const std::span<const size_t> dims(shape.dims, shape.rank);
  Tensors tensors = {desc.input, resolve(desc.output, "output", type, dims)};
  if (!is_code(filter.weight_type))
    tensors.residual = resolve(desc.residual, "residual", type, dims);
  return tensors;
}

// All pixels as one row, if each tensor's are evenly spaced. It suits filters of one tap.
std::optional<Geometry> as_one_row(const Tensors& tensors) {
  const size_t leading = tensors.input.rank - 1;
  const auto input = flatten(tensors.input, 0, leading),
             output = flatten(tensors.output, 0, leading);
  const auto residual = flatten(tensors.residual.value_or(tensors.output), 0, leading);
  if (!input || !output || !residual) return std::nullopt;
  return Geometry{1,
                  {},
                  {.input = input->length, .output = input->length},
                  {.pixel = input->stride},
                  {.pixel = output->stride},
                  {.pixel = residual->stride}};
}

ConvRequest image_request(const Filter& filter, const tw_plan_desc& desc,
                          const Narrowing& narrowing) {
  require_rank(desc.input, "input", 4, "[N, H, W, C]");
  tw_layout shape = desc.input;
  const Axis h = slide(filter.window, 0, shape.dims[1]), w = slide(filter.window, 1, shape.dims[2]);
  shape.dims[1] = h.output;
  shape.dims[2] = w.output;
  const Tensors tensors = filter_tensors(filter, desc, shape);
  const Geometry geometry = {shape.dims[0],
                             h,
                             w,
                             ImageStrides::of(tensors.input),
                             ImageStrides::of(tensors.output),
                             ImageStrides::of(tensors.residual.value_or(tensors.output))};
  const bool pointwise =
      filter.taps() == 1 && h.stride * w.stride == 1 && h.output == h.input && w.output == w.input;
  return {filter, pointwise ? as_one_row(tensors).value_or(geometry) : geometry, tensors, desc,
          narrowing};
}

}  // namespace

ConvRequest make_request(const Filter& filter, Shape shape, const tw_plan_desc& desc) {
  if (filter.type) require_type(desc.input, "input", api_type(*filter.type));
  const Narrowing narrowing = filter.narrowing(arithmetic_type(desc.input.type, "input.type"));
  if (shape == Shape::images) return image_request(filter, desc, narrowing);
  if (desc.input.rank == 0) invalid("input has rank 0: it must end in the input channels");
  const Tensors tensors = filter_tensors(filter, desc, desc.input);
  const std::optional<Geometry> geometry = as_one_row(tensors);
  if (!geometry)
    unsupported("strides: the leading dimensions of each tensor must be evenly spaced");
  return {filter, *geometry, tensors, desc, narrowing};
}

}  // namespace tw
