"""Attention in each of its forms, lengths that a model computes, and dynamic quantization."""

import numpy as np
import onnx
import pytest
from models import RNG, Model, as_written, kernels, normal, stock
from onnxruntime.quantization import QuantType, quantize_dynamic
from tilewright.onnxruntime import PROVIDER, explain

MICROSOFT = {"domain": "com.microsoft"}
SHAPES = [{"x": (1, 7, 32)}, {"x": (3, 40, 32)}, {"x": (2, 1, 32)}]


def linear(m, x, outputs=32):
    return m("Add", normal(outputs), m("MatMul", x, normal(32, outputs) / 6))


def length(m, x, axis):
    return m("Unsqueeze", m("Gather", m("Shape", x), np.int64(axis)), [0])


def encoder_layer(m, x, mask=None):
    """As PyTorch exports one, with the heads and the batch in one axis."""
    batch, tokens = length(m, x, 0), length(m, x, 1)
    apart = m("Concat", batch, tokens, [-1], [8], axis=0)
    flat = m("Concat", m("Mul", batch, [4]), [-1], [8], axis=0)
    query, key, value = (
        m("Reshape", m("Transpose", m("Reshape", linear(m, x), apart), perm=[0, 2, 1, 3]), flat)
        for _ in range(3)
    )
    scores = m("MatMul", m("Mul", query, np.float32(0.3)), m("Transpose", key, perm=[0, 2, 1]))
    weights = m("Softmax", m("Where", mask, scores, np.float32(-np.inf)) if mask else scores)
    y = m("MatMul", m("Where", m("IsNaN", weights), np.float32(0), weights), value)
    y = m("Reshape", y, m("Concat", batch, [4], m("Shape", y, start=1), axis=0))
    y = m("Reshape", m("Transpose", y, perm=[0, 2, 1, 3]), m("Shape", x))
    return m("LayerNormalization", m("Add", linear(m, y), x), normal(32), normal(32))


def test_an_encoder_of_any_batch_and_length_is_one_partition():
    m = Model(x=["batch", "length", 32])
    encoder_layer(m, encoder_layer(m, "x"))
    m.check(partitions=1, shapes=SHAPES)
    assert m.kernels(shapes=SHAPES[0]) == [PROVIDER]


def test_lengths_that_the_host_needs_too_come_from_the_host():
    m = Model(x=["batch", "length", 32])
    dims = m("Concat", m("Shape", "x", end=2), [-1], [0], axis=0)
    y = m("Reshape", m("Unsqueeze", linear(m, "x"), [2]), dims)
    m.check(m("Relu", y), dims, left=["Shape", "Concat"], partitions=1, shapes=SHAPES)


@pytest.mark.parametrize(
    "excluded", ["Shape", "Gather", "Concat", "Mul", "Softmax", "IsNaN", "Where"]
)
def test_any_of_an_encoders_nodes_can_be_left(excluded):
    m = Model(x=["batch", "length", 32])
    encoder_layer(m, encoder_layer(m, "x"))
    session, _ = explain(m.serialize(), exclude=[excluded], force=True)
    for feeds in map(m.feeds, SHAPES):
        expected = stock(m.serialize()).run(None, feeds)
        np.testing.assert_allclose(session.run(None, feeds), expected, atol=1e-4)


def test_a_boolean_mask_may_leave_a_query_no_keys():
    m = Model(x=[2, 6, 32])
    encoder_layer(m, "x", m.constant(np.tri(6, k=-1, dtype=bool)))
    m.check(partitions=1)


@pytest.mark.parametrize(
    "mask",
    [
        "",
        np.int32([5, 9]),
        np.int32([[1] * 5 + [0] * 4, [0] * 9]),
        RNG.integers(0, 2, (2, 9, 9), np.int32),
    ],
)
def test_the_hosts_fused_attention(mask):
    # The host adds -10000 to the scores of a sequence that is all padding, which rounds them.
    m = Model(x=[2, 9, 32])
    m("Attention", "x", normal(32, 96) / 6, normal(96), mask, num_heads=4, **MICROSOFT)
    m.check(error=2e-3 if np.ndim(mask) > 1 else None)
    m = Model(x=[2, 5, 32], key=[2, 9, 32], value=[2, 9, 16])
    mask = mask[:, :5] if np.ndim(mask) == 3 else mask
    m("MultiHeadAttention", "x", "key", "value", normal(80), mask, num_heads=4, **MICROSOFT)
    m.check(error=2e-3 if np.ndim(mask) > 1 else None)


def test_the_hosts_attention_with_a_bias_and_without_the_future():
    m = Model(x=[2, 9, 32])
    inputs = normal(32, 80) / 6, normal(80), "", "", normal(1, 4, 9, 9)
    options = {"num_heads": 4, "unidirectional": 1, "qkv_hidden_sizes": [32, 32, 16], "scale": 0.2}
    m("Attention", "x", *inputs, **options, **MICROSOFT)
    m.check()


def quantized(m, folder, **options):
    proto = m.proto()
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    quantize_dynamic(proto, folder / "model.onnx", **options)
    return folder / "model.onnx"


def check_quantized(path, feeds, partitions=1):
    # As written, the host's sums are exact on every CPU.
    options = as_written()
    options.add_session_config_entry("session.x64quantprecision", "1")
    (expected,) = stock(path, options).run(None, feeds)
    (y,) = explain(path, force=True)[0].run(None, feeds)
    np.testing.assert_allclose(y, expected, atol=2e-6 * np.abs(expected).max())
    assert kernels(lambda o: explain(path, o, force=True)[0], feeds) == [PROVIDER] * partitions


@pytest.mark.parametrize(
    "options",
    [
        {"weight_type": QuantType.QUInt8},
        {"reduce_range": True},
        {"reduce_range": True, "per_channel": True},
    ],
)
def test_dynamically_quantized_products(tmp_path, options):
    m = Model(x=["batch", "length", 32])
    m("Add", m("Relu", linear(m, "x", 50)), linear(m, "x", 50))
    path = quantized(m, tmp_path, **options)
    for shapes in SHAPES:
        check_quantized(path, m.feeds(shapes))

    # The host's own fusions, as in a model that it has saved.
    saving = as_written()
    saving.graph_optimization_level = type(saving.graph_optimization_level).ORT_ENABLE_EXTENDED
    for outputs in (1, 2):
        m = Model(x=[2, 5, 32])
        m("Sum", *(m("Tanh", linear(m, "x")) for _ in range(outputs)))
        saving.optimized_model_filepath = str(tmp_path / "fused.onnx")
        stock(quantized(m, tmp_path, **options), saving)
        fused = ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"][outputs - 1]
        assert fused in {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
        check_quantized(tmp_path / "fused.onnx", m.feeds())


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_dynamically_quantized_convolution(tmp_path, groups):
    m = Model(x=[2, 8, 13, 11])
    m("Relu", m.conv("x", 8, 8, group=groups, strides=[1, 2]))
    check_quantized(quantized(m, tmp_path, weight_type=QuantType.QUInt8), m.feeds())


def test_dynamically_quantized_attention(tmp_path):
    m = Model(x=[2, 9, 32])
    inputs = normal(32, 96) / 6, normal(96), np.int32([5, 9])
    m("Attention", "x", *inputs, num_heads=4, **MICROSOFT)
    path = quantized(m, tmp_path, weight_type=QuantType.QUInt8)
    assert "QAttention" in {node.op_type for node in onnx.load(path).graph.node}
    check_quantized(path, m.feeds())


def test_a_layer_whose_quantized_input_is_needed_too_stays_whole_on_the_host():
    m = Model(x=[4, 8])
    steps, scale, zero_point = m("DynamicQuantizeLinear", "x", outputs=3)
    sums = m("MatMulInteger", steps, RNG.integers(0, 255, (8, 5), np.uint8), zero_point)
    y = m("Mul", m("Cast", sums, to=1), m("Mul", scale, np.float32(0.01)))
    layer = ["DynamicQuantizeLinear", "MatMulInteger", "Cast", "Mul", "Mul"]
    m.check(y, left=[])
    m.check(y, steps, left=layer)
    m.check(y, sums, left=layer)
