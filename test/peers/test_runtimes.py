import itertools

import flatbuffers
import numpy as np
import onnxruntime
import pytest
import tilewright as tw
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import TensorProto, helper

RNG = np.random.default_rng(0)
QUANTIZATION = {"input_quant": (1.25, 1), "output_quant": (0.75, 2)}


def litert_reduce(kind, x, axes, keep_dims):
    element = getattr(schema.TensorType, x.dtype.name.upper())
    tensors = [
        schema.TensorT(
            x.shape, element, quantization=schema.QuantizationParametersT(scale=[s], zeroPoint=[z])
        )
        for s, z in QUANTIZATION.values()
    ]
    tensors.append(schema.TensorT([len(axes)], schema.TensorType.INT32, buffer=1))
    layer = schema.OperatorT(
        inputs=[0, 2],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.ReducerOptions,
        builtinOptions=schema.ReducerOptionsT(keep_dims),
    )
    code = getattr(schema.BuiltinOperator, kind.upper())
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[layer])],
        buffers=[schema.BufferT(), schema.BufferT(data=np.int32(axes).view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(1)


@pytest.mark.parametrize("kind", ["mean", "sum"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_quantized_reduce_is_within_one_code_of_litert(kind, dtype, rank):
    for count, keep_dims in itertools.product(range(1, rank + 1), (False, True)):
        for axes in itertools.combinations(range(rank), count):
            most = 127 if kind == "mean" else 9
            x = RNG.integers(-most * (dtype == np.int8), most, RNG.integers(2, 6, rank), dtype)
            y = tw.Reduce(kind, axes, keep_dims=keep_dims, **QUANTIZATION)(x)
            expected = litert_reduce(kind, x, axes, keep_dims)
            assert y.shape == expected.shape
            assert np.abs(y.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("order", ["dcr", "crd"])
@pytest.mark.parametrize("block", [2, 3, 4])
def test_depth_to_space_agrees_with_onnx_runtime(order, block):
    x = RNG.standard_normal((2, 3 * block**2, 5, 37), np.float32)
    node = helper.make_node("DepthToSpace", ["x"], ["y"], blocksize=block, mode=order.upper())
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    graph = helper.make_graph([node], "layer", *ends)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    y = tw.DepthToSpace(block, order=order, input_layout="nchw")(x)
    assert np.array_equal(y, expected.transpose(0, 2, 3, 1))
