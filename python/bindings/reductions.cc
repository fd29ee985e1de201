// Pooling and reduce.
#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

// The output is quantized as the input is, unless told otherwise.
void read_quantization(const Quantization& input, const Quantization& output, auto& desc) {
  desc.input_quantization = to_quantization(input);
  desc.output_quantization = to_quantization(output ? output : input);
}

// Fills in a tw_pooling or a tw_pool3d_desc.
void read_pooling(const std::optional<Sizes>& kernel, const std::optional<Sizes>& stride,
                  const Padding& padding, const Sizes& dilation, bool ceil_mode,
                  const Bounds& clamp, const Quantization& input, const Quantization& output,
                  auto& pooling) {
  pooling.global = !kernel;
  if (kernel) {
    pooling.window =
        to_window<decltype(pooling.window)>(*kernel, stride.value_or(*kernel), padding, dilation);
  } else if (stride || padding != Padding(0) || dilation != Sizes(1)) {
    value_error("kernel is None, for global pooling, which takes no stride, padding or dilation");
  }
  pooling.ceil_mode = ceil_mode;
  pooling.clamp = to_clamp(clamp);
  read_quantization(input, output, pooling);
}

tw_type to_index_type(nb::handle dtype) {
  constexpr tw_type kTypes[] = {TW_S32, TW_S64, TW_F32, TW_F16};
  return kTypes[to_choice(dtype_name(dtype), {"int32", "int64", "float32", "float16"},
                          "index_dtype")];
}

// The maximum takes no count_padding.
template <auto Constructor, class... Counts>
void bind_pool3d(nb::module_& module, const char* name, const char* doc,
                 const auto&... count_padding) {
  using Pool3d = Typed<Constructor>;
  nb::class_<Pool3d, Operator>(module, name, doc)
      .def(
          "__init__",
          [](Pool3d* self, const std::optional<Sizes>& kernel, const std::optional<Sizes>& stride,
             const Padding& padding, const Sizes& dilation, bool ceil_mode, const Bounds& clamp,
             const Quantization& input, const Quantization& output, Counts... counts) {
            tw_pool3d_desc desc = TW_POOL3D_DESC_INIT;
            read_pooling(kernel, stride, padding, dilation, ceil_mode, clamp, input, output, desc);
            desc.count_padding = (counts || ...);
            new (self) Pool3d(desc);
          },
          "kernel"_a.none(), nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0,
          "dilation"_a = 1, "ceil_mode"_a = false, "clamp"_a = nb::none(),
          "input_quant"_a = nb::none(), "output_quant"_a = nb::none(), count_padding...);
}

}  // namespace

void bind_reductions(nb::module_& module) {
  using MaxPool2d = Typed<tw_max_pool2d_create>;
  nb::class_<MaxPool2d, Operator>(
      module, "MaxPool2d",
      "Max pooling of NHWC images. A kernel of None is global, and the stride defaults to the "
      "kernel. "
      "With indices of 'window' or 'plane', a call returns (values, indices).")
      .def(
          "__init__",
          [](MaxPool2d* self, const std::optional<Sizes>& kernel,
             const std::optional<Sizes>& stride, const Padding& padding, const Sizes& dilation,
             bool ceil_mode, const std::optional<std::string>& indices, nb::handle index_dtype,
             const Bounds& clamp, const Quantization& input, const Quantization& output) {
            tw_max_pool2d_desc desc = TW_MAX_POOL2D_DESC_INIT;
            read_pooling(kernel, stride, padding, dilation, ceil_mode, clamp, input, output,
                         desc.pooling);
            if (indices)
              desc.indices =
                  TW_WINDOW_INDICES + to_choice(*indices, {"window", "plane"}, "indices");
            desc.index_type = to_index_type(index_dtype);
            new (self) MaxPool2d(desc);
            self->gives_indices = indices.has_value();
          },
          "kernel"_a.none(), nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0,
          "dilation"_a = 1, "ceil_mode"_a = false, "indices"_a = nb::none(),
          "index_dtype"_a = "int32", "clamp"_a = nb::none(), "input_quant"_a = nb::none(),
          "output_quant"_a = nb::none());

  using AvgPool2d = Typed<tw_average_pool2d_create>;
  nb::class_<AvgPool2d, Operator>(module, "AvgPool2d",
                                  "Average pooling of NHWC images. A kernel of None is global, and "
                                  "the stride defaults to the kernel.")
      .def(
          "__init__",
          [](AvgPool2d* self, const std::optional<Sizes>& kernel,
             const std::optional<Sizes>& stride, const Padding& padding, const Sizes& dilation,
             bool ceil_mode, bool count_padding, const Bounds& clamp, const Quantization& input,
             const Quantization& output) {
            tw_average_pool2d_desc desc = TW_AVERAGE_POOL2D_DESC_INIT;
            read_pooling(kernel, stride, padding, dilation, ceil_mode, clamp, input, output,
                         desc.pooling);
            desc.count_padding = count_padding;
            new (self) AvgPool2d(desc);
          },
          "kernel"_a.none(), nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0,
          "dilation"_a = 1, "ceil_mode"_a = false, "count_padding"_a = false,
          "clamp"_a = nb::none(), "input_quant"_a = nb::none(), "output_quant"_a = nb::none());

  bind_pool3d<tw_max_pool3d_create>(module, "MaxPool3d",
                                    "As MaxPool2d, for NDHWC volumes and without indices.");
  bind_pool3d<tw_average_pool3d_create, bool>(
      module, "AvgPool3d", "As AvgPool2d, for NDHWC volumes.", "count_padding"_a = false);

  using Reduce = Typed<tw_reduce_create>;
  using Axes = std::optional<std::variant<int32_t, std::vector<int32_t>>>;
  nb::class_<Reduce, Operator>(
      module, "Reduce",
      "'sum', 'mean', 'min' or 'max' over some axes, or over all if they are None.")
      .def(
          "__init__",
          [](Reduce* self, const std::string& kind, const Axes& axes, bool keep_dims,
             const Quantization& input, const Quantization& output) {
            tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
            desc.kind = to_choice(kind, {"sum", "mean", "min", "max"}, "kind");
            std::vector<int32_t> list;
            if (axes)
              list = axes->index() == 0 ? std::vector{std::get<0>(*axes)} : std::get<1>(*axes);
            desc.axes = list.data();
            desc.axis_count = axes ? list.size() : TW_ALL_AXES;
            desc.keep_dims = keep_dims;
            read_quantization(input, output, desc);
            new (self) Reduce(desc);
          },
          "kind"_a, "axes"_a = nb::none(), nb::kw_only(), "keep_dims"_a = false,
          "input_quant"_a = nb::none(), "output_quant"_a = nb::none());
}

}  // namespace tw::python
