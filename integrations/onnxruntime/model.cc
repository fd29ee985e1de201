#include "integrations/onnxruntime/model.h"

#include <onnxruntime_cxx_api.h>

namespace tw::ort {
namespace {

tw_type to_type(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return TW_F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
      return TW_F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8:
      return TW_S8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
      return TW_U8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:
      return TW_S32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return TW_S64;
    default:
      return TW_TYPE_NONE;
  }
}

Value read_value(Ort::ConstValueInfo info) {
  Value value;
  value.name = info.GetName();
  value.is_output = info.IsGraphOutput();
  // A value whose type could not be inferred has none to give.
  const OrtTypeInfo* type = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(info, &type)).IsOK() || type == nullptr)
    return value;
  if (Ort::ConstTypeInfo(type).GetONNXType() != ONNX_TYPE_TENSOR) return value;
  const auto tensor = Ort::ConstTypeInfo(type).GetTensorTypeAndShapeInfo();
  value.type = to_type(tensor.GetElementType());
  value.is_bool = tensor.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL;
  if (tensor.HasShape()) value.shape = tensor.GetShape();
  if (value.type != TW_TYPE_NONE && value.shape && info.IsConstantInitializer()) {
    value.data = [info] {
      Ort::ConstValue initializer;
      Ort::ThrowOnError(info.GetInitializer(initializer));
      return initializer.GetTensorRawData();
    };
  }
  return value;
}

template <class T>
T read_attribute(Ort::ConstOpAttr attribute) {
  T value{};
  if constexpr (std::is_same_v<T, Integers> || std::is_same_v<T, Floats>) {
    Ort::ThrowOnError(attribute.GetValueArray(value));
  } else {
    Ort::ThrowOnError(attribute.GetValue(value));
  }
  return value;
}

void read_attributes(Ort::ConstNode source, Node& node) {
  for (const Ort::ConstOpAttr& attribute : source.GetAttributes()) {
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    if (!Ort::Status(Ort::GetApi().OpAttr_GetType(attribute, &type)).IsOK()) continue;
    auto& value = node.attributes[attribute.GetName()];
    if (type == ORT_OP_ATTR_INT) value = read_attribute<int64_t>(attribute);
    if (type == ORT_OP_ATTR_FLOAT) value = read_attribute<float>(attribute);
    if (type == ORT_OP_ATTR_STRING) value = read_attribute<std::string>(attribute);
    if (type == ORT_OP_ATTR_INTS) value = read_attribute<Integers>(attribute);
    if (type == ORT_OP_ATTR_FLOATS) value = read_attribute<Floats>(attribute);
  }
}

}  // namespace

Model::Model(const OrtGraph* graph) : name(Ort::ConstGraph(graph).GetName()) {
  for (const Ort::ConstNode& source : Ort::ConstGraph(graph).GetNodes()) {
    Node& node = nodes.emplace_back();
    node.handle = source;
    node.index = nodes.size() - 1;
    node.name = source.GetName();
    node.op = source.GetOperatorType();
    node.domain = source.GetDomain();
    node.version = source.GetSinceVersion();
    const char* provider = nullptr;
    Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(source, &provider));
    node.provider = provider != nullptr ? provider : "";
    const auto link = [&](const std::vector<Ort::ConstValueInfo>& infos,
                          std::vector<const Value*>& list) {
      for (const Ort::ConstValueInfo& info : infos) {
        list.push_back(nullptr);
        if (info == nullptr) continue;
        const auto [entry, added] = values.try_emplace(info.GetName());
        Value& value = entry->second;
        if (added) value = read_value(info);
        if (&list == &node.outputs) {
          value.producer = &node;
        } else {
          value.readers.push_back(&node);
        }
        list.back() = &value;
      }
    };
    link(source.GetInputs(), node.inputs);
    link(source.GetImplicitInputs(), node.captures);
    link(source.GetOutputs(), node.outputs);
    read_attributes(source, node);
  }
}

}  // namespace tw::ort
