"""Each operator and its options, against the host's reference kernels."""

from itertools import combinations

import numpy as np
import pytest
from litert_models import Model, random

TYPES = pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
SIGNED = pytest.mark.parametrize("dtype", [np.float32, np.int8])
WINDOWS = pytest.mark.parametrize(
    "window",
    [
        {"padding": 0, "strideH": 1, "strideW": 1, "fusedActivationFunction": 1},
        {"padding": 0, "strideH": 2, "strideW": 3, "fusedActivationFunction": 2},
        {"padding": 1, "strideH": 2, "strideW": 1, "fusedActivationFunction": 3},
        {"padding": 1, "strideH": 1, "strideW": 2},
    ],
)


@TYPES
@pytest.mark.parametrize("name", ["MEAN", "SUM"])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@pytest.mark.parametrize("threads", [1, 2])
def test_sums_over_every_set_of_axes(dtype, name, rank, threads):
    for axes in (c for count in range(1, rank + 1) for c in combinations(range(rank), count)):
        for keep in (False, True):
            m = Model(dtype)
            x, y = m.input(*(3, 4, 5, 17)[-rank:]), m.value(scale=0.7 if name == "SUM" else 0.03)
            m(name, x, m.integers(*axes), options="Reducer", output=y, keepDims=keep)
            m.check(threads=threads)


@TYPES
@pytest.mark.parametrize("name", ["REDUCE_MAX", "REDUCE_MIN"])
def test_extremes(dtype, name):
    m = Model(dtype)
    m(name, m.input(3, 4, 5), m.integers(-1, 0, 2), options="Reducer")
    m.check()


@TYPES
@WINDOWS
@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pools(dtype, window, name):
    m = Model(dtype)
    m(name, m.input(2, 9, 10, 5), options="Pool2D", filterHeight=3, filterWidth=2, **window)
    m.check()


@TYPES
@WINDOWS
@pytest.mark.parametrize("dilation", [1, 2])
def test_convolution(dtype, window, dilation):
    m = Model(dtype)
    operands = m.input(2, 9, 10, 6), *m.weights_and_bias(20, 3, 2, 6)
    m("CONV_2D", *operands, options="Conv2D", dilationHFactor=dilation, **window)
    m.check()


@TYPES
@WINDOWS
@pytest.mark.parametrize("channels", [0, 2])
def test_convolution_after_padding(dtype, window, channels):
    m = Model(dtype)
    amounts = m.integers((0, 0), (1, 4), (2, 0), (0, channels))
    x = m("PAD", m.input(2, 9, 10, 6 - channels), amounts, output=m.value((2, 14, 12, 6)))
    y = m("CONV_2D", x, *m.weights_and_bias(20, 3, 2, 6), options="Conv2D", **window)
    m.check(y, x)


def test_groups():
    m = Model()
    operands = m.input(1, 5, 5, 6), *m.weights_and_bias(8, 3, 3, 3)
    m("CONV_2D", *operands, options="Conv2D", strideH=1, strideW=1)
    m.check()


@TYPES
@WINDOWS
@pytest.mark.parametrize("multiplier", [1, 2])
def test_depthwise(dtype, window, multiplier):
    m = Model(dtype)
    operands = m.input(2, 9, 10, 6), *m.weights_and_bias(1, 3, 2, 6 * multiplier, axis=3)
    fields = {"depthMultiplier": multiplier, "dilationWFactor": multiplier, **window}
    m("DEPTHWISE_CONV_2D", *operands, options="DepthwiseConv2D", **fields)
    m.check()


@TYPES
@pytest.mark.parametrize(("padding", "size"), [(0, (8, 15)), (0, (7, 13)), (1, (10, 14))])
def test_transposed_convolution(dtype, padding, size):
    m = Model(dtype)
    weights, bias = m.weights_and_bias(7, 3, 2, 6)
    fields = {"padding": padding, "strideH": 2, "strideW": 3, "fusedActivationFunction": 1}
    operands = m.integers(2, *size, 7), weights, m.input(2, 4, 5, 6), bias
    m("TRANSPOSE_CONV", *operands, options="TransposeConv", **fields)
    m.check()


@TYPES
@pytest.mark.parametrize("keep", [False, True])
def test_fully_connected(dtype, keep):
    m = Model(dtype)
    operands = m.input(2, 3, 24), *m.weights_and_bias(9, 24, by_channel=False)
    fields = {"keepNumDims": keep, "fusedActivationFunction": 1}
    m("FULLY_CONNECTED", *operands, options="FullyConnected", **fields)
    m.check()


@pytest.mark.parametrize(("left", "right"), [(False, True), (True, False)])
@pytest.mark.parametrize("constant", [False, True])
def test_matmul(left, right, constant):
    m = Model()
    x, y = m.input(2, 1, 5, 5), m.constant(random((3, 5, 5))) if constant else m.input(3, 5, 5)
    m("BATCH_MATMUL", x, y, options="BatchMatMul", adjX=left, adjY=right)
    m.check()


@pytest.mark.parametrize(
    "name",
    [
        "ABS",
        "COS",
        "EXP",
        "HARD_SWISH",
        "LOG",
        "LOG_SOFTMAX",
        "LOGISTIC",
        "NEG",
        "RELU",
        "RELU_0_TO_1",
        "RELU6",
        "RELU_N1_TO_1",
        "RSQRT",
        "SIN",
        "SQRT",
        "SQUARE",
        "TANH",
    ],
)
def test_functions(name):
    m = Model()
    x = m.input(3, 40)
    m(name, m("ABS", x) if name in ("LOG", "RSQRT", "SQRT") else x)
    m.check()


@pytest.mark.parametrize(
    ("name", "options", "fields"),
    [
        ("GELU", "Gelu", {"approximate": False}),
        ("GELU", "Gelu", {"approximate": True}),
        ("LEAKY_RELU", "LeakyRelu", {"alpha": 0.3}),
        ("SOFTMAX", "Softmax", {"beta": 0.7}),
    ],
)
def test_functions_with_options(name, options, fields):
    m = Model()
    m(name, m.input(3, 40), options=options, **fields)
    m.check()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", ["HARD_SWISH", "LOGISTIC", "QUANTIZE", "RELU6", "SOFTMAX"])
def test_quantized_functions(dtype, name):
    m = Model(dtype)
    y = m.value(scale=1 / 256, zero_point=np.iinfo(dtype).min)
    fields = {"options": "Softmax", "beta": 1} if name == "SOFTMAX" else {}
    m(
        name,
        m.input(3, 40),
        output=y if name in ("LOGISTIC", "SOFTMAX") else m.value(scale=0.03),
        **fields,
    )
    m.check()


@TYPES
@pytest.mark.parametrize("name", ["ADD", "MUL", "SUB"])
@pytest.mark.parametrize("shape", [(2, 3, 40), (3, 1)])
def test_arithmetic(dtype, name, shape):
    m = Model(dtype)
    operands = m.input(2, 3, 40), m.input(*shape, scale=0.02)
    m(name, *operands, options=name.title(), fusedActivationFunction=1)
    m.check()


@pytest.mark.parametrize(
    "name", ["DIV", "MAXIMUM", "MINIMUM", "POW", "PRELU", "SQUARED_DIFFERENCE"]
)
def test_other_functions_of_two(name):
    m = Model()
    x = m.input(2, 3, 40)
    x = m("ABS", x) if name == "POW" else x
    m(name, x, m.constant(random(40)), options="Div" if name == "DIV" else "")
    m.check()


@TYPES
@pytest.mark.parametrize(
    ("name", "parameters", "fields"),
    [
        ("DEPTH_TO_SPACE", [], {"options": "DepthToSpace", "blockSize": 2}),
        ("SPACE_TO_DEPTH", [], {"options": "SpaceToDepth", "blockSize": 2}),
        ("MIRROR_PAD", [[(0, 0), (1, 2), (2, 0), (0, 0)]], {"options": "MirrorPad", "mode": 0}),
        ("PAD", [[(0, 0), (1, 2), (2, 0), (0, 3)]], {}),
        ("RESHAPE", [[4, -1]], {}),
        ("RESHAPE", [], {"options": "Reshape", "newShape": [-1, 6]}),
        ("RESIZE_NEAREST_NEIGHBOR", [[8, 24]], {"options": "ResizeNearestNeighbor"}),
        (
            "RESIZE_NEAREST_NEIGHBOR",
            [[8, 24]],
            {"options": "ResizeNearestNeighbor", "halfPixelCenters": True},
        ),
        ("SLICE", [[0, 1, 2, 3], [-1, 2, -1, 4]], {}),
        (
            "STRIDED_SLICE",
            [[1, 1, -5, 3], [0, 3, 9, -1], [1, 1, 2, 3]],
            {"options": "StridedSlice", "beginMask": 8, "endMask": 1},
        ),
        ("TRANSPOSE", [[3, 0, 2, 1]], {}),
    ],
)
def test_movement(dtype, name, parameters, fields):
    m = Model(dtype)
    m(name, m.input(2, 4, 6, 8), *(m.integers(*values) for values in parameters), **fields)
    m.check()


def test_padding_with_a_value():
    m = Model()
    m("PADV2", m.input(2, 3), m.integers((1, 0), (0, 2)), m.constant(np.float32([2.5])))
    m.check()


@SIGNED
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_bilinear_resizing(dtype, mode):
    m = Model(dtype)
    m("RESIZE_BILINEAR", m.input(2, 5, 5, 8), m.integers(9, 3), options="ResizeBilinear", **mode)
    m.check()


@TYPES
@pytest.mark.parametrize("even", [False, True])
def test_splitting_and_joining(dtype, even):
    m = Model(dtype)
    x, axis = m.input(2, 6, 5), m.constant(np.array(1, np.int32))
    if even:
        first = m("SPLIT", axis, x, options="Split", numSplits=2)
    else:
        first = m("SPLIT_V", x, m.integers(1, 5), axis, options="SplitV", numSplits=2)
    second = m.value()
    m.graph.operators[-1].outputs.append(second)
    m("CONCATENATION", second, x, first, options="Concatenation", axis=-2)
    m.check()
