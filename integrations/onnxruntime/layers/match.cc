#include "integrations/onnxruntime/layers/match.h"

#include <fp16.h>

#include <algorithm>
#include <cmath>

namespace tw::ort {

size_t rank_of(const Value& value) {
  need(value.shape.has_value(), "the rank of an input is not known");
  need(value.shape->size() <= TW_MAX_RANK, "its rank is over 8");
  return value.shape->size();
}

const Value& constant(const Value* value, const char* reason) {
  need(value != nullptr && value->data, reason);
  return *value;
}

Integers integers(const Value& value) {
  const auto read = [&]<class T>(T) {
    const T* first = static_cast<const T*>(value.data());
    return Integers(first, first + value.count());
  };
  need(!is_float(value.type), "a constant is not of integers");
  return value.type == TW_S8    ? read(int8_t{})
         : value.type == TW_U8  ? read(uint8_t{})
         : value.type == TW_S32 ? read(int32_t{})
                                : read(int64_t{});
}

std::vector<float> floats(const Value& value) {
  need(is_float(value.type), "a constant is not f32 or f16");
  const void* data = value.data();
  std::vector<float> result(value.count());
  for (size_t i = 0; i < result.size(); ++i) {
    result[i] = value.type == TW_F32
                    ? static_cast<const float*>(data)[i]
                    : fp16_ieee_to_fp32_value(static_cast<const uint16_t*>(data)[i]);
  }
  return result;
}

tw_quantization quantization(const Value* scale, const Value* zero_point) {
  constexpr const char* kReason =
      "a tensor's quantization is not one constant scale and zero point";
  need(constant(scale, kReason).count() == 1 &&
           (zero_point == nullptr || constant(zero_point, kReason).count() == 1),
       kReason);
  return {floats(*scale)[0],
          zero_point != nullptr ? static_cast<int32_t>(integers(*zero_point)[0]) : 0};
}

Emit applying(const SharedOperator& op) {
  return [op](Program& program, std::span<const View> inputs) {
    return program.apply(op, inputs[0], inputs.size() > 1 ? &inputs[1] : nullptr);
  };
}

Match::Match(const Node& first, const std::vector<bool>& taken)
    : node(first),
      layer{{&first}, {first.input(0)}, first.outputs[0], Worth::gains, {}},
      taken_(taken) {}

const Node* Match::next(const char* op) const {
  const Value& output = *layer.output;
  if (output.is_output || output.consumers.size() != 1) return nullptr;
  const Node* follower = output.consumers[0];
  return follower->is(op) && !taken_[follower->index] ? follower : nullptr;
}

void Match::append(const Node& follower) {
  layer.nodes.push_back(&follower);
  layer.output = follower.outputs[0];
}

void Match::absorb(const Node& producer) {
  if (!producer.outputs[0]->is_output && producer.outputs[0]->consumers.size() == 1)
    layer.nodes.insert(layer.nodes.begin(), &producer);
}

const Value* Match::operand(const Node& follower) const {
  return follower.inputs.size() == 2 ? follower.inputs[follower.inputs[0] == layer.output ? 1 : 0]
                                     : nullptr;
}

tw_clamp Match::fuse_clamp() {
  if (const Node* relu = next("Relu")) return append(*relu), tw_clamp{0, INFINITY};
  const Node* clip = next("Clip");
  if (clip == nullptr || clip->input(0) != layer.output) return TW_CLAMP_INIT;
  // Bounds that are left out are the type's largest finite values.
  const float largest = layer.output->type == TW_F16 ? 65504 : std::numeric_limits<float>::max();
  const auto bound = [&](size_t index, const char* attribute, float otherwise) {
    const Value* value = clip->input(index);
    if (value == nullptr) return clip->attribute(attribute, otherwise);
    return value->data && value->count() == 1 ? floats(*value)[0] : NAN;
  };
  const tw_clamp clamp = {bound(1, "min", -largest), bound(2, "max", largest)};
  if (!(clamp.min <= clamp.max)) return TW_CLAMP_INIT;
  append(*clip);
  return clamp;
}

// Broadcasting that only a run reveals is computed right, but slowly.
void Match::fuse_residual() {
  const Node* add = next("Add") != nullptr ? next("Add") : next("Sum");
  const Value* other = add != nullptr ? operand(*add) : nullptr;
  const std::optional<Integers>& shape = layer.output->shape;
  if (other == nullptr || !other->shape || !shape || shape->back() < 0) return;
  if (!std::ranges::equal(*shape, *other->shape, [](int64_t a, int64_t b) {
        return a == b || (std::min(a, b) < 0 && std::max(a, b) != 1);
      }))
    return;
  layer.inputs.push_back(other);
  append(*add);
}

std::optional<std::vector<float>> Match::fuse_channels(const char* op, size_t channels) {
  const Node* follower = next(op);
  const Value* other = follower != nullptr ? operand(*follower) : nullptr;
  if (other == nullptr || !other->data || !layer.output->shape ||
      other->shape->size() > layer.output->shape->size())
    return std::nullopt;
  if (other->count() != 1 &&
      (other->count() != channels || other->shape->back() != static_cast<int64_t>(channels)))
    return std::nullopt;
  append(*follower);
  std::vector<float> values = floats(*other);
  values.resize(channels, values.empty() ? 0 : values[0]);
  return values;
}

bool Match::reads_codes() const {
  const Node* source = layer.inputs[0]->producer;
  return source != nullptr && source->op == "DequantizeLinear";
}

std::optional<Match::Codes> Match::fuse_codes() {
  if (!reads_codes()) return std::nullopt;
  const Layer before = layer;
  try {
    const Node& source = *layer.inputs[0]->producer;
    const tw_clamp clamp = fuse_clamp();
    const Node* sink = next("QuantizeLinear");
    need(sink != nullptr && is_quantized(source.input(0)->type) &&
             sink->outputs[0]->type == source.input(0)->type,
         "");
    absorb(source);
    append(*sink);
    layer.inputs[0] = source.input(0);
    return Codes{quantization(source.input(1), source.input(2)),
                 quantization(sink->input(1), sink->input(2)), clamp};
  } catch (const Left&) {
    layer = before;
    return std::nullopt;
  }
}

Images::Images(const Node& source, std::optional<size_t> known_rank)
    : node(source),
      rank(known_rank ? *known_rank : rank_of(*source.input(0))),
      nhwc(source.is_nhwc()) {
  need(rank == 3 || rank == 4, "it has neither one spatial axis nor two");
}

int64_t Images::channels() const {
  const std::optional<Integers>& shape = node.input(0)->shape;
  return shape && shape->size() == rank ? (*shape)[nhwc ? rank - 1 : 1] : -1;
}

// The host takes an empty one for the default.
std::string Images::auto_pad() const {
  const std::string mode = node.attribute<std::string>("auto_pad", "");
  return mode.empty() ? "NOTSET" : mode;
}

tw_window Images::window(const Integers& kernel) const {
  const size_t axes = rank - 2;
  const Integers strides = node.attribute("strides", Integers(axes, 1)),
                 dilations = node.attribute("dilations", Integers(axes, 1));
  const Integers pads = node.attribute("pads", Integers(2 * axes));
  need(kernel.size() == axes && strides.size() == axes && dilations.size() == axes &&
           pads.size() == 2 * axes,
       "its attributes differ in rank");
  const std::string mode = auto_pad();
  tw_window window = TW_WINDOW_INIT;
  window.same_padding = mode == "SAME_UPPER";
  for (size_t i = 0; i < axes; ++i) {
    const auto size = [](int64_t value, int64_t least) {
      need(value >= least && value <= 1 << 20, "its window is out of range");
      return static_cast<size_t>(value);
    };
    const size_t axis = i + 2 - axes;
    window.kernel[axis] = size(kernel[i], 1), window.stride[axis] = size(strides[i], 1),
    window.dilation[axis] = size(dilations[i], 1);
    if (mode == "NOTSET")
      window.padding[axis] = size(pads[i], 0), window.padding[axis + 2] = size(pads[axes + i], 0);
    // Where the padding comes out negative, the host skips pixels at the start.
    need(!mode.starts_with("SAME") || strides[i] <= (kernel[i] - 1) * dilations[i] + 2,
         "hosts differ on SAME padding with a stride well over the window");
    if (mode == "SAME_LOWER") {
      const std::optional<Integers>& shape = node.input(0)->shape;
      const int64_t length = strides[i] == 1                  ? 1
                             : shape && shape->size() == rank ? (*shape)[i + (nhwc ? 1 : 2)]
                                                              : -1;
      need(length > 0, "its SAME_LOWER padding depends on a length that is not known");
      const size_t total =
          size(std::max<int64_t>((kernel[i] - 1) * dilations[i] - (length - 1) % strides[i], 0), 0);
      window.padding[axis] = total - total / 2, window.padding[axis + 2] = total / 2;
    }
  }
  return window;
}

Emit Images::wrap(const Emit& emit) const {
  return [emit, flat = rank == 3, planar = !nhwc](Program& program, std::span<const View> inputs) {
    std::vector<View> images;
    for (const View& input : inputs) {
      if (input.shape.size() != (flat ? 3 : 4))
        throw std::invalid_argument("an input's rank is not its operator's");
      images.push_back(flat ? input.with_axis(planar ? 2 : 1) : input);
      if (planar) images.back() = program.transpose(images.back(), {0, 2, 3, 1});
    }
    View result = emit(program, images);
    if (planar) result = program.transpose(result, {0, 3, 1, 2});
    return flat ? result.without_axis(planar ? 2 : 1) : result;
  };
}

}  // namespace tw::ort
