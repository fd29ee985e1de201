// Convolutions and products.
#include "integrations/litert/translator.h"

namespace tw::litert {
namespace {

// Where a node has its operands.
struct Places {
  size_t input = 0, bias = 2;
  size_t channel_axis = 0;  // of the weights, which are always second
};

// Fills in the weights, the bias and the arithmetic of a descriptor, and keeps their arrays.
class Operands {
 public:
  Operands(const Model& model, const Node& node, Places places, size_t rank)
      : weights_(model.constant(node.input(1))) {
    const int32_t input = node.input(places.input), output = node.outputs[0];
    const tw_type type = model.type(input);
    require(weights_.layout.rank == rank && client::element_count(weights_.layout) != 0,
            "its weights are empty, or have another rank");
    require(model.type(output) == type, "its input and output differ in type");
    require(is_8_bit(type) ? is_8_bit(weights_.layout.type) : weights_.layout.type == TW_F32,
            "the host quantizes its input at run time");
    arithmetic_.type = type, arithmetic_.weight_type = weights_.layout.type;
    if (is_8_bit(type)) {
      const auto [scales, zero_point] = model.scales(node.input(1), places.channel_axis);
      arithmetic_.input = model.quantization(input),
      arithmetic_.output = model.quantization(output);
      arithmetic_.weight_scales = scales.data(), arithmetic_.weight_scale_count = scales.size();
      arithmetic_.weight_zero_point = zero_point;
    }
    channels_ = weights_.layout.dims[places.channel_axis];
    if (!node.has_input(places.bias)) return;
    bias_ = model.constant(node.input(places.bias));
    require(bias_.layout.type == (is_8_bit(type) ? TW_S32 : TW_F32) &&
                client::element_count(bias_.layout) == channels_,
            "its bias has another type or length");
  }

  const Constant& weights() const { return weights_; }
  void describe(auto& desc, Activation activation) const {
    desc.weights = weights_.data, desc.bias = bias_.data, desc.output_channels = channels_;
    desc.arithmetic = arithmetic_, desc.clamp = clamp_of(activation);
  }

 private:
  Constant weights_, bias_ = {};
  size_t channels_ = 0;
  tw_arithmetic arithmetic_ = TW_ARITHMETIC_INIT;
};

// `create` completes the descriptor. The padding before a convolution goes into its window, which a
// trial of the node alone has not packed for.
template <class Options>
void convolve(
    Builder& builder, const Node& node, Places places,
    const std::function<client::Operator(tw_conv2d_desc, const tw_layout& weights)>& create) {
  const auto& options = node.options<Options>();
  const auto create_with = [&](const std::array<size_t, 4>& border) {
    const Operands operands(builder.model, node, places, 4);
    tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
    operands.describe(desc, options.activation);
    desc.window = window_of(options);
    std::ranges::copy(border, desc.window.padding);
    std::copy_n(operands.weights().layout.dims + 1, 2, desc.window.kernel);
    desc.window.dilation[0] = options.dilation_height;
    desc.window.dilation[1] = options.dilation_width;
    desc.input_channels = builder.model.declared_length(node.input(0), 3);
    return create(desc, operands.weights().layout);
  };
  const auto found = builder.bordered.find(node.input(0));
  builder.give(
      found != builder.bordered.end() && options.padding == Padding::valid
          ? builder.apply(create_with(found->second.border), {found->second.image})
          : builder.apply_packed([&] { return create_with({}); }, builder.stored(node.input(0))));
}

void conv(Builder& builder, const Node& node) {
  convolve<ConvOptions>(builder, node, {}, [](tw_conv2d_desc desc, const tw_layout& weights) {
    require(desc.input_channels % weights.dims[3] == 0, "its weights do not fit its input");
    desc.groups = desc.input_channels / weights.dims[3];
    return client::create(tw_conv2d_create, &desc);
  });
}

void depthwise(Builder& builder, const Node& node) {
  convolve<DepthwiseOptions>(
      builder, node, {.channel_axis = 3}, [](tw_conv2d_desc desc, const tw_layout& weights) {
        require(weights.dims[0] == 1, "its weights do not start with a length of 1");
        const client::Bytes by_channel = client::transposed(
            client::dense(weights.type, {weights.dims[1] * weights.dims[2], weights.dims[3]}),
            desc.weights);
        desc.weights = by_channel.data(), desc.groups = desc.input_channels;
        return client::create(tw_conv2d_create, &desc);
      });
}

// The host pads as for the convolution that would take the output's shape back to the input's.
void transposed_conv(Builder& builder, const Node& node) {
  const std::vector<int32_t> shape = builder.model.integers(node.input(0));
  require(shape.size() == 4 && std::ranges::min(shape) > 0, "its output is not an image");
  const auto create = [&] {
    const auto& options = node.options<TransposedOptions>();
    const Operands operands(builder.model, node, {.input = 2, .bias = 3}, 4);
    tw_conv_transpose2d_desc desc = TW_CONV_TRANSPOSE2D_DESC_INIT;
    operands.describe(desc, options.activation);
    desc.window = window_of(options), desc.input_channels = operands.weights().layout.dims[3];
    for (int axis = 0; axis < 2; ++axis) {
      const auto kernel =
          static_cast<int64_t>(desc.window.kernel[axis] = operands.weights().layout.dims[axis + 1]);
      const int64_t stride = axis == 0 ? options.stride_height : options.stride_width,
                    output = shape[axis + 1];
      require(stride > 0, "a stride is not positive");
      const int64_t input = (output - (desc.window.same_padding ? 1 : kernel)) / stride + 1;
      require(input == static_cast<int64_t>(builder.model.declared_length(node.input(2), axis + 1)),
              "its output does not fit its input");
      const int64_t excess = (input - 1) * stride + kernel - output,
                    padding = std::max<int64_t>(excess, 0);
      desc.window.padding[axis] = padding / 2,
      desc.window.padding[axis + 2] = padding - padding / 2;
      desc.output_padding[axis] = padding - excess;
    }
    desc.window.same_padding = false;
    return client::create(tw_conv_transpose2d_create, &desc);
  };
  // The reshape fails any run whose input was resized, which would not give that shape.
  builder.give(builder.graph.reshape(builder.name(),
                                     builder.apply_packed(create, builder.stored(node.input(2))),
                                     {shape.begin(), shape.end()}));
}

void fully_connected(Builder& builder, const Node& node) {
  const auto& options = node.options<FullyConnectedOptions>();
  require(options.weight_format == 0, "its weights are shuffled");
  const size_t depth = builder.model.declared_length(node.input(1), 1);
  const auto create = [&] {
    const Operands operands(builder.model, node, {}, 2);
    tw_fully_connected_desc desc = TW_FULLY_CONNECTED_DESC_INIT;
    operands.describe(desc, options.activation);
    desc.input_channels = depth;
    return client::create(tw_fully_connected_create, &desc);
  };
  const tw_value x = builder.stored(node.input(0));
  builder.give(builder.apply_packed(
      create, options.keeps_rank
                  ? x
                  : builder.graph.reshape(builder.name(), x,
                                          {TW_INFERRED_DIM, static_cast<int64_t>(depth)})));
}

void matmul(Builder& builder, const Node& node) {
  const Model& model = builder.model;
  for (const int32_t tensor : {node.input(0), node.input(1), node.outputs[0]})
    require(model.type(tensor) == TW_F32, "the host computes it on quantized values");
  const auto& options = node.options<MatmulOptions>();
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  desc.transpose_input = options.transposes_left, desc.transpose_right = options.transposes_right;
  const tw_value left = builder.stored(node.input(0));
  if (!model.is_constant(node.input(1)))
    return builder.give(builder.apply(client::create(tw_matmul_create, &desc),
                                      {left, builder.stored(node.input(1))}));
  const auto create = [&] {
    const Constant right = model.constant(node.input(1));
    desc.right = right.data, desc.right_layout = right.layout;
    return client::create(tw_matmul_create, &desc);
  };
  builder.give(builder.apply_packed(create, left));
}

}  // namespace

Translators filter_translators() {
  return {{126, "BATCH_MATMUL", 4, matmul},
          {3, "CONV_2D", 8, conv},
          {4, "DEPTHWISE_CONV_2D", 7, depthwise},
          {9, "FULLY_CONNECTED", 12, fully_connected},
          {67, "TRANSPOSE_CONV", 5, transposed_conv}};
}

}  // namespace tw::litert
