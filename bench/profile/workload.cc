#include "bench/profile/workload.h"

#include <fp16.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "bench/profile/timing.h"

namespace tw::bench {
namespace {

// Bell-shaped, with unit variance and no value below `least`. Networks have 10^8 weights, so this
// sums four bytes of a random word where a normal distribution would take ten times as long.
client::Bytes random_floats(size_t count, float scale, float least = -INFINITY) {
  client::Bytes bytes(count * sizeof(float));
  std::mt19937 words(count);
  for (float& value : std::span(bytes.data<float>(), count)) {
    const uint32_t word = words();
    const uint32_t sum = (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24);
    value = std::max((static_cast<float>(sum) - 510) * (scale / 147.8F), least);
  }
  return bytes;
}

bool is_quantized(tw_type type) { return type == TW_S8 || type == TW_U8; }

client::Bytes random_values(tw_type type, size_t count, float scale, float least = -INFINITY) {
  client::Bytes floats = random_floats(count, is_quantized(type) ? 30 : scale, least);
  if (type == TW_F32) return floats;
  client::Bytes bytes(count * tw_element_bytes(type));
  for (size_t i = 0; i < count; ++i) {
    const float value = floats.data<float>()[i];
    if (type == TW_F16) {
      bytes.data<uint16_t>()[i] = fp16_ieee_from_fp32_value(value);
    } else {
      bytes.data<int8_t>()[i] = static_cast<int8_t>(value);
    }
  }
  return bytes;
}

// Images have few channels and either sign; other values are as after a ReLU.
client::Bytes random_input(const tw_layout& layout) {
  return random_values(layout.type, client::element_count(layout), 1,
                       layout.dims[layout.rank - 1] > 4 ? 0 : -INFINITY);
}

double value_at(const client::Bytes& bytes, tw_type type, size_t i) {
  return type == TW_F32 ? bytes.data<float>()[i]
                        : fp16_ieee_to_fp32_value(bytes.data<uint16_t>()[i]);
}

tw_type weight_type(const Layer& layer) {
  return layer.weight_type != TW_TYPE_NONE ? layer.weight_type
         : is_quantized(layer.type)             ? TW_S8
                                           : layer.type;
}

template <class Desc>
client::Operator create_filter(tw_status (*constructor)(const Desc*, tw_operator**), Desc desc,
                               const Layer& layer, const client::Bytes& weights) {
  const std::vector<int32_t> bias(layer.outputs);  // zeros, as floats too
  const float scale = 1e-3F;
  desc.input_channels = layer.input.back();
  desc.output_channels = layer.outputs;
  desc.weights = weights.data();
  desc.bias = bias.data();
  desc.clamp = layer.clamp;
  desc.arithmetic = {layer.type, weight_type(layer), {1, 0}, {1, 0}, &scale, 1, 0};
  return client::create(constructor, &desc);
}

client::Operator create(const Layer& layer, const client::Bytes& weights) {
  switch (layer.kind) {
    case Kind::conv: {
      tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
      desc.window = layer.window;
      desc.groups = layer.groups;
      return create_filter(tw_conv2d_create, desc, layer, weights);
    }
    case Kind::fully_connected:
      return create_filter<tw_fully_connected_desc>(tw_fully_connected_create,
                                                    TW_FULLY_CONNECTED_DESC_INIT, layer, weights);
    case Kind::matmul: {
      tw_matmul_desc desc = layer.matmul;
      if (layer.constant_right)
        desc.right = weights.data(),
        desc.right_layout = client::dense(weight_type(layer), layer.right);
      return client::create(tw_matmul_create, &desc);
    }
    case Kind::max_pool: {
      tw_max_pool2d_desc desc = TW_MAX_POOL2D_DESC_INIT;
      desc.pooling.window = layer.window;
      return client::create(tw_max_pool2d_create, &desc);
    }
    case Kind::average_pool: {
      tw_average_pool2d_desc desc = TW_AVERAGE_POOL2D_DESC_INIT;
      desc.pooling.window = layer.window;
      return client::create(tw_average_pool2d_create, &desc);
    }
    case Kind::transpose: {
      const tw_transpose_desc desc = {sizeof desc, layer.axes.data(), layer.axes.size()};
      return client::create(tw_transpose_create, &desc);
    }
    case Kind::depth_to_space:
      return client::create(tw_depth_to_space_create, &layer.blocks);
    case Kind::space_to_depth:
      return client::create(tw_space_to_depth_create, &layer.blocks);
    case Kind::pack:
      return client::create(tw_pack_create, &layer.pack);
    case Kind::reduce: {
      tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
      desc.kind = layer.reduction;
      desc.axes = layer.axes.data();
      desc.axis_count = layer.axes.size();
      return client::create(tw_reduce_create, &desc);
    }
  }
  return nullptr;
}

}  // namespace

client::Plan Workload::make_plan(const Layer& layer, const Settings& settings) {
  const double depth = std::ceil(1.0 * layer.input.back() / layer.groups) * layer.window.kernel[0] *
                       layer.window.kernel[1];
  const double count =
      layer.kind == Kind::matmul
          ? std::accumulate(layer.right.begin(), layer.right.end(), 1.0, std::multiplies())
          : depth * layer.outputs;
  if (count > 0x1p34) throw std::runtime_error("the weights would pass 64 GiB");
  weights_ = random_values(weight_type(layer), static_cast<size_t>(count),
                           static_cast<float>(std::sqrt(2 / depth)));
  weight_bytes_ = weights_.size();
  depth_ = layer.outputs != 0 ? static_cast<size_t>(depth) : 0;
  if (layer.kind == Kind::matmul && !layer.constant_right)
    desc_.right = client::dense(weight_type(layer), layer.right);
  desc_.input = client::dense(layer.type, layer.input);
  tw_plan_desc desc = desc_;
  desc.max_threads = settings.threads;
  desc.algorithm = settings.algorithm.c_str();
  desc.warm_weights = settings.warm;

  const double start = now();
  op_ = create(layer, weights_);
  client::Plan plan(op_, desc);
  setup_seconds_ = now() - start;
  if (desc.right.type == TW_TYPE_NONE) weights_ = client::Bytes();
  return plan;
}

Workload::Workload(const Layer& layer, const Settings& settings)
    : plan_(make_plan(layer, settings)),
      input_(random_input(desc_.input)),
      residual_(
          random_values(layer.type, layer.residual ? client::element_count(info().output) : 0, 1)),
      output_(client::dense_bytes(info().output)),
      workspace_(info().workspace_bytes),
      buffers_(client::buffers(input_.data(), output_.data(),
                               layer.residual ? residual_.data() : nullptr)) {
  if (weights_.size() != 0) buffers_.right = weights_.data();
}

double Workload::difference_from_direct(const tw_executor* executor) const {
  tw_plan_desc desc = desc_;
  desc.algorithm = "direct";
  const client::Plan direct(op_, desc);
  const client::Bytes expected(output_.size()), workspace(direct.info().workspace_bytes);
  tw_buffers buffers = buffers_;
  buffers.output = expected.data();
  direct.run(buffers, workspace.data());
  run(executor);
  const tw_type type = info().output.type;
  if (is_quantized(type))
    return std::memcmp(output_.data(), expected.data(), output_.size()) != 0 ? 1 : 0;
  double difference = 0, largest = 1e-30;
  for (size_t i = 0; i < client::element_count(info().output); ++i) {
    const double want = value_at(expected, type, i),
                 error = std::abs(value_at(output_, type, i) - want);
    if (std::isnan(error)) return error;
    difference = std::max(difference, error);
    largest = std::max(largest, std::abs(want));
  }
  return difference / largest;
}

void Workload::touch_input() const { touch(input_); }

size_t Workload::bytes() const {
  return input_.size() + residual_.size() + output_.size() + weight_bytes_;
}

uint64_t Workload::direct_multiply_adds() const {
  return depth_ != 0 ? client::element_count(info().output) * depth_
                     : static_cast<uint64_t>(info().multiply_adds);
}

}  // namespace tw::bench
