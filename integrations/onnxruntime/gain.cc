// A partition gains what its nodes save, less the cost of its edges. The unit of time is that of
// copying one element. The figures are rounded towards the host, so that a close case stays there.
#include "integrations/onnxruntime/gain.h"

#include <random>
#include <set>

#include "client/client.h"
#include "integrations/onnxruntime/operands.h"

namespace tw::ort {
namespace {

constexpr double kMultiplyAdd = 1.0 / 8;
constexpr double kCall = 4000;  // of one of the host's kernels
constexpr double kLayoutChange = 1;
// Beside the host's nodes, a partition also ends the host's fusions and its blocked layout.
constexpr double kLeastGain = 4 * kCall, kLeastGainOfPart = 100 * kCall;
constexpr double kUsualShare = 0.1, kLargeShare = 0.4;  // of the host's time
// With fewer channels than this, a convolution leaves most of each vector idle.
constexpr double kFewChannels = 8;

// An unknown batch is taken to be 1, and any other unknown length to be this.
constexpr double kUsualLength = 64;

double length(const Value* value, size_t axis) {
  if (!value->shape || axis >= value->shape->size()) return kUsualLength;
  const int64_t declared = (*value->shape)[axis];
  return declared >= 0 ? static_cast<double>(declared) : axis == 0 ? 1 : kUsualLength;
}

double elements(const Value* value) {
  constexpr size_t kUsualRank = 3;
  double count = 1;
  for (size_t axis = 0; axis < (value->shape ? value->shape->size() : kUsualRank); ++axis)
    count *= length(value, axis);
  return count;
}

double pixels(const Value* image) { return elements(image) / std::max(length(image, 1), 1.0); }

bool is_convolution(const Node& node) {
  return node.is_one_of({"Conv", "ConvInteger", "ConvTranspose", "FusedConv", "QLinearConv"});
}
bool is_product(const Node& node) {
  return node.is_one_of({"FusedGemm", "FusedMatMul", "Gemm", "MatMul"});
}
bool is_dynamic_product(const Node& node) {
  return node.is_one_of({"DynamicQuantizeMatMul", "MatMulInteger", "MatMulIntegerToFloat"});
}
bool is_attention(const Node& node) { return node.op.ends_with("Attention"); }
bool is_windowed_pool(const Node& node) { return node.is_one_of({"AveragePool", "MaxPool"}); }

bool needs_channels_last(const Node& node) {
  return is_convolution(node) ||
         (is_windowed_pool(node) && length(node.input(0), 1) > kFewChannels);
}

// Only some CPUs have an algorithm that beats the host's products, and only a plan tells which.
bool beats_plain_products(tw_precision precision) {
  constexpr size_t kSide = 256;
  Floats weights(kSide * kSide);
  std::ranges::generate(weights, [engine = std::minstd_rand()]() mutable {
    return std::uniform_real_distribution<float>(-1, 1)(engine);
  });
  tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  desc.right = weights.data();
  desc.right_layout = client::dense(TW_F32, {kSide, kSide});
  tw_plan_desc shapes = TW_PLAN_DESC_INIT;
  shapes.input = desc.right_layout, shapes.precision = precision;
  const client::Plan plan(client::create(tw_matmul_create, &desc), shapes);
  return std::string_view(plan.info().algorithm) != "direct";
}

// Of the host's time for a large product.
double saved_share(tw_precision precision) {
  static const double kPaired = beats_plain_products(TW_FULL) ? 0.15 : 0;
  if (precision == TW_FULL) return kPaired;
  static const double kFast = beats_plain_products(TW_FAST) ? 0.3 : 0;
  return kFast;
}

double convolution_saving(const Node& node) {
  constexpr double kIdleLanes = 25;    // for each pixel
  constexpr double kScatteredSum = 8;  // for each output, where the host adds windows that overlap

  const Value *input = node.input(0), *output = node.outputs[0];
  const tw_layout weights = layout_of(*node.input(node.op == "QLinearConv" ? 3 : 1));
  const auto groups = static_cast<double>(node.integer("group", 1));
  const auto outer = static_cast<double>(weights.dims[0]),
             inner = static_cast<double>(weights.dims[1]);
  // The host has no layout of its own for this one, and no kernel for its depthwise form.
  if (node.op == "ConvInteger")
    return (kLargeShare * kMultiplyAdd / 4 * static_cast<double>(client::element_count(weights)) +
            2 * outer) *
           pixels(output);
  if (std::max(outer, inner * groups) < kFewChannels) return -kIdleLanes * pixels(output);

  const bool transposed = node.op == "ConvTranspose";
  const bool quantized = is_8_bit(input->type) || is_dequantized(input);
  const double time = (quantized ? kMultiplyAdd / 4 : kMultiplyAdd) *
                      static_cast<double>(client::element_count(weights)) *
                      pixels(transposed ? input : output);
  const Integers strides = node.attribute("strides", Integers{1});
  const auto kernel = static_cast<int64_t>(weights.dims[weights.rank - 1]);
  if (transposed && kernel > strides.back())
    return kLargeShare * time + kScatteredSum * elements(output);
  const bool suits_winograd = kernel >= 3 && strides.back() == 1 && inner >= kFewChannels;
  // The host has no blocked layout for volumes, and runs them at a third of its usual rate.
  if (weights.rank == 5) return time;
  return (suits_winograd ? kLargeShare : kUsualShare) * time;
}

double product_saving(const Node& node, tw_precision precision) {
  constexpr double kFewRows = 8, kLeastSide = 128;
  if (!is_constant(node.input(1))) return 0;
  const Value* right = node.input(1);
  const size_t last = right->shape->size() - 1, flip = node.integer("transB", 0) != 0 ? 1 : 0;
  const double depth = length(right, last - 1 + flip), columns = length(right, last - flip);
  const double rows = elements(node.outputs[0]) / std::max(columns, 1.0);
  // Weights stay in f16, which halves what a few rows read, but must be converted for many rows.
  if (right->type == TW_F16) return (rows <= kFewRows ? 0.25 : -0.5) * depth * columns;
  if (std::min(depth, columns) < kLeastSide || (rows <= kFewRows && precision == TW_FULL)) return 0;
  // A few rows take as long as reading the weights does.
  return saved_share(precision) * kMultiplyAdd * std::max(rows, kFewRows) * depth * columns;
}

// For each element of the output. Most nodes save 1, since their output is never stored, or stays
// in cache. The rest move elements as fast as the host, or have faster kernels.
double saved_passes(const Node& node) {
  if (node.is_one_of({"Concat", "Dropout", "Flatten", "Gather", "Identity", "Reshape", "Slice",
                      "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}))
    return 0;
  if (node.op.ends_with("Normalization")) return node.op == "BatchNormalization" ? 1 : 2;
  if (node.op.ends_with("Gelu") || node.is_one_of({"DepthToSpace", "Erf", "LogSoftmax", "Sigmoid",
                                                   "Softmax", "SpaceToDepth", "Tanh"}))
    return 2;
  if (node.is_one_of({"Resize", "Upsample"}))
    return elements(node.outputs[0]) > elements(node.input(0)) ? 2 : 0;
  if (is_windowed_pool(node)) return 2;
  // The host too folds simple nodes into the convolution before them.
  const Node* source = node.input(0)->producer;
  return source != nullptr && is_convolution(*source) && !is_layer(node) ? 0 : 1;
}

double saving(const Node& node, tw_precision precision) {
  // The host folds these into the nodes between them, which it then computes in 8 bits.
  if (node.is_one_of({"DequantizeLinear", "QuantizeLinear"}) ||
      (is_dequantized(node.input(0)) && !is_layer(node)))
    return 0;
  if (node.role == Role::lengths) return kCall / 4;
  // The host fuses a dynamic product's parts, and stores attention's scores.
  if (is_dynamic_product(node))
    return kCall +
           kUsualShare * kMultiplyAdd / 4 * elements(node.outputs[0]) * length(node.input(1), 0);
  if (node.role == Role::part && !is_convolution(node)) return 0;
  if (is_attention(node)) return kCall + kUsualLength / 4 * elements(node.outputs[0]);
  // The host has a layout of its own for these, in which it moves no more than a partition does.
  if (is_convolution(node)) return kCall + convolution_saving(node);
  if (needs_channels_last(node)) return 0;
  const double usual = kCall + saved_passes(node) * elements(node.outputs[0]);
  if (is_product(node)) return usual + product_saving(node, precision);
  return usual + (node.op.starts_with("Global") ? elements(node.input(0)) / 2 : 0);
}

}  // namespace

bool is_layer(const Node& node) {
  return is_convolution(node) || is_attention(node) || node.role == Role::dynamic_layer ||
         node.op.ends_with("Pool") || (is_product(node) && is_constant(node.input(1)));
}

bool gains(const std::vector<const Node*>& nodes, bool is_whole_model, tw_precision precision) {
  const std::set<const Node*> members(nodes.begin(), nodes.end());
  const auto is_outside = [&](const Node* node) { return !members.contains(node); };
  const double layout_change =
      std::ranges::any_of(nodes, [](const Node* node) { return needs_channels_last(*node); })
          ? kLayoutChange
          : 0;
  std::set<const Value*> inputs;
  double gain = 0;
  for (const Node* node : nodes) {
    gain += saving(*node, precision);
    for (const Value* input : node->inputs) {
      if (input != nullptr && !is_constant(input) && is_outside(input->producer) &&
          inputs.insert(input).second)
        gain -= layout_change * elements(input);
    }
    // An output has to be stored after all.
    for (const Value* output : node->outputs) {
      if (output != nullptr &&
          (output->is_output || std::ranges::any_of(output->readers, is_outside)))
        gain -= (1 + layout_change) * elements(output);
    }
  }
  return gain > (is_whole_model ? kLeastGain : kLeastGainOfPart);
}

}  // namespace tw::ort
