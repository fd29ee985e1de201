"""A one-layer ONNX model from `x` to `y` for the peers that read ONNX."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..operators import (
    Array,
    Conv,
    Elementwise,
    FullyConnected,
    MatMul,
    Move,
    Pool,
    Problem,
    Reduce,
    Window,
    channels_first,
)

Parts = tuple[list[onnx.NodeProto], dict[str, Array]]  # Nodes, and their constants.
# The other functions have the same names as ours, in camel case.
FUNCTION_NAMES = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "prelu": "PRelu",
    "gelu_tanh": "Gelu",
    "negate": "Neg",
}


def window_attributes(op: Window) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": [op.stride] * 2, "pads": op.padding}


def tensor(name: str, like: Array, shaped: bool = True) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, element, like.shape if shaped else None)


def is_planar(problem: Problem) -> bool:
    """Whether the model takes its images channels first."""
    op = problem.op
    if isinstance(op, Elementwise):
        return op.planar
    return (isinstance(op, Window) and not problem.quantized_filter) or (
        isinstance(op, Reduce) and op.is_global_pool and op.dtype == "float32"
    )


def model_input(problem: Problem) -> Array:
    if isinstance(problem.op, Move):
        return problem.op.viewed(problem.x)
    return channels_first(problem.x) if is_planar(problem) else problem.x


def right_input(problem: Problem) -> dict[str, Array]:
    """The model's second input, if it has one. Smaller operands are constants, as in networks."""
    match problem.op:
        case MatMul():
            return {"right": problem.weights}
        case Elementwise(operand="tensor"):
            return {"right": problem.right}
    return {}


def quantized_filter(problem: Problem, attributes: dict[str, Any]) -> Parts:
    """ONNX Runtime's own operators, which take channels last."""
    constants: dict[str, Any] = {
        "one": np.array(1, np.float32),
        "zero": np.array(0, np.int8),
        "w": channels_first(problem.weights),
    }
    constants |= {"scale": np.array(problem.weight_scale, np.float32), "b": problem.bias}
    factors = ["x", "one", "zero", "w", "scale", "zero"]
    if isinstance(problem.op, Conv):
        kind, inputs, attributes = (
            "QLinearConv",
            [*factors, "one", "zero", "b"],
            attributes | {"channels_last": 1},
        )
    else:
        kind, inputs = "QGemm", [*factors, "b", "one", "zero"]
    return [helper.make_node(kind, inputs, ["y"], domain="com.microsoft", **attributes)], constants


def matmul(op: MatMul) -> Parts:
    rank = len(op.input_shape)
    swap = helper.make_node(
        "Transpose", ["right"], ["b"], perm=[*range(rank - 2), rank - 1, rank - 2]
    )
    product = helper.make_node("MatMul", ["x", "b" if op.transposed else "right"], ["y"])
    return [swap, product] if op.transposed else [product], {}


def elementwise(problem: Problem, op: Elementwise) -> Parts:
    alpha, beta = op.parameters
    if op.function == "silu":  # Libraries fuse this pattern.
        gate = helper.make_node("Sigmoid", ["x"], ["gate"])
        return [gate, helper.make_node("Mul", ["x", "gate"], ["y"])], {}
    if op.function == "clamp":
        bounds = {"low": np.array(alpha, op.dtype), "high": np.array(beta, op.dtype)}
        return [helper.make_node("Clip", ["x", *bounds], ["y"])], bounds
    attributes: dict[str, dict[str, Any]] = {
        "leaky_relu": {"alpha": alpha},
        "hard_sigmoid": {"alpha": alpha, "beta": beta},
        "gelu_tanh": {"approximate": "tanh"},
        "cast": {"to": helper.np_dtype_to_tensor_dtype(np.dtype(op.output_dtype))},
    }
    kind = FUNCTION_NAMES.get(op.function, op.function.title().replace("_", ""))
    inputs = ["x", "right"] if op.operand else ["x"]
    node = helper.make_node(kind, inputs, ["y"], **attributes.get(op.function, {}))
    return [node], {"right": problem.right} if op.operand in ("channel", "scalar") else {}


def parts(problem: Problem) -> Parts:
    match op := problem.op:
        case MatMul():
            return matmul(op)
        case Elementwise():
            return elementwise(problem, op)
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
    if problem.quantized_filter:
        return quantized_filter(problem, attributes)
    x = problem.x
    constants = {"w": channels_first(problem.weights), "b": problem.bias}
    constants = {name: array for name, array in constants.items() if array.size}
    nodes = [helper.make_node(kind, ["x", *constants], ["y"], **attributes)]
    if x.dtype.kind != "f" and kind in ("AveragePool", "ReduceMean"):
        # ONNX has no quantized averages, but libraries fuse this pattern into their own.
        constants = {"scale": np.array(1, np.float32), "zero": np.array(0, x.dtype)}
        nodes = [
            helper.make_node("DequantizeLinear", ["x", *constants], ["real_x"]),
            helper.make_node(kind, ["real_x"], ["real_y"], **attributes),
            helper.make_node("QuantizeLinear", ["real_y", *constants], ["y"]),
        ]
    return nodes, constants


def build_model(problem: Problem) -> bytes:
    nodes, constants = parts(problem)
    x = model_input(problem)
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    right = [tensor(name, array) for name, array in right_input(problem).items()]
    ends = (
        [tensor("x", x), *right],
        [tensor("y", np.empty(0, problem.op.output_dtype), shaped=False)],
    )
    graph = helper.make_graph(nodes, "layer", *ends, initializers)
    # Gelu came in version 20, by which the axes of a reduction were no longer an attribute.
    opset = helper.make_opsetid("", 20 if isinstance(problem.op, Elementwise) else 17)
    model = helper.make_model_gen_version(graph, opset_imports=[opset])
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return bytes(model.SerializeToString())
