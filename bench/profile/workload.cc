#include "bench/profile/workload.h"

#include <cmath>
#include <cstring>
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

// Images have few channels and either sign; other floats are as after a ReLU.
client::Bytes random_input(const tw_layout& layout) {
  const size_t count = client::element_count(layout);
  if (layout.type == TW_F32)
    return random_floats(count, 1, layout.dims[layout.rank - 1] > 4 ? 0 : -INFINITY);
  client::Bytes bytes(client::dense_bytes(layout));
  // No byte is large enough to make an f16 infinite.
  std::generate_n(bytes.data<uint8_t>(), bytes.size(),
                  [words = std::mt19937(count)]() mutable { return words() % 64; });
  return bytes;
}

template <class Desc>
Desc with_weights(Desc desc, const Layer& layer, const client::Bytes& weights) {
  desc.input_channels = layer.input.back();
  desc.output_channels = layer.outputs;
  desc.weights = desc.bias = weights.data();  // any small numbers serve as a bias
  desc.clamp = layer.clamp;
  return desc;
}

client::Operator create(const Layer& layer, const client::Bytes& weights) {
  switch (layer.kind) {
    case Kind::conv: {
      auto desc = with_weights<tw_conv2d_desc>(TW_CONV2D_DESC_INIT, layer, weights);
      desc.window = layer.window;
      desc.groups = layer.groups;
      return client::create(tw_conv2d_create, &desc);
    }
    case Kind::fully_connected: {
      const auto desc =
          with_weights<tw_fully_connected_desc>(TW_FULLY_CONNECTED_DESC_INIT, layer, weights);
      return client::create(tw_fully_connected_create, &desc);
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
  if (depth * layer.outputs > 0x1p34) throw std::runtime_error("the weights would pass 64 GiB");
  weight_count_ = static_cast<size_t>(depth) * layer.outputs;
  const client::Bytes weights =
      random_floats(weight_count_, static_cast<float>(std::sqrt(2 / depth)));
  desc_.input = client::dense(layer.type, layer.input);
  tw_plan_desc desc = desc_;
  desc.max_threads = settings.threads;
  desc.algorithm = settings.algorithm.c_str();
  desc.warm_weights = settings.warm;

  const double start = now();
  op_ = create(layer, weights);
  client::Plan plan(op_, desc);
  setup_seconds_ = now() - start;
  return plan;
}

Workload::Workload(const Layer& layer, const Settings& settings)
    : plan_(make_plan(layer, settings)),
      input_(random_input(desc_.input)),
      residual_(random_floats(layer.residual ? client::element_count(info().output) : 0, 1)),
      output_(client::dense_bytes(info().output)),
      workspace_(info().workspace_bytes),
      buffers_(client::buffers(input_.data(), output_.data(),
                               layer.residual ? residual_.data() : nullptr)) {}

double Workload::difference_from_direct(const tw_executor* executor) const {
  tw_plan_desc desc = desc_;
  desc.algorithm = "direct";
  const client::Plan direct(op_, desc);
  const client::Bytes expected(output_.size()), workspace(direct.info().workspace_bytes);
  direct.run(client::buffers(buffers_.input, expected.data(), buffers_.residual), workspace.data());
  run(executor);
  if (info().output.type != TW_F32)
    return std::memcmp(output_.data(), expected.data(), output_.size()) != 0 ? 1 : 0;
  double difference = 0, largest = 1e-30;
  for (size_t i = 0; i < output_.size() / sizeof(float); ++i) {
    const double want = expected.data<float>()[i],
                 error = std::abs(output_.data<float>()[i] - want);
    if (std::isnan(error)) return error;
    difference = std::max(difference, error);
    largest = std::max(largest, std::abs(want));
  }
  return difference / largest;
}

void Workload::touch_input() const { touch(input_); }

size_t Workload::bytes() const {
  return input_.size() + residual_.size() + output_.size() + weight_count_ * sizeof(float);
}

uint64_t Workload::direct_multiply_adds() const {
  const tw_layout& output = info().output;
  return weight_count_ == 0
             ? 0
             : client::element_count(output) / output.dims[output.rank - 1] * weight_count_;
}

}  // namespace tw::bench
