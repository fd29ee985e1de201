import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tilewright.onnxruntime
from models import RNG, Model, normal
from onnx import helper

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16])
ANY_IMAGE = ["n", 8, "h", "w"]


def residual_network(dtype=np.float32, shape=(2, 8, 13, 11), opset=17):
    m = Model(dtype, opset, x=shape)
    x = m("MaxPool", m("Relu", m.conv("x", 8, 16)), kernel_shape=[3, 3], pads=[1] * 4)
    for _ in range(2):
        x = m("Relu", m("Add", m.conv(m("Relu", m.conv(x, 16, 16)), 16, 16), x))
    x = m("Add", m.conv(x, 16, 24, strides=[2, 2]), m.conv(x, 16, 24, 1, strides=[2, 2]))
    x = m("Flatten", m("GlobalAveragePool", x))
    m("Gemm", x, normal(5, 24, dtype=dtype), normal(5, dtype=dtype), transB=1)
    return m


@FLOATS
@pytest.mark.parametrize("opset", [9, 13, 22])
def test_a_residual_network(dtype, opset):
    residual_network(dtype, opset=opset).check(left=["Flatten"])


def test_two_added_lines_put_the_nodes_on_tilewright(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    tilewright.onnxruntime.add_provider(options)
    session = onnxruntime.InferenceSession(residual_network().serialize(), options)
    session.run(None, {"x": normal(2, 8, 13, 11)})
    events = json.loads(Path(session.end_profiling()).read_text())
    providers = [event["args"]["provider"] for event in events if event["cat"] == "Node"]
    ours = tilewright.onnxruntime.PROVIDER
    assert providers == [ours, "CPUExecutionProvider", ours]


def test_more_shapes_than_are_cached_from_many_threads():
    shapes = [{"x": (n % 3, 8, 5 + n, 30 - n)} for n in range(1, 13)]
    session = residual_network(shape=ANY_IMAGE).check(left=["Flatten"], shapes=shapes)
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


def test_an_image_too_small_is_an_error():
    m = Model(x=ANY_IMAGE)
    m.conv("x", 8, 8, 5, auto_pad="VALID")
    session = m.check(shapes=[{"x": (1, 8, 5, 7)}])
    with pytest.raises(Exception, match="output height"):
        session.run(None, {"x": normal(1, 8, 4, 7)})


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
    gate = m("Sigmoid", m.conv(m("GlobalAveragePool", a), 16, 16, 1))
    b = m("Add", m.conv(a, 16, 16), m("Mul", a, gate))
    m.check(m("Clip", m.conv(b, 16, 16, group=16), np.float32(-1)), a, left=["Sigmoid", "Mul"])


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    m = Model(x=(2, 8, 6, 7))
    values = [m.conv("x", 8, 8)]
    for _ in range(14):
        a, b = (values[-min(rng.geometric(0.5), len(values))] for _ in range(2))
        choices = [
            lambda a, b: m.conv(a, 8, 8, int(rng.choice([1, 3])), group=int(rng.choice([1, 8]))),
            lambda a, b: m("Add", m.conv(a, 8, 8), b),
            lambda a, b: m.conv(m("Concat", a, b, axis=1), 16, 8),
            lambda a, b: m(str(rng.choice(["Relu", "Tanh"])), a),
            lambda a, b: m("Add", a, b),
            lambda a, b: m("MaxPool", a, kernel_shape=[3, 3], pads=[1] * 4),
            lambda a, b: m("MatMul", a, normal(7, 7)),
        ]
        values.append(choices[rng.integers(len(choices))](a, b))
    model = m.serialize(*{values[-1], values[-2], str(rng.choice(values))})
    session, placements = tilewright.onnxruntime.explain(model)
    assert {p.reason for p in placements if p.operator == "Conv"} == {None}
    feeds = {"x": normal(2, 8, 6, 7)}
    stock = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for y, expected in zip(session.run(None, feeds), stock.run(None, feeds), strict=True):
        assert np.abs(y - expected).max() <= 1e-4 * np.abs(expected).max()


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


def test_attention_stays_with_the_host_that_fuses_it():
    m = Model(a=(2, 5, 16), b=(2, 16, 5))
    m("MatMul", m("Softmax", m("MatMul", "a", "b")), "a")
    m.check(left=["MatMul", "Softmax", "MatMul"])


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
    m.check(
        left=["Relu", "Add", "If", "Greater", "ReduceSum", "Transpose", "Transpose"],
        shapes=[None] * 6,
    )


@pytest.mark.parametrize("codes", [np.int8, np.uint8])
@pytest.mark.parametrize("group", [1, 16])
def test_a_quantized_network(codes, group):
    m, scale = Model(x=(1, 16, 12, 12)), np.float32(0.04)
    zero = codes(3 if codes == np.int8 else 120)

    def requantized(x):
        return m("DequantizeLinear", m("QuantizeLinear", x, scale, zero), scale, zero)

    scales = RNG.uniform(0.002, 0.003, 16).astype(np.float32)
    weights = RNG.integers(-127, 127, (16, 16 // group, 3, 3), np.int8)
    weights = m("DequantizeLinear", weights, scales, np.zeros(16, np.int8), axis=0)
    bias = m("DequantizeLinear", RNG.integers(-999, 999, 16, np.int32), scale * scales, axis=0)
    x = requantized(m("Conv", requantized("x"), weights, bias, pads=[1] * 4, group=group))
    requantized(m("MaxPool", x, kernel_shape=[2, 2]))
    # Only the conversions at the two ends, where the graph's floats meet the codes.
    m.check(left=["QuantizeLinear", "DequantizeLinear"], bound=0.04)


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
    m.check(y, left=["MaxPool"])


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
    m.check(left=["Transpose", "Reshape"] * 2, shapes=[{"x": (4, 6)}])


def run_as_written(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return tilewright.onnxruntime.explain(model.serialize(), options)[0].run(None, {"x": x})[0]


def test_a_bias_between_the_steps_of_a_sum():
    m, one, zero = Model(np.int8, x=(1, 2, 1, 1)), np.float32(1), np.int8(0)
    weights = m("DequantizeLinear", np.ones((2, 2, 1, 1), np.int8), one, zero)
    y = m("Conv", m("DequantizeLinear", "x", one, zero), weights, np.float32([0.4, -0.3]))
    m("QuantizeLinear", y, np.float32(0.01), zero)
    assert run_as_written(m, np.zeros((1, 2, 1, 1), np.int8)).ravel().tolist() == [40, -30]


def test_an_upper_bound_on_transposed_codes():
    m, one, zero = Model(np.int8, x=(2, 2)), np.float32(1), np.int8(0)
    y = m("Transpose", m("DequantizeLinear", "x", one, zero))
    m("QuantizeLinear", m("Clip", y, np.float32(-np.inf), np.float32(5)), one, zero)
    assert run_as_written(m, np.int8([[1, 9], [-7, 6]])).tolist() == [[1, -7], [5, 5]]


def command(*arguments):
    program = [sys.executable, "-m", "tilewright.onnxruntime", "--seconds", "0", *arguments]
    return subprocess.run(program, capture_output=True, text=True, check=False)


def test_the_command(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(residual_network(shape=ANY_IMAGE).serialize())
    report = command(path, "--shape", "x=1x8x20x20").stdout
    for line in "7 Conv", "1 Flatten: the library has", "x [1, 8, 20, 20]", "With Tilewright: ":
        assert line in report
    assert float(report.split("Largest difference: ")[1].split()[0]) < 1e-4
    assert "has no input 'y'" in command(path, "--shape", "y=1").stderr
    missing = command(tmp_path / "missing.onnx")
    assert missing.returncode == 1
    assert "missing.onnx" in missing.stderr
    assert "Traceback" not in missing.stderr
