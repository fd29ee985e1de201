#include "integrations/onnxruntime/operands.h"

#include <fp16.h>

#include <algorithm>
#include <numeric>

#include "client/client.h"

namespace tw::ort {
namespace {

template <class T>
std::vector<T> elements(const Value& value) {
  const auto read = [&]<class Stored>(Stored) {
    const auto* first = static_cast<const Stored*>(value.data());
    return std::vector<T>(first, first + element_count(value));
  };
  return value.type == TW_S8    ? read(int8_t{})
         : value.type == TW_U8  ? read(uint8_t{})
         : value.type == TW_S32 ? read(int32_t{})
         : value.type == TW_S64 ? read(int64_t{})
                                : read(float{});
}

// How many consecutive elements of a constant share a scale. It is 0 if the scales do not fit.
size_t elements_per_scale(const Node& dequantize) {
  const Integers& shape = *dequantize.input(0)->shape;
  const size_t scales = element_count(*dequantize.input(1));
  if (dequantize.input(2) != nullptr && element_count(*dequantize.input(2)) != scales) return 0;
  if (scales == 1) return 1;
  int64_t axis = dequantize.integer("axis", 1);
  if (axis < 0) axis += std::ssize(shape);
  if (axis < 0 || axis >= std::ssize(shape) || static_cast<size_t>(shape[axis]) != scales ||
      dequantize.integer("block_size", 0) != 0)
    return 0;
  return std::accumulate(shape.begin() + axis + 1, shape.end(), size_t{1}, std::multiplies());
}

Floats dequantized(const Node& node) {
  const Integers values = integers(*node.input(0));
  const Floats scales = floats(*node.input(1));
  const Integers zeros =
      node.input(2) != nullptr ? integers(*node.input(2)) : Integers(scales.size());
  const size_t run = elements_per_scale(node);
  Floats result(values.size());
  for (size_t i = 0; i < result.size(); ++i) {
    const size_t channel = i / run % scales.size();
    result[i] = static_cast<float>(values[i] - zeros[channel]) * scales[channel];
  }
  return result;
}

const Integers& constant_shape(const Value& value) {
  return *(value.data ? value : *value.producer->input(0)).shape;
}

}  // namespace

int64_t rank_of(const Value* value) {
  require(value->shape.has_value(), "the rank of an input is not known");
  return std::ssize(*value->shape);
}

size_t axis_index(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "an axis is out of range");
  return axis < 0 ? axis + rank : axis;
}

int32_t any_axis(int64_t axis) {
  axis_index(axis, TW_MAX_RANK);
  return static_cast<int32_t>(axis);
}

Integers input_dims(int64_t count) {
  Integers dims(count);
  for (int64_t axis = 0; axis < count; ++axis) dims[axis] = TW_INPUT_DIM(axis);
  return dims;
}

bool is_dequantized(const Value* value) {
  return value != nullptr && value->producer != nullptr &&
         value->producer->op == "DequantizeLinear" &&
         (value->producer->domain.empty() || value->producer->domain == "com.microsoft");
}

bool is_constant(const Value* value) {
  if (!is_dequantized(value)) return value != nullptr && value->data;
  const Node& node = *value->producer;
  return value->sole_reader() != nullptr && is_float(value->type) && node.provider.empty() &&
         std::ranges::all_of(node.inputs,
                             [](const Value* input) { return input == nullptr || input->data; }) &&
         elements_per_scale(node) != 0;
}

const Value& constant(const Value* value, const char* reason) {
  require(is_constant(value), reason);
  return *value;
}

size_t element_count(const Value& value) {
  const Integers& shape = constant_shape(value);
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

tw_layout layout_of(const Value& value) {
  const Integers& shape = constant_shape(value);
  require(shape.size() <= TW_MAX_RANK, "its rank is over 8");
  return client::dense(value.type, {shape.begin(), shape.end()});
}

Floats floats(const Value& value) {
  if (!value.data) return dequantized(*value.producer);
  if (value.type != TW_F16) return elements<float>(value);
  Floats result(element_count(value));
  const auto* first = static_cast<const uint16_t*>(value.data());
  std::transform(first, first + result.size(), result.begin(), fp16_ieee_to_fp32_value);
  return result;
}

Integers integers(const Value& value) {
  require(!is_float(value.type), "a constant is not of integers");
  return elements<int64_t>(value);
}

Integers list(const Node& node, size_t input, const char* attribute) {
  if (node.input(input) == nullptr) return node.attribute(attribute, Integers{});
  if (!is_constant(node.input(input)))
    throw Refusal(std::string("its ") + attribute + " input is not constant");
  return integers(*node.input(input));
}

}  // namespace tw::ort
