"""XNNPACK, as LiteRT's delegate for a one-layer model. NHWC is its own layout."""

import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from .. import mediapipe
from ..operators import (
    Array,
    Conv,
    Delegated,
    Elementwise,
    FullyConnected,
    MatMul,
    Move,
    Pool,
    Problem,
    Reduce,
    Window,
)
from . import Runner
from .litert_model import Model, convert
from .onnx_model import right_input

VERSION = f"LiteRT {importlib.metadata.version('ai-edge-litert')}"
# The other functions have the same names as ours, in capitals. Our clamp is timed as ReLU6.
FUNCTION_NAMES = {
    "subtract": "SUB",
    "multiply": "MUL",
    "divide": "DIV",
    "min": "MINIMUM",
    "max": "MAXIMUM",
    "power": "POW",
    "clamp": "RELU6",
    "sigmoid": "LOGISTIC",
    "gelu_tanh": "GELU",
    "negate": "NEG",
}


def window_options(op: Window) -> dict[str, int]:
    padding = schema.Padding.SAME if op.same else schema.Padding.VALID
    return {"padding": padding, "strideH": op.stride, "strideW": op.stride}


def describe(problem: Problem) -> tuple[str, str, dict[str, int], list[NDArray[Any]]]:
    """Returns the operator's code, the type and fields of its options, and its constants."""
    match op := problem.op:
        case Conv():
            fields = window_options(op)
            fields |= {"dilationHFactor": op.dilation, "dilationWFactor": op.dilation}
            if op.groups != op.input_shape[3]:
                return "CONV_2D", "Conv2DOptions", fields, [problem.weights, problem.bias]
            fields["depthMultiplier"] = op.outputs // op.groups
            constants = [problem.weights.swapaxes(0, 3), problem.bias]
            return "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", fields, constants
        case FullyConnected():
            return "FULLY_CONNECTED", "FullyConnectedOptions", {}, [problem.weights, problem.bias]
        case MatMul():
            return "BATCH_MATMUL", "BatchMatMulOptions", {"adjY": op.transposed}, []
        case Pool():
            fields = {"filterHeight": op.kernel[0], "filterWidth": op.kernel[1]}
            name = "AVERAGE_POOL_2D" if op.average else "MAX_POOL_2D"
            return name, "Pool2DOptions", fields | window_options(op), []
        case Reduce():
            name = "MEAN" if op.kind == "mean" else f"REDUCE_{op.kind.upper()}"
            return name, "ReducerOptions", {"keepDims": True}, [np.array(op.axes, np.int32)]
        case Move():
            return "TRANSPOSE", "TransposeOptions", {}, [np.array(op.view()[1], np.int32)]
    raise NotImplementedError


def elementwise_model(problem: Problem, op: Elementwise) -> bytes:
    if op.function in ("erf", "hard_sigmoid") or (op.function, op.dtype) == ("power", "float16"):
        raise NotImplementedError
    model = Model()
    x, y = model.tensor(op.input_shape, op.dtype), model.tensor(op.input_shape, op.output_dtype)
    inputs, constants = [x], []
    if op.operand == "tensor":
        inputs.append(model.tensor(op.right_shape, op.dtype))
    elif op.operand:
        constants.append(model.constant(problem.right))
    name = FUNCTION_NAMES.get(op.function, op.function.upper())
    if op.function == "silu":
        gate = model.operator("LOGISTIC", "", [x], model.tensor(op.input_shape, op.dtype))
        model.operator("MUL", "MulOptions", [x, gate], y)
    else:
        options = f"{name.title().replace('_', '')}Options"
        fields: dict[str, dict[str, Any]] = {
            "leaky_relu": {"alpha": op.parameters[0]},
            "gelu_tanh": {"approximate": True},
        }
        options = options if hasattr(schema.BuiltinOptions, options) else ""
        model.operator(name, options, inputs + constants, y, **fields.get(op.function, {}))
    return model.serialize(inputs, y)


def build_model(problem: Problem, x: Array) -> bytes:
    if isinstance(problem.op, Elementwise):
        return elementwise_model(problem, problem.op)
    name, options, fields, constants = describe(problem)
    op, model = problem.op, Model()
    output_shape = x.transpose(op.view()[1]).shape if isinstance(op, Move) else op.output_shape
    inputs, output = [model.tensor(x.shape, x.dtype)], model.tensor(output_shape, x.dtype)
    if isinstance(op, MatMul):
        inputs.append(model.tensor(op.weight_shape))
    weights = [model.constant(array, problem.weight_scale) for array in constants]
    model.operator(name, options, inputs + weights, output, **fields)
    return model.serialize(inputs, output)


def prepare(problem: Problem, threads: int) -> list[Runner]:
    x = problem.op.viewed(problem.x) if isinstance(problem.op, Move) else problem.x
    interpreter = Interpreter(model_content=build_model(problem, x), num_threads=threads)
    interpreter.allocate_tensors()
    # LiteRT's own kernels may stand in, except where this peer counts as a direct convolution.
    if problem.weights.size and interpreter._get_ops_details()[-1]["op_name"] != "DELEGATE":
        raise NotImplementedError("LiteRT did not hand the layer to XNNPACK")
    interpreter.set_tensor(0, x)
    for right in right_input(problem).values():
        interpreter.set_tensor(2, right)
    return [Runner("nhwc", interpreter.invoke, lambda: interpreter.get_tensor(1))]


def prepare_network(path: Path, x: Array, threads: int) -> Runner:
    interpreter = Interpreter(model_content=convert(onnx.load(path)), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x.transpose(0, 2, 3, 1))
    output = interpreter.get_output_details()[0]["index"]
    return Runner("nhwc", interpreter.invoke, lambda: interpreter.get_tensor(output))


def prepare_delegated(op: Delegated, threads: int, delegates: Sequence[Any] = ()) -> Runner:
    content = mediapipe.read(op.name) if op.name in mediapipe.NAMES else convert(onnx.load(op.path))
    interpreter = Interpreter(
        model_content=content, num_threads=threads, experimental_delegates=list(delegates)
    )
    interpreter.allocate_tensors()
    for x in interpreter.get_input_details():
        interpreter.set_tensor(x["index"], np.random.default_rng(0).random(x["shape"], np.float32))
    outputs = [y["index"] for y in interpreter.get_output_details()]
    return Runner(
        "nhwc",
        interpreter.invoke,
        lambda: np.concatenate([interpreter.get_tensor(y).ravel() for y in outputs]),
    )
