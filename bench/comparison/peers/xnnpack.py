"""XNNPACK, as LiteRT's delegate for a one-layer model. NHWC is its own layout."""

import importlib.metadata
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from ..operators import Conv, FullyConnected, MaxPool, Mean, Problem, Window
from . import Runner

VERSION = f"LiteRT {importlib.metadata.version('ai-edge-litert')}"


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
        case MaxPool():
            fields = {"filterHeight": op.kernel[0], "filterWidth": op.kernel[1]}
            return "MAX_POOL_2D", "Pool2DOptions", fields | window_options(op), []
        case Mean():
            return "MEAN", "ReducerOptions", {}, [np.array([1, 2], np.int32)]


def build_model(problem: Problem) -> bytes:
    name, options, fields, constants = describe(problem)
    code = getattr(schema.BuiltinOperator, name)
    tensors = [schema.TensorT(shape=s) for s in (problem.x.shape, problem.op.output_shape)]
    buffers = [schema.BufferT()]
    for constant in constants:
        element = getattr(schema.TensorType, constant.dtype.name.upper())
        tensors.append(schema.TensorT(shape=constant.shape, type=element, buffer=len(buffers)))
        buffers.append(schema.BufferT(data=constant.ravel().view(np.uint8)))
    layer = schema.OperatorT(
        inputs=[0, *range(2, len(tensors))],
        outputs=[1],
        builtinOptionsType=getattr(schema.BuiltinOptions, options),
        builtinOptions=getattr(schema, f"{options}T")(**fields),
    )
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[layer])],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def prepare(problem: Problem, threads: int) -> list[Runner]:
    interpreter = Interpreter(model_content=build_model(problem), num_threads=threads)
    interpreter.allocate_tensors()
    if interpreter._get_ops_details()[-1]["op_name"] != "DELEGATE":
        raise NotImplementedError("LiteRT did not hand the layer to XNNPACK")
    interpreter.set_tensor(0, problem.x)
    return [Runner("nhwc", interpreter.invoke, lambda: interpreter.get_tensor(1))]
