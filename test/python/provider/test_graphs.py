import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import ANY_IMAGE, Model, normal, residual_network
from onnx import TensorProto, helper

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16])


@FLOATS
@pytest.mark.parametrize("opset", [9, 13, 22])
def test_a_residual_network(dtype, opset):
    residual_network(dtype, opset=opset).check(partitions=1)


def test_more_shapes_than_are_cached_from_many_threads():
    shapes = [{"x": (n % 3, 8, 5 + n, 30 - n)} for n in range(1, 13)]
    session = residual_network(shape=ANY_IMAGE).check(partitions=1, shapes=shapes)
    feeds = [{"x": normal(*shape["x"])} for shape in shapes]
    expected = [session.run(None, feed)[0] for feed in feeds]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed)[0], feeds * 8))
    assert all(map(np.array_equal, results, expected * 8))


def test_a_fused_addition_that_turns_out_to_broadcast():
    m = Model(x=ANY_IMAGE, other=["m", 4, "a", "b"])
    m("Relu", m("Add", m.conv("x", 8, 16), m.conv("other", 4, 16)))
    sides = [(2, 5, 6), (1, 1, 1), (1, 5, 1), (2, 1, 6)]
    shapes = [{"x": (n, 8, h, w), "other": (k, 4, a, b)} for n, h, w in sides for k, a, b in sides]
    session = m.check(shapes=shapes)
    with pytest.raises(Exception, match="do not broadcast"):
        session.run(None, {"x": normal(1, 8, 4, 4), "other": normal(1, 4, 3, 4)})


@FLOATS
def test_concatenations_that_share_their_parts(dtype):
    m = Model(dtype, x=(2, 8, 10, 12))
    a = m("Relu", m.conv("x", 8, 5))
    first = m("Concat", a, m.conv(a, 5, 12), a, axis=1)
    moments = [np.abs(normal(22, dtype=dtype)) + dtype(0.5) for _ in range(4)]
    b = m.conv(m("Relu", m("BatchNormalization", first, *moments)), 22, 7)
    pooled = m("AveragePool", m("Concat", b, first, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    up = m("ConvTranspose", pooled, normal(29, 6, 2, 2, dtype=dtype), strides=[2, 2])
    resized = m("Resize", pooled, "", np.float32([1, 1, 2, 2]))
    m.check(m.conv(m("Concat", up, resized, b, axis=1), 42, 3), b)


def test_the_host_between_layers():
    m = Model(x=(1, 8, 9, 9))
    a = m.conv("x", 8, 16)
    gate = m("Atan", m.conv(m("GlobalAveragePool", a), 16, 16, 1))
    b = m("Add", m.conv(a, 16, 16), m("Mul", a, gate))
    m.check(m("Clip", m.conv(b, 16, 16, group=16), np.float32(-1)), a, left=["Atan"], partitions=2)


@pytest.mark.parametrize("batch", [2, "n"])
def test_a_channel_shuffle(batch):
    m = Model(x=(batch, 8, 5, 6))
    split = m("Reshape", m.conv("x", 8, 12), np.int64([0, 3, 4, 5, 6]))
    x = m("Reshape", m("Transpose", split, perm=[0, 2, 1, 3, 4]), np.int64([0, 12, 5, 6]))
    m.conv(x, 12, 6, 1, group=3)
    m.check(shapes=[{"x": (2 if batch == 2 else 3, 8, 5, 6)}])


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_one_spatial_axis(mode):
    m = Model(x=(2, 6, 41))
    x = m("Relu", m("Conv", "x", normal(9, 6, 4), strides=[2], auto_pad=mode))
    m("GlobalMaxPool", m("AveragePool", x, kernel_shape=[3], pads=[1, 1]))
    m.check()


def test_an_input_of_unknown_rank():
    m = Model(x=None)
    m("MaxPool", m("Relu", m.conv("x", 8, 16)), kernel_shape=[2, 2])
    m.check(shapes=[{"x": (1, 8, 6, 6)}])


@FLOATS
def test_products_of_two_inputs(dtype):
    m = Model(dtype, a=(2, 1, 5, 16), b=(3, 16, 7))
    y = m("Add", m("MatMul", "a", "b"), normal(7, dtype=dtype))
    m("ReduceMax", m("MatMul", normal(4, 5, dtype=dtype), y), axes=[1, -1], keepdims=0)
    m.check()


def test_branches_that_read_the_outer_graph():
    m = Model(x=(1, 8, 6, 6))
    a = m.conv("x", 8, 8)
    branches = {}
    for name in "then_branch", "else_branch":
        m.conv(a, 8, 8)
        node = m.nodes.pop()
        node.output[0] = name
        result = helper.make_tensor_value_info(name, 1, (1, 8, 6, 6))
        branches[name] = helper.make_graph([node], name, [], [result])
    positive = m("Greater", m("ReduceSum", "x", keepdims=0), np.float32(0))
    m("Add", m("Relu", a), m("If", positive, **branches))
    m.check(left=["If", "Greater", "ReduceSum"], shapes=[None] * 6)


@pytest.mark.parametrize("scales", [[1, 2, 3, 1], [1, 2, 1, 1]])
def test_resizing_an_image_whose_channels_are_last(scales):
    m = Model(x=(2, 5, 6, 3))
    m("Resize", "x", "", np.float32(scales))
    m.check()


def test_an_empty_auto_pad_is_the_default():
    m = Model(x=(1, 4, 6, 6))
    x = m("Conv", "x", normal(4, 4, 3, 3), auto_pad="", pads=[1] * 4)
    m("MaxPool", x, kernel_shape=[3, 3], auto_pad="", pads=[1] * 4)
    m.check()


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_that_would_be_negative(mode):
    m = Model(x=(1, 4, 10, 10))
    m.conv("x", 4, 4, 1, strides=[5, 5], auto_pad=mode)
    m.check(left=["Conv"])


def test_indices_that_are_left_out():
    m = Model(x=(1, 4, 6, 6))
    y = m("MaxPool", "x", kernel_shape=[2, 2])
    m.nodes[-1].output.append("")
    m.check(y)


@pytest.mark.parametrize("opset", [17, 19])
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("counts", [None, 0, 1])
def test_an_image_smaller_than_a_pool(opset, ceil_mode, counts):
    m = Model(opset=opset, x=ANY_IMAGE)
    window = {"kernel_shape": [4, 4], "strides": [2, 2], "pads": [1, 0, 0, 0]}
    kind = "MaxPool" if counts is None else "AveragePool"
    m(kind, "x", ceil_mode=ceil_mode, count_include_pad=counts, **window)
    m.check(shapes=[{"x": (2, 8, h, w)} for h in (1, 2, 6) for w in (1, 2, 3, 7)])


def test_normalizing_an_empty_sequence():
    m = Model(x=(2, 4, "length"))
    m("BatchNormalization", "x", *[np.abs(normal(4)) for _ in range(4)])
    m.check(shapes=[{"x": (2, 4, 0)}, {"x": (2, 4, 3)}])


def test_the_mean_of_nothing_is_the_hosts():
    m = Model(x=(2, "length", 3))
    m("ReduceMean", "x", axes=[1])
    m.check(shapes=[{"x": (2, 0, 3)}, {"x": (2, 4, 3)}])


def test_only_an_empty_part_of_a_concatenation_may_differ():
    m = Model(a=["m", "k"], b=["n", 4])
    m("Concat", "a", m("Gemm", "b", normal(4, 5)), axis=1)
    session = m.check(shapes=[{"a": (0, 0), "b": (3, 4)}])
    with pytest.raises(Exception, match="differ along another axis"):
        session.run(None, {"a": normal(2, 1), "b": normal(3, 4)})


def test_a_shuffle_only_for_a_batch_of_two():
    m = Model(x=["n", 6])
    x = m("Reshape", m("Transpose", "x", perm=[1, 0]), np.int64([-1, 3, 2]))
    m("Reshape", m("Transpose", x, perm=[2, 1, 0]), np.int64([-1, 6]))
    m.check(shapes=[{"x": (4, 6)}])


def test_f16_is_no_limit_between_nodes():
    m = Model(np.float16, x=(1, 1, 2, 2))
    large = m("Conv", "x", np.full((1, 1, 1, 1), 1000, np.float16))
    m("Conv", m("Clip", large, np.float16(0)), np.full((1, 1, 1, 1), 2**-10, np.float16))
    assert m.run(x=np.full((1, 1, 2, 2), 1024, np.float16)).ravel().tolist() == [1000] * 4


def test_a_cast_to_f16_rounds():
    m = Model(x=(1, 1, 1, 2))
    narrow = m("Cast", m("Conv", "x", np.ones((1, 1, 1, 1), np.float32)), to=TensorProto.FLOAT16)
    m("Cast", m("Neg", narrow), to=TensorProto.FLOAT)
    assert m.run(x=np.float32([[[[2049, 1e6]]]])).ravel().tolist() == [-2048, -np.inf]


def test_a_clip_without_a_bound_gives_the_largest_f16():
    m = Model(np.float16, x=(2,))
    m("Clip", "x", np.float16(0))
    assert m.run(x=np.float16([np.inf, -1])).tolist() == [65504, 0]


@pytest.mark.parametrize("kind", ["Gelu", "BiasGelu", "FastGelu", "QuickGelu"])
def test_the_hosts_own_activations(kind):
    m = Model(x=(2, 8, 5, 6))
    bias = [normal(6)] if kind in ("BiasGelu", "FastGelu") else []
    m(kind, m.conv("x", 8, 8), *bias, domain="com.microsoft")
    m.check(partitions=1)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0), (2, 3, 4)])
def test_views_of_tensors_that_may_be_empty(shape):
    m = Model(x=["a", "b", "c"])
    views = [m("Flatten", "x", axis=axis) for axis in range(-3, 4)]
    views.append(m("Squeeze", m("Unsqueeze", "x", np.int64([-1, 1])), np.int64([1])))
    m.check(*views, shapes=[{"x": shape}])


def test_a_dilated_pool_that_might_miss_a_small_image():
    for shape, left in ((1, 8, 9, 9), []), (ANY_IMAGE, ["MaxPool"]):
        m = Model(x=shape)
        m("MaxPool", "x", kernel_shape=[2, 2], dilations=[3, 3], pads=[1] * 4)
        m.check(left=left, shapes=[{"x": (1, 8, 9, 9)}])


def test_a_fused_convolution_with_a_residual():
    m = Model(x=(1, 8, 5, 6))
    constants = normal(8, 8, 1, 1), normal(8)
    m("FusedConv", "x", *constants, "x", activation="Relu", domain="com.microsoft")
    m.check()


@pytest.mark.parametrize("indices", [-1, 0, [-2, -1, 0, 1], [[3, 1], [2, 3]]])
def test_gathering_constant_indices(indices):
    m = Model(x=(2, "length", 3))
    m("Gather", "x", np.int64(indices), axis=1)
    session = m.check(shapes=[{"x": (2, 4, 3)}, {"x": (2, 7, 3)}])
    with pytest.raises(Exception, match="Gather"):
        session.run(None, {"x": normal(2, int(np.ndim(indices) > 0), 3)})


def test_a_product_of_no_terms():
    m = Model(x=(3, 0))
    m("Gemm", "x", normal(0, 4), normal(4))
    m.check()


def command(*arguments):
    program = [sys.executable, "-m", "tilewright.onnxruntime", "--seconds", "0", *arguments]
    return subprocess.run(program, capture_output=True, text=True, check=False)


def test_the_command(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(residual_network(shape=ANY_IMAGE).serialize())
    report = command(path, "--shape", "x=1x8x20x20", "--exclude", "Flatten", "--force").stdout
    for line in "7 Conv", "1 Flatten: its type is", "x [1, 8, 20, 20]", "With Tilewright: ":
        assert line in report
    assert float(report.split("Largest difference: ")[1].split()[0]) < 1e-4
    assert "has no input 'y'" in command(path, "--shape", "y=1").stderr
    missing = command(tmp_path / "missing.onnx")
    assert missing.returncode == 1
    assert "missing.onnx" in missing.stderr
    assert "Traceback" not in missing.stderr
