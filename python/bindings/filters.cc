// Convolution, the matrix products, and the stages of Winograd.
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

Array read_bias(nb::handle object, std::optional<size_t> channels, bool quantized = false) {
  if (object.is_none()) return {};
  const nb::object given = real_numbers(object, "bias");
  const nb::object converted = given.attr("astype")(quantized ? "int32" : "float32");
  if (quantized && !nb::bool_(nb::module_::import_("numpy").attr("array_equal")(converted, given)))
    value_error("bias must hold integers within int32, since the weights are quantized");
  Array bias = dense_array(converted, "bias");
  if (bias.layout.rank != 1 || bias.layout.dims[0] != channels.value_or(bias.layout.dims[0])) {
    value_error("bias has shape {}: it must have one value for each output channel",
                client::shape(bias.layout));
  }
  return bias;
}

Array read_scales(nb::handle object) {
  constexpr const char* kName = "weight_scales";
  return dense_array(real_numbers(object, kName).attr("astype")("float32"), kName);
}

const void* data_of(const Array& array) {
  return array.array.is_valid() ? array.array.data() : nullptr;
}

struct Scaling {
  Quantization input;
  nb::handle weight_scales;
  int32_t weight_zero_point;
  Quantization output;
};

// Fills in what the descriptors have in common. Each input decides the tensors' type.
template <class Class, class Desc>
void construct(Class* self, Desc desc, const Array& weights, nb::handle bias_object,
               const Bounds& clamp, const Scaling& scaling) {
  const bool quantized = weights.layout.type == TW_S8 || weights.layout.type == TW_U8;
  const bool scaled = !scaling.weight_scales.is_none();
  if (!quantized && (scaled || scaling.input || scaling.output || scaling.weight_zero_point != 0))
    value_error("quantization is given, so the weights must be int8 or uint8");
  if (quantized && !(scaled && scaling.input.has_value() == scaling.output.has_value()))
    value_error(
        "the weights are quantized, so weight_scales are needed, and for a quantized input both "
        "input_quant and output_quant");
  const bool dynamic = quantized && !scaling.input;
  const Array bias = read_bias(bias_object, desc.output_channels, quantized && !dynamic);
  const Array scales = scaled ? read_scales(scaling.weight_scales) : Array{};

  desc.weights = weights.array.data();
  desc.bias = data_of(bias);
  desc.clamp = to_clamp(clamp);
  desc.arithmetic = {dynamic ? TW_F32 : TW_TYPE_NONE,
                     weights.layout.type,
                     to_quantization(scaling.input),
                     to_quantization(scaling.output),
                     static_cast<const float*>(data_of(scales)),
                     scaled ? scales.array.size() : 0,
                     scaling.weight_zero_point};
  new (self) Class(desc);
}

// A convolution's weights, whose channels of one kind are either the last axis or the second.
struct FilterWeights : Array {
  FilterWeights(nb::handle object, const std::string& order, const std::vector<std::string>& orders)
      : channels_last(to_choice(order, orders, "weight_order") == 0) {
    static_cast<Array&>(*this) =
        read_weights(object, order.size(), ("in the order '" + order + "'").c_str());
  }

  std::vector<int64_t> kernel() const {
    const int64_t* first = array.shape_ptr() + (channels_last ? 1 : 2);
    return {first, first + layout.rank - 2};
  }
  // Those that the weights have for one group only.
  size_t inner_channels(size_t groups) const {
    return layout.dims[channels_last ? layout.rank - 1 : 1] * std::min(groups, layout.dims[0]);
  }

  bool channels_last;
};

// The first of the orders is the default.
template <auto Constructor, class Desc>
void bind_conv(nb::module_& module, const char* name, const char* doc, const Desc& defaults,
               const char* weights_name, const std::vector<std::string>& orders) {
  using Conv = Typed<Constructor>;
  nb::class_<Conv, Operator>(module, name, doc)
      .def(
          "__init__",
          [=](Conv* self, nb::handle weights_object, nb::handle bias_object, const Sizes& stride,
              const Padding& padding, const Sizes& dilation, int64_t groups, const Bounds& clamp,
              const std::string& algorithm, const std::string& weight_order, bool warm_weights,
              std::optional<int64_t> max_weight_bytes, const Quantization& input,
              nb::handle weight_scales, int32_t weight_zero_point, const Quantization& output,
              const std::string& precision) {
            const FilterWeights weights(weights_object, weight_order, orders);
            Desc desc = defaults;
            desc.weight_order = weights.channels_last ? TW_OHWI : TW_OIHW;
            desc.window =
                to_window<decltype(desc.window)>(weights.kernel(), stride, padding, dilation);
            desc.groups = to_size(groups, "groups");
            desc.input_channels = weights.inner_channels(desc.groups);
            desc.output_channels = weights.layout.dims[0];

            const size_t cap =
                max_weight_bytes ? to_size(*max_weight_bytes, "max_weight_bytes") : SIZE_MAX;
            const tw_precision chosen = to_precision(precision);
            construct(self, desc, weights, bias_object, clamp,
                      {input, weight_scales, weight_zero_point, output});
            self->algorithm = algorithm, self->options.precision = chosen;
            self->options.warm_weights = warm_weights;
            self->options.max_weight_bytes = cap;
          },
          nb::arg(weights_name), "bias"_a = nb::none(), nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "clamp"_a = nb::none(),
          "algorithm"_a = "auto", "weight_order"_a = orders[0], "warm_weights"_a = false,
          "max_weight_bytes"_a = nb::none(), "input_quant"_a = nb::none(),
          "weight_scales"_a = nb::none(), "weight_zero_point"_a = 0, "output_quant"_a = nb::none(),
          "precision"_a = "full");
}

template <auto Constructor, class Desc>
void bind_conv_transpose(nb::module_& module, const char* name, const char* doc,
                         const Desc& defaults, const char* weights_name,
                         const std::vector<std::string>& orders) {
  using ConvTranspose = Typed<Constructor>;
  nb::class_<ConvTranspose, Operator>(module, name, doc)
      .def(
          "__init__",
          [=](ConvTranspose* self, nb::handle weights_object, nb::handle bias_object,
              const Sizes& stride, const Padding& padding, const Sizes& output_padding,
              const Sizes& dilation, int64_t groups, const Bounds& clamp,
              const std::string& algorithm, const std::string& weight_order,
              const Quantization& input, nb::handle weight_scales, int32_t weight_zero_point,
              const Quantization& output, const std::string& precision) {
            const FilterWeights weights(weights_object, weight_order, orders);
            Desc desc = defaults;
            desc.window =
                to_window<decltype(desc.window)>(weights.kernel(), stride, padding, dilation);
            read_sizes(output_padding, desc.output_padding, "output_padding");
            desc.groups = to_size(groups, "groups");
            desc.input_channels = weights.inner_channels(desc.groups);
            desc.output_channels = weights.layout.dims[0];
            if (!weights.channels_last) std::swap(desc.input_channels, desc.output_channels);

            desc.weight_order = weights.channels_last ? TW_OHWI : TW_IOHW;
            const tw_precision chosen = to_precision(precision);
            construct(self, desc, weights, bias_object, clamp,
                      {input, weight_scales, weight_zero_point, output});
            self->algorithm = algorithm, self->options.precision = chosen;
          },
          nb::arg(weights_name), "bias"_a = nb::none(), nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "output_padding"_a = 0, "dilation"_a = 1, "groups"_a = 1,
          "clamp"_a = nb::none(), "algorithm"_a = "auto", "weight_order"_a = orders[0],
          "input_quant"_a = nb::none(), "weight_scales"_a = nb::none(), "weight_zero_point"_a = 0,
          "output_quant"_a = nb::none(), "precision"_a = "full");
}

void bind_matmul(nb::module_& module) {
  using MatMul = Typed<tw_matmul_create>;
  nb::class_<MatMul, Operator>(
      module, "MatMul",
      "clamp(x @ right + bias + residual), with NumPy's broadcasting. A right side given here is "
      "packed once; without one, call op(x, right).")
      .def(
          "__init__",
          [](MatMul* self, nb::handle right_object, nb::handle bias_object, bool transpose_input,
             bool transpose_right, const Bounds& clamp, const std::string& algorithm,
             const std::string& precision) {
            const tw_precision chosen = to_precision(precision);
            const Array right =
                right_object.is_none() ? Array{} : view_or_copy(right_object, "right");
            const Array bias = read_bias(bias_object, std::nullopt);
            new (self) MatMul(tw_matmul_desc{sizeof(tw_matmul_desc), transpose_input,
                                             transpose_right, data_of(right), right.layout,
                                             static_cast<const float*>(data_of(bias)),
                                             bias.layout.dims[0], to_clamp(clamp)});
            self->algorithm = algorithm, self->options.precision = chosen;
          },
          "right"_a = nb::none(), "bias"_a = nb::none(), nb::kw_only(), "transpose_input"_a = false,
          "transpose_right"_a = false, "clamp"_a = nb::none(), "algorithm"_a = "auto",
          "precision"_a = "full");
}

}  // namespace

void bind_filters(nb::module_& module) {
  bind_conv<tw_conv2d_create>(module, "Conv2d",
                              "Convolution of NHWC images: clamp(conv + bias + residual).",
                              tw_conv2d_desc TW_CONV2D_DESC_INIT, "weights_ohwi", {"ohwi", "oihw"});
  bind_conv<tw_conv3d_create>(
      module, "Conv3d", "Convolution of NDHWC volumes: clamp(conv + bias + residual).",
      tw_conv3d_desc TW_CONV3D_DESC_INIT, "weights_odhwi", {"odhwi", "oidhw"});
  bind_conv_transpose<tw_conv_transpose2d_create>(
      module, "ConvTranspose2d",
      "Transposed convolution of NHWC images. PyTorch's weights have weight_order='iohw'.",
      tw_conv_transpose2d_desc TW_CONV_TRANSPOSE2D_DESC_INIT, "weights_ohwi", {"ohwi", "iohw"});
  bind_conv_transpose<tw_conv_transpose3d_create>(
      module, "ConvTranspose3d",
      "Transposed convolution of NDHWC volumes. PyTorch's weights have weight_order='iodhw'.",
      tw_conv_transpose3d_desc TW_CONV_TRANSPOSE3D_DESC_INIT, "weights_odhwi", {"odhwi", "iodhw"});

  using FullyConnected = Typed<tw_fully_connected_create>;
  nb::class_<FullyConnected, Operator>(module, "FullyConnected",
                                       "clamp(x @ weights.T + bias + residual).")
      .def(
          "__init__",
          [](FullyConnected* self, nb::handle weights_object, nb::handle bias_object,
             const Bounds& clamp, const Quantization& input, nb::handle weight_scales,
             int32_t weight_zero_point, const Quantization& output, const std::string& algorithm,
             const std::string& precision) {
            const tw_precision chosen = to_precision(precision);
            const Array weights = read_weights(weights_object, 2, "[N, K]");
            tw_fully_connected_desc desc = TW_FULLY_CONNECTED_DESC_INIT;
            desc.output_channels = weights.layout.dims[0],
            desc.input_channels = weights.layout.dims[1];
            construct(self, desc, weights, bias_object, clamp,
                      {input, weight_scales, weight_zero_point, output});
            self->algorithm = algorithm, self->options.precision = chosen;
          },
          "weights_nk"_a, "bias"_a = nb::none(), nb::kw_only(), "clamp"_a = nb::none(),
          "input_quant"_a = nb::none(), "weight_scales"_a = nb::none(), "weight_zero_point"_a = 0,
          "output_quant"_a = nb::none(), "algorithm"_a = "auto", "precision"_a = "full");
  bind_matmul(module);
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
        const ParkAtExit parked;  // since this may import NumPy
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
