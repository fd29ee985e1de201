"""A one-layer ONNX model from `x` to `y`, channels first, for the peers that read ONNX."""

from typing import Any

import onnx
from onnx import helper, numpy_helper

from ..operators import Conv, FullyConnected, MaxPool, Mean, Problem, Window, channels_first


def window_attributes(op: Window) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": [op.stride] * 2, "pads": op.padding}


def tensor(name: str, shape: tuple[int, ...] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def build_model(problem: Problem) -> bytes:
    match op := problem.op:
        case Conv():
            kind, attributes = "Conv", window_attributes(op)
            attributes |= {"dilations": [op.dilation] * 2, "group": op.groups}
        case FullyConnected():
            kind, attributes = "Gemm", {"transB": 1}
        case MaxPool():
            kind, attributes = "MaxPool", window_attributes(op)
        case Mean():
            kind, attributes = "GlobalAveragePool", {}
    constants = {"w": channels_first(problem.weights), "b": problem.bias}
    initializers = [numpy_helper.from_array(a, name) for name, a in constants.items() if a.size]
    node = helper.make_node(kind, ["x", *(i.name for i in initializers)], ["y"], **attributes)
    x = tensor("x", channels_first(problem.x).shape)
    graph = helper.make_graph([node], "layer", [x], [tensor("y")], initializers)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
