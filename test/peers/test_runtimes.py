import itertools

import numpy as np
import onnxruntime
import pytest
import tilewright as tw
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from comparison.peers.litert_model import Model
from onnx import TensorProto, helper

RNG = np.random.default_rng(0)
QUANTIZATION = {"input_quant": (1.25, 1), "output_quant": (0.75, 2)}


def litert_reference(name, options, x, constants, **fields):
    """Each constant is the arguments of Model.constant."""
    model = Model()
    ends = [model.tensor(x.shape, x.dtype, *pair) for pair in QUANTIZATION.values()]
    model.operator(name, options, [0, *(model.constant(*c) for c in constants)], 1, **fields)
    interpreter = Interpreter(
        model_content=model.serialize(ends[:1], ends[1]),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(1)


@pytest.mark.parametrize("kind", ["conv", "depthwise", "fully connected"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("stride", [1, 2])
def test_quantized_filters_are_within_one_code_of_litert(kind, dtype, stride):
    x = RNG.integers(0, 256, (2, 13, 14, 40)).astype(dtype)
    shape = {"conv": (24, 3, 3, 40), "depthwise": (40, 3, 3, 1), "fully connected": (24, 40)}[kind]
    weights, bias = (
        RNG.integers(-127, 128, shape).astype(dtype),
        RNG.integers(-999, 999, shape[0], np.int32),
    )
    per_channel, zero_point = (True, 0) if dtype == np.int8 else (False, 121)
    scales = (
        RNG.uniform(1, 3, shape[0] if per_channel and kind != "depthwise" else 1).astype("f4")
        / 500
        / weights[0].size ** 0.5
    )
    scaling = QUANTIZATION | {"weight_scales": scales, "weight_zero_point": zero_point}
    window = {"strideH": stride, "strideW": stride}
    if kind == "fully connected":
        x = x.reshape(-1, 40)
        y, layer = (
            tw.FullyConnected(weights, bias, **scaling)(x),
            ("FULLY_CONNECTED", "FullyConnectedOptions"),
        )
        window = {}
    else:
        y = tw.Conv2d(
            weights, bias, stride=stride, padding="same", groups=40 // shape[3], **scaling
        )(x)
        layer = "CONV_2D", "Conv2DOptions"
    if kind == "depthwise":
        weights, layer = weights.swapaxes(0, 3), ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions")
    expected = litert_reference(
        *layer, x, [(weights, scales, zero_point), (bias, 1.25 * scales)], **window
    )
    assert len(np.unique(expected)) > 20
    assert np.abs(y.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("kind", ["mean", "sum"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_quantized_reduce_is_within_one_code_of_litert(kind, dtype, rank):
    for count, keep_dims in itertools.product(range(1, rank + 1), (False, True)):
        for axes in itertools.combinations(range(rank), count):
            most = 127 if kind == "mean" else 9
            x = RNG.integers(-most * (dtype == np.int8), most, RNG.integers(2, 6, rank), dtype)
            y = tw.Reduce(kind, axes, keep_dims=keep_dims, **QUANTIZATION)(x)
            expected = litert_reference(
                kind.upper(), "ReducerOptions", x, [(np.int32(axes),)], keepDims=keep_dims
            )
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
