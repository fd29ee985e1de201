"""A one-layer ONNX model from `x` to `y` for the peers that read ONNX."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..operators import (
    Array,
    Conv,
    FullyConnected,
    Move,
    Pool,
    Problem,
    Reduce,
    Window,
    channels_first,
)


def window_attributes(op: Window) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": [op.stride] * 2, "pads": op.padding}


def tensor(name: str, like: Array, shaped: bool = True) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, element, like.shape if shaped else None)


def is_planar(problem: Problem) -> bool:
    """Whether the model takes its images channels first."""
    op = problem.op
    return isinstance(op, Window) or (
        isinstance(op, Reduce) and op.is_global_pool and op.dtype == "float32"
    )


def model_input(problem: Problem) -> Array:
    if isinstance(problem.op, Move):
        return problem.op.viewed(problem.x)
    return channels_first(problem.x) if is_planar(problem) else problem.x


def build_model(problem: Problem) -> bytes:
    match op := problem.op:
        case Conv():
            kind, attributes = "Conv", window_attributes(op)
            attributes |= {"dilations": [op.dilation] * 2, "group": op.groups}
        case FullyConnected():
            kind, attributes = "Gemm", {"transB": 1}
        case Pool():
            kind, attributes = "AveragePool" if op.average else "MaxPool", window_attributes(op)
        case Reduce() if is_planar(problem):
            kind, attributes = "GlobalAveragePool" if op.kind == "mean" else "GlobalMaxPool", {}
        case Reduce():
            kind, attributes = f"Reduce{op.kind.title()}", {"axes": op.axes}
        case Move():
            kind, attributes = "Transpose", {"perm": op.view()[1]}
    x = model_input(problem)
    constants = {"w": channels_first(problem.weights), "b": problem.bias}
    constants = {name: array for name, array in constants.items() if array.size}
    nodes = [helper.make_node(kind, ["x", *constants], ["y"], **attributes)]
    if x.dtype.kind != "f" and kind in ("AveragePool", "ReduceMean"):
        # ONNX has no averages of codes, but libraries fuse this pattern into their own.
        constants = {"scale": np.array(1, np.float32), "zero": np.array(0, x.dtype)}
        nodes = [
            helper.make_node("DequantizeLinear", ["x", *constants], ["real_x"]),
            helper.make_node(kind, ["real_x"], ["real_y"], **attributes),
            helper.make_node("QuantizeLinear", ["real_y", *constants], ["y"]),
        ]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    ends = [tensor("x", x)], [tensor("y", x, shaped=False)]
    graph = helper.make_graph(nodes, "layer", *ends, initializers)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
