#include "integrations/onnxruntime/builder.h"

namespace tw::ort {
namespace {

client::Values values_of(const std::vector<Tensor>& tensors) {
  client::Values values(tensors.size());
  std::ranges::transform(tensors, values.begin(), &Tensor::value);
  return values;
}

}  // namespace

bool Tensor::is_stored_like(const Tensor& other) const {
  if (type != other.type) return false;
  if (!quantization || !other.quantization) return !quantization && !other.quantization;
  return quantization->scale == other.quantization->scale &&
         quantization->zero_point == other.quantization->zero_point;
}

void Builder::add_output(const Value& value) {
  name_ = value.name;
  const Tensor tensor = stored(&value).quantization ? f32(&value) : stored(&value);
  graph_.output((tensor.type == value.type ? tensor : convert(TW_CAST, tensor, value.type)).value);
}

Tensor Builder::stored(const Value* value) {
  require(value != nullptr, "an input is missing");
  if (is_bound(value)) return tensors_.at(value);
  if (purpose_ == Purpose::trial || !is_constant(value)) {
    require(value->type != TW_TYPE_NONE, "the library has no such type");
    bind(value, {graph_.input(value->name, value->type), value->type});
    inputs_.push_back({value, 0});
  } else if (value->data) {
    bind(value, {graph_.constant(layout_of(*value), value->data()), value->type});
  } else {
    bind(value, f32_constant(*value));
  }
  return tensors_.at(value);
}

Tensor Builder::f32_constant(const Value& value) {
  tw_layout layout = layout_of(value);
  layout.type = TW_F32;
  return {graph_.constant(layout, floats(value).data()), TW_F32};
}

Tensor Builder::f32(const Value* value) {
  require(value != nullptr && is_float(value->type), "its type is not f32 or f16");
  if (const auto found = f32_tensors_.find(value); found != f32_tensors_.end())
    return found->second;
  // The graph can fold a constant into an operator only if no cast stands between them.
  Tensor x =
      is_constant(value) && purpose_ != Purpose::trial ? f32_constant(*value) : stored(value);
  // Each reader dequantizes for itself, so that it can stay in 8 bits.
  if (x.quantization) return convert(TW_DEQUANTIZE, x, TW_F32, *x.quantization);
  if (x.type != TW_F32) x = convert(TW_CAST, x, TW_F32);
  return f32_tensors_[value] = x;
}

Tensor Builder::floating(const Value* value) {
  return purpose_ == Purpose::lone_node && value->type == TW_F16 ? stored(value) : f32(value);
}

Integers Builder::lengths(const Value* value) {
  require(value != nullptr && value->type == TW_S64, "its lengths are not of s64");
  if (const auto found = lengths_.find(value); found != lengths_.end()) return found->second;
  if (is_constant(value)) {
    Integers numbers = integers(*value);
    require(std::ranges::all_of(numbers, [](int64_t number) { return number >= TW_INFERRED_DIM; }),
            "a length is negative");
    return numbers;
  }
  const int64_t count = rank_of(value) == 0 ? 1 : value->shape->front();
  require(rank_of(value) <= 1 && count >= 0 && count <= TW_MAX_RANK,
          "the number of its lengths is not known, or is over 8");
  if (count == 0) return {};
  const tw_value given = graph_.lengths(value->name);
  inputs_.push_back({value, static_cast<size_t>(count)});
  Integers dims(count);
  for (int64_t axis = 0; axis < count; ++axis) dims[axis] = TW_DIM_OF(given, axis);
  return lengths_[value] = dims;
}

Tensor Builder::number(float value) {
  return {graph_.constant(client::dense(TW_F32, {}), &value), TW_F32};
}

Tensor Builder::ones(const std::vector<size_t>& shape) {
  const tw_layout layout = client::dense(TW_F32, shape);
  return {graph_.constant(layout, Floats(client::element_count(layout), 1).data()), TW_F32};
}

Tensor Builder::apply(const client::Operator& op, const std::vector<Tensor>& inputs) {
  return inputs[0].with(graph_.apply(name_, op, values_of(inputs)));
}

Tensor Builder::apply_packed(const std::function<client::Operator()>& create, const Tensor& x) {
  return purpose_ == Purpose::trial ? x : apply(create(), {x});
}

Tensor Builder::function(tw_function which, const std::vector<Tensor>& inputs, float alpha,
                         float beta) {
  return inputs[0].with(graph_.function(name_, which, values_of(inputs), alpha, beta));
}

Tensor Builder::plus(const Tensor& x, const Value* addend) {
  return addend != nullptr ? function(TW_ADD, {x, f32(addend)}) : x;
}

Tensor Builder::convert(tw_function which, const Tensor& x, tw_type type,
                        tw_quantization quantization) {
  const auto zero_point = static_cast<float>(quantization.zero_point);
  return {graph_.function(name_, which, {x.value}, quantization.scale, zero_point, type), type};
}

Tensor Builder::batch_norm(const Tensor& x, const tw_batch_norm_desc& desc) {
  return x.with(graph_.batch_norm(name_, x.value, desc));
}

Tensor Builder::transpose(const Tensor& x, const std::vector<int32_t>& permutation) {
  return x.with(graph_.transpose(name_, x.value, permutation));
}

Tensor Builder::reshape(const Tensor& x, const Integers& dims) {
  return x.with(graph_.reshape(name_, x.value, dims));
}

Tensor Builder::slice(const Tensor& x, int32_t axis, int64_t start, int64_t stop, int64_t step) {
  return x.with(graph_.slice(name_, x.value, axis, start, stop, step));
}

std::vector<Tensor> Builder::split(const Tensor& x, int32_t axis, size_t count,
                                   const size_t* lengths) {
  std::vector<Tensor> parts;
  for (const tw_value part : graph_.split(name_, x.value, axis, count, lengths))
    parts.push_back(x.with(part));
  return parts;
}

Tensor Builder::checked(const Tensor& x, int32_t axis, size_t length) {
  return split(x, axis, 1, &length)[0];
}

Tensor Builder::concat(const std::vector<Tensor>& inputs, int32_t axis) {
  return inputs[0].with(graph_.concat(name_, values_of(inputs), axis));
}

}  // namespace tw::ort
