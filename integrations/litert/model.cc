#include "integrations/litert/model.h"

#include <fp16.h>

#include "integrations/litert/sparse.h"

namespace tw::litert {
namespace {

tw_type type_of(ElementType type) {
  switch (type) {
    case ElementType::f32:
      return TW_F32;
    case ElementType::s32:
      return TW_S32;
    case ElementType::u8:
      return TW_U8;
    case ElementType::s64:
      return TW_S64;
    case ElementType::s8:
      return TW_S8;
    case ElementType::f16:
      return TW_F16;
  }
  return TW_TYPE_NONE;
}

void check(Status status) {
  if (status != Status::ok) throw std::runtime_error("the host did not describe its model");
}

std::vector<int32_t> copy_of(const IntList* list) {
  return {list->items().begin(), list->items().end()};
}

}  // namespace

tw_layout layout_of(const HostTensor& tensor) {
  const auto dims = tensor.shape != nullptr ? tensor.shape->items() : std::span<const int32_t>();
  return client::dense(type_of(tensor.type), {dims.begin(), dims.end()});
}

Model::Model(Context* context) : context_(context) {
  const IntList* order = nullptr;
  check(context->get_order(context, &order));
  for (const int32_t index : order->items()) {
    const HostNode* node = nullptr;
    const Kernel* kernel = nullptr;
    check(context->get_node(context, index, &node, &kernel));
    for (const int32_t output : node->outputs->items()) writers_[output] = nodes_.size();
    places_[index] = nodes_.size();
    nodes_.push_back({index, kernel->code, kernel->version, copy_of(node->inputs),
                      copy_of(node->outputs), node->options});
  }
  // The model's outputs are those of a subset of all its nodes.
  const Subset* subsets = nullptr;
  int32_t count = 0;
  check(context->preview(context, order, &subsets, &count));
  for (const Subset& subset : std::span(subsets, count))
    std::ranges::copy(subset.outputs->items(), std::back_inserter(outputs_));
}

size_t Model::declared_length(int32_t index, int axis) const {
  const tw_layout layout = layout_of(tensor(index));
  const auto place = static_cast<size_t>(axis < 0 ? axis + int64_t{layout.rank} : axis);
  require(place < layout.rank, "the model does not declare a shape");
  return layout.dims[place];
}

Model::Scales Model::scales(int32_t index, size_t axis) const {
  const HostTensor& given = tensor(index);
  require(is_8_bit(type(index)) && given.quantization_kind == HostTensor::kAffine,
          "a tensor is not of quantized bytes");
  const auto values = given.affine->scales->items();
  const auto zeros = given.affine->zero_points->items();
  require(values.size() == 1 || (static_cast<size_t>(given.affine->axis) == axis &&
                                 values.size() == declared_length(index, given.affine->axis)),
          "a tensor is scaled along another axis");
  require(!zeros.empty() && std::ranges::count(zeros, zeros[0]) == std::ssize(zeros),
          "a tensor has more than one zero point");
  return {values, zeros[0]};
}

tw_quantization Model::quantization(int32_t index) const {
  const auto [values, zero_point] = scales(index, SIZE_MAX);
  const int lowest = type(index) == TW_S8 ? -128 : 0;
  require(zero_point >= lowest && zero_point <= lowest + 255, "a zero point is out of range");
  return {values[0], zero_point};
}

bool Model::is_constant(int32_t index) const {
  const auto found = writers_.find(index);
  if (found == writers_.end())
    return tensor(index).allocation == HostTensor::kConstant && tensor(index).sparsity == nullptr;
  const Node& writer = nodes_[found->second];
  if (!writer.has_input(0) || (writer.code != kDequantize && writer.code != kDensify)) return false;
  const HostTensor& source = tensor(writer.inputs[0]);
  if (writer.code == kDensify)
    return source.allocation == HostTensor::kConstant && source.sparsity != nullptr;
  // A source that is written later would be part of a cycle.
  const auto earlier = writers_.find(writer.inputs[0]);
  return (earlier == writers_.end() || earlier->second < found->second) &&
         is_constant(writer.inputs[0]);
}

Constant Model::constant(int32_t index) const {
  require(is_constant(index), "its weights or parameters are not constant");
  const tw_layout layout = layout_of(tensor(index));
  require(layout.type != TW_TYPE_NONE && layout.rank <= TW_MAX_RANK,
          "a constant has another type, or a rank over 8");
  const auto found = writers_.find(index);
  if (found == writers_.end()) {
    require(tensor(index).bytes >= client::dense_bytes(layout), "a constant is short of data");
    return {layout, tensor(index).data};
  }
  const Node& writer = nodes_[found->second];
  return writer.code == kDensify ? densify(tensor(writer.inputs[0])) : floats(writer.inputs[0]);
}

Constant Model::floats(int32_t index) const {
  Constant given = constant(index);
  if (given.layout.type == TW_F32) return given;
  const auto values = std::make_shared<std::vector<float>>(client::element_count(given.layout));
  if (given.layout.type == TW_F16) {
    std::ranges::transform(std::span(static_cast<const uint16_t*>(given.data), values->size()),
                           values->begin(), fp16_ieee_to_fp32_value);
  } else {
    const HostTensor& source = tensor(index);
    const size_t axis = source.quantization_kind == HostTensor::kAffine ? source.affine->axis : 0;
    const auto [steps, zero_point] = scales(index, axis);
    size_t inner = 1;
    for (size_t later = axis + 1; steps.size() > 1 && later < given.layout.rank; ++later)
      inner *= given.layout.dims[later];
    for (size_t i = 0; i < values->size(); ++i) {
      const uint8_t byte = static_cast<const uint8_t*>(given.data)[i];
      const int code = given.layout.type == TW_S8 && byte > 127 ? byte - 256 : byte;
      (*values)[i] =
          static_cast<float>(int64_t{code} - zero_point) * steps[i / inner % steps.size()];
    }
  }
  return {client::dense(TW_F32, client::shape(given.layout)), values->data(), values};
}

std::vector<int32_t> Model::integers(int32_t index) const {
  const Constant given = constant(index);
  require(given.layout.type == TW_S32, "a parameter is not of int32");
  const auto* first = static_cast<const int32_t*>(given.data);
  return {first, first + client::element_count(given.layout)};
}

}  // namespace tw::litert
