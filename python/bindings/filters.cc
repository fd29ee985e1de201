// Convolution, fully connected, and the stages of Winograd.
#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

Array read_weights(nb::handle object, size_t rank, const char* shape) {
  Array weights = dense_array(object, "weights");
  if (weights.layout.rank != rank)
    value_error("weights have rank {}: they must be {}", weights.layout.rank, shape);
  return weights;
}

Array read_bias(nb::handle object, std::optional<size_t> channels) {
  if (object.is_none()) return {};
  Array bias =
      dense_array(nb::module_::import_("numpy").attr("asarray")(object, "float32"), "bias");
  if (bias.layout.rank != 1 || bias.layout.dims[0] != channels.value_or(bias.layout.dims[0])) {
    value_error("bias has shape {}: it must have one value for each output channel",
                client::shape(bias.layout));
  }
  return bias;
}

const void* data_of(const Array& array) {
  return array.array.is_valid() ? array.array.data() : nullptr;
}

}  // namespace

void bind_filters(nb::module_& module) {
  using Conv2d = Typed<tw_conv2d_create>;
  nb::class_<Conv2d, Operator>(module, "Conv2d",
                               "Convolution of NHWC images: clamp(conv + bias + residual).")
      .def(
          "__init__",
          [](Conv2d* self, nb::handle weights_object, nb::handle bias_object, const Sizes& stride,
             const Padding& padding, const Sizes& dilation, int64_t groups, const Bounds& clamp,
             const std::string& algorithm, const std::string& weight_order, bool warm_weights,
             std::optional<int64_t> max_weight_bytes) {
            tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
            desc.weight_order = to_choice(weight_order, {"ohwi", "oihw"}, "weight_order");
            const bool ohwi = desc.weight_order == TW_OHWI;
            const Array weights =
                read_weights(weights_object, 4, ohwi ? "[O, KH, KW, I]" : "[O, I, KH, KW]");
            const int64_t* dims = weights.array.shape_ptr();
            const Array bias = read_bias(bias_object, dims[0]);
            desc.window = to_window(std::vector{dims[ohwi ? 1 : 2], dims[ohwi ? 2 : 3]}, stride,
                                    padding, dilation);
            desc.groups = to_size(groups, "groups");
            desc.input_channels = dims[ohwi ? 3 : 1] * std::min<size_t>(desc.groups, dims[0]);
            desc.output_channels = dims[0];
            desc.weights = weights.array.data();
            desc.bias = data_of(bias);
            desc.clamp = to_clamp(clamp);
            desc.arithmetic.weight_type = weights.layout.type;
            const size_t cap =
                max_weight_bytes ? to_size(*max_weight_bytes, "max_weight_bytes") : SIZE_MAX;
            new (self) Conv2d(desc);
            self->algorithm = algorithm;
            self->options.warm_weights = warm_weights;
            self->options.max_weight_bytes = cap;
          },
          "weights_ohwi"_a, "bias"_a = nb::none(), nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
          "dilation"_a = 1, "groups"_a = 1, "clamp"_a = nb::none(), "algorithm"_a = "auto",
          "weight_order"_a = "ohwi", "warm_weights"_a = false, "max_weight_bytes"_a = nb::none());

  using FullyConnected = Typed<tw_fully_connected_create>;
  nb::class_<FullyConnected, Operator>(module, "FullyConnected",
                                       "clamp(x @ weights.T + bias + residual).")
      .def(
          "__init__",
          [](FullyConnected* self, nb::handle weights_object, nb::handle bias_object,
             const Bounds& clamp) {
            const Array weights = read_weights(weights_object, 2, "[N, K]");
            const Array bias = read_bias(bias_object, weights.layout.dims[0]);
            tw_fully_connected_desc desc = TW_FULLY_CONNECTED_DESC_INIT;
            desc.output_channels = weights.layout.dims[0];
            desc.input_channels = weights.layout.dims[1];
            desc.weights = weights.array.data();
            desc.bias = data_of(bias);
            desc.clamp = to_clamp(clamp);
            desc.arithmetic.weight_type = weights.layout.type;
            new (self) FullyConnected(desc);
          },
          "weights_nk"_a, "bias"_a = nb::none(), nb::kw_only(), "clamp"_a = nb::none());
}

void bind_winograd(nb::module_& module) {
  using Input = Typed<tw_winograd_input_create>;
  nb::class_<Input, Operator>(module, "WinogradInput",
                              "F(4x4, 3x3): [N, H, W, C] -> [N, 36, tiles, C].")
      .def(
          "__init__",
          [](Input* self, const Padding& padding) {
            tw_winograd_input_desc desc = TW_WINOGRAD_INPUT_DESC_INIT;
            const tw_window window = to_window(3, 1, padding, 1);
            for (size_t i = 0; i < 4; ++i)
              desc.padding[i] = window.same_padding ? 1 : window.padding[i];
            new (self) Input(desc);
          },
          "padding"_a = 0);

  using Output = Typed<tw_winograd_output_create>;
  nb::class_<Output, Operator>(module, "WinogradOutput",
                               "F(4x4, 3x3): [N, 36, tiles, C] -> [N, height, width, C].")
      .def(
          "__init__",
          [](Output* self, int64_t height, int64_t width, nb::handle bias_object) {
            const Array bias = read_bias(bias_object, std::nullopt);
            new (self) Output(tw_winograd_output_desc{
                sizeof(tw_winograd_output_desc), to_size(height, "height"), to_size(width, "width"),
                static_cast<const float*>(data_of(bias)), bias.layout.dims[0]});
          },
          "height"_a, "width"_a, "bias"_a = nb::none());

  nb::class_<Typed<tw_winograd_weights_create>, Operator>(
      module, "WinogradWeights", "F(4x4, 3x3): [O, 3, 3, I] -> [36, O, I].")
      .def(nb::init<>());

  module.def(
      "winograd_matrices",
      [] {
        void* data[3];
        const auto matrix = [&](size_t i, size_t rows, size_t columns) {
          return allocate({TW_F32, 2, {rows, columns}, {columns * sizeof(float), sizeof(float)}},
                          dtype_of(TW_F32), data[i]);
        };
        nb::tuple result = nb::make_tuple(matrix(0, 6, 6), matrix(1, 4, 6), matrix(2, 6, 3));
        tw_winograd_matrices(static_cast<float*>(data[0]), static_cast<float*>(data[1]),
                             static_cast<float*>(data[2]));
        return result;
      },
      nb::sig("def winograd_matrices() -> tuple[numpy.typing.NDArray[numpy.float32], ...]"),
      "Bt, At and G of F(4x4, 3x3).");
}

}  // namespace tw::python
