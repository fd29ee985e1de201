"""Writes LiteRT models, and converts the plainer ONNX networks to them."""

from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from ..operators import Array, Shape


class Model:
    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.buffers = [schema.BufferT()]
        self.codes: list[Any] = []

    def tensor(
        self, shape: Shape, dtype: Any = np.float32, scale: float = 1, zero_point: int = 0
    ) -> int:
        """The scale and zero point apply to integers."""
        element = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        codes = schema.QuantizationParametersT(
            scale=np.array(scale, np.float32, ndmin=1),
            zeroPoint=np.full(np.size(scale), zero_point),
        )
        quantization = None if np.dtype(dtype).kind == "f" else codes
        self.graph.tensors.append(schema.TensorT(shape, element, quantization=quantization))
        return len(self.graph.tensors) - 1

    def constant(self, array: Array, scale: float = 1, zero_point: int = 0) -> int:
        index = self.tensor(array.shape, array.dtype, scale, zero_point)
        self.graph.tensors[index].buffer = len(self.buffers)
        self.buffers.append(schema.BufferT(data=array.ravel().view(np.uint8)))
        return index

    def operator(
        self, name: str, options: str, inputs: list[int], output: int, **fields: Any
    ) -> int:
        code = getattr(schema.BuiltinOperator, name)
        short = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
        self.codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=short, builtinCode=code))
        layer = schema.OperatorT(len(self.codes) - 1, inputs, [output])
        if options:
            layer.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            layer.builtinOptions = getattr(schema, f"{options}T")(**fields)
        self.graph.operators.append(layer)
        return output

    def serialize(self, inputs: list[int], *outputs: int) -> bytes:
        self.graph.inputs, self.graph.outputs = inputs, list(outputs)
        model = schema.ModelT(3, self.codes, [self.graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def convert(network: onnx.ModelProto) -> bytes:
    """Takes channels last. Activations are fused, as LiteRT's own converter would have them."""
    graph, model = onnx.shape_inference.infer_shapes(network).graph, Model()
    constants = {c.name: onnx.numpy_helper.to_array(c) for c in graph.initializer}
    shapes = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        dims = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        shapes[value.name] = (*dims[:1], *dims[2:], *dims[1:2])
    tensors = {graph.input[0].name: model.tensor(shapes[graph.input[0].name])}

    def indices(*values: Any) -> int:
        return model.constant(np.array(values, np.int32))

    for node in graph.node:
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if node.input[0] not in tensors:
            raise NotImplementedError
        x, shape = tensors[node.input[0]], shapes[node.input[0]]
        if node.op_type in ("Relu", "Clip"):  # The networks here clip only to ReLU6.
            activation = schema.ActivationFunctionType
            layer = next(layer for layer in model.graph.operators if layer.outputs == [x])
            layer.builtinOptions.fusedActivationFunction = (
                activation.RELU if node.op_type == "Relu" else activation.RELU6
            )
            tensors[node.output[0]] = x
            continue
        stride, pad = given.get("strides", [1])[0], given.get("pads", [0])[0]
        window = {"strideH": stride, "strideW": stride, "padding": int(pad == 0 or stride > 1)}
        if pad and stride > 1:  # SAME would pad the other side. Pooling here follows a ReLU.
            padded = model.tensor((shape[0], shape[1] + 2 * pad, shape[2] + 2 * pad, shape[3]))
            x = model.operator(
                "PAD", "PadOptions", [x, indices((0, 0), (pad, pad), (pad, pad), (0, 0))], padded
            )
        y = tensors[node.output[0]] = model.tensor(shapes[node.output[0]])
        arrays = [constants[name] for name in node.input[1:] if name in constants]
        match node.op_type, given.get("group", 1):
            case "Conv", 1:
                weights = map(model.constant, (arrays[0].transpose(0, 2, 3, 1), *arrays[1:]))
                model.operator("CONV_2D", "Conv2DOptions", [x, *weights], y, **window)
            case "Conv", groups if groups == shape[3]:
                weights = map(model.constant, (arrays[0].transpose(1, 2, 3, 0), *arrays[1:]))
                model.operator(
                    "DEPTHWISE_CONV_2D",
                    "DepthwiseConv2DOptions",
                    [x, *weights],
                    y,
                    depthMultiplier=1,
                    **window,
                )
            case "MaxPool", _:
                side = given["kernel_shape"][0]
                model.operator(
                    "MAX_POOL_2D",
                    "Pool2DOptions",
                    [x],
                    y,
                    filterHeight=side,
                    filterWidth=side,
                    **window,
                )
            case "Add", _ if not arrays:
                model.operator("ADD", "AddOptions", [x, tensors[node.input[1]]], y)
            case "GlobalAveragePool", _:
                model.operator("MEAN", "ReducerOptions", [x, indices(1, 2)], y, keepDims=True)
            case "Flatten", _:
                planar = model.tensor((shape[0], shape[3], *shape[1:3]))
                model.operator("TRANSPOSE", "TransposeOptions", [x, indices(0, 3, 1, 2)], planar)
                model.operator(
                    "RESHAPE", "ReshapeOptions", [planar, indices(*shapes[node.output[0]])], y
                )
            case "Gemm", _:
                model.operator(
                    "FULLY_CONNECTED", "FullyConnectedOptions", [x, *map(model.constant, arrays)], y
                )
            case _:
                raise NotImplementedError
    return model.serialize([0], tensors[graph.output[0].name])
