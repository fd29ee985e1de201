"""Which nodes are taken, and in how many partitions."""

from collections import Counter

import numpy as np
import pytest
from models import ANY_IMAGE, Model, kernels, normal, residual_network, stock
from tilewright.onnxruntime import PROVIDER, explain


def silu(m, x):
    return m("Mul", x, m("Sigmoid", x))


def hard_sigmoid(m, x):
    return m("HardSigmoid", x, alpha=1 / 6)


def mobile_network(family, exporter, batch, dtype):
    """Blocks as torchvision has them, in the nodes that each of PyTorch's exporters writes."""
    m = Model(dtype, 20, x=(batch, 3, 32, 32))

    def activation(x):
        return silu(m, x) if family == "efficientnet" else m("HardSwish", x)

    def mean(x):
        if exporter == "torchscript":
            return m("GlobalAveragePool", x)
        return m("ReduceMean", x, np.int64([-1, -2]))

    x = activation(m.conv("x", 3, 16, strides=[2, 2]))
    for kernel, stride in (3, 1), (5, 2), (5, 1):
        y = activation(m.conv(x, 16, 48, 1))
        y = activation(m.conv(y, 48, 48, kernel, group=48, strides=[stride] * 2))
        squeezed = m.conv(mean(y), 48, 8, 1)
        if family == "efficientnet":
            gate = m("Sigmoid", m.conv(silu(m, squeezed), 8, 48, 1))
        else:
            gate = hard_sigmoid(m, m.conv(m("Relu", squeezed), 8, 48, 1))
        y = m.conv(m("Mul", gate, y), 48, 16, 1)
        x = m("Add", y, x) if stride == 1 else y
    x = mean(activation(m.conv(x, 16, 64, 1)))
    if exporter == "torchscript":
        x = m("Flatten", x)
    else:
        x = m("Reshape", x, np.int64([-1 if batch == "n" else batch, 64]), allowzero=1)
    x = activation(m("Gemm", x, normal(32, 64, dtype=dtype), normal(32, dtype=dtype), transB=1))
    m("Gemm", x, normal(10, 32, dtype=dtype), normal(10, dtype=dtype), transB=1)
    return m


@pytest.mark.parametrize("family", ["efficientnet", "mobilenet_v3"])
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("batch", [2, "n"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_mobile_network_is_one_partition(family, exporter, batch, dtype):
    m, shapes = mobile_network(family, exporter, batch, dtype), [{"x": (2, 3, 32, 32)}]
    m.check(partitions=1, shapes=shapes)
    m("Atan", m.nodes[-1].output[0])
    m.check(left=["Atan"], partitions=1, shapes=shapes)


def layer_norm(m, x):
    centred = m("Sub", x, m("ReduceMean", x, axes=[-1]))
    variance = m("ReduceMean", m("Pow", centred, np.float32(2)), axes=[-1])
    scaled = m("Div", centred, m("Sqrt", m("Add", variance, np.float32(1e-5))))
    return m("Add", m("Mul", scaled, normal(16)), normal(16))


def gelu(m, x):
    erf = m("Erf", m("Div", x, np.float32(2**0.5)))
    return m("Mul", m("Mul", x, m("Add", erf, np.float32(1))), np.float32(0.5))


def linear(m, x):
    return m("Add", m("MatMul", x, normal(16, 16) / 4), normal(16))


def attention(m, x):
    def heads(permutation):
        return m("Transpose", m("Reshape", linear(m, x), np.int64([0, 0, 2, 8])), perm=permutation)

    scores = m("Div", m("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), np.float32(8**0.5))
    y = m("MatMul", m("Softmax", scores, axis=3), heads([0, 2, 1, 3]))
    return m("Reshape", m("Transpose", y, perm=[0, 2, 1, 3]), np.int64([0, 0, 16]))


def test_a_transformer_runs_as_it_does_on_the_host():
    m = Model(opset=13, x=["n", "length", 16])
    x = layer_norm(m, "x")
    x = layer_norm(m, m("Add", linear(m, attention(m, x)), x))
    layer_norm(m, m("Add", linear(m, gelu(m, linear(m, x))), x))
    model, feeds = m.serialize(), {"x": normal(2, 5, 16)}
    ours = kernels(lambda options: explain(model, options)[0], feeds)
    assert ours == kernels(lambda options: stock(model, options), feeds)
    assert np.array_equal(explain(model)[0].run(None, feeds), stock(model).run(None, feeds))


def test_beside_a_convolution_a_norm_and_a_gelu_are_taken_whole_and_attention_is_left_whole():
    m = Model(opset=13, x=["n", 4, "length"])
    tokens = m("Transpose", m("Conv", "x", normal(16, 4, 1)), perm=[0, 2, 1])
    x = layer_norm(m, gelu(m, tokens))
    first = len(m.nodes)
    attention(m, x)
    left = [node.op_type for node in m.nodes[first:]]
    m.check(left=left, partitions=1, shapes=[{"x": (2, 4, 7)}], error=1e-3)


def test_cheap_nodes_are_taken_alone_only_if_they_are_the_whole_model():
    m = Model(x=(3, 5))
    y = m("Tanh", m("Transpose", "x"))
    m.check(partitions=1)
    m("Atan", y)
    m.check(left=["Transpose", "Tanh", "Atan"])


def test_a_cheap_node_that_the_host_reads_does_not_cut_a_partition():
    m = Model(x=(1, 8, 6, 6))
    x = m("Tanh", "x")
    m.conv(m("Add", m.conv(x, 8, 8), m("Atan", x)), 8, 8)
    m.check(left=["Tanh", "Atan"], partitions=1)


def test_a_function_that_the_host_expands_later():
    m = Model(opset=18, x=(1, 8, 6, 6))
    m.conv(m("MeanVarianceNormalization", m("HardSwish", m.conv("x", 8, 8))), 8, 8)
    session, placements = explain(m.serialize(), exclude=["HardSwish"])
    assert [p.reason for p in placements if p.operator == "Conv"] == [None, None]
    assert not any(p.operator.startswith(PROVIDER) for p in placements)
    feeds = m.feeds()
    expected = stock(m.serialize()).run(None, feeds)
    np.testing.assert_allclose(session.run(None, feeds), expected, atol=1e-4)


def test_excluded_types_are_left():
    model = residual_network(shape=ANY_IMAGE).serialize()
    session, placements = explain(model, exclude=["MaxPool", "Gemm", "NoSuchType"])
    left = Counter((p.operator, p.reason) for p in placements if p.reason)
    assert left == {("MaxPool", "its type is excluded"): 1, ("Gemm", "its type is excluded"): 1}
    feeds = {"x": normal(1, 8, 9, 9)}
    np.testing.assert_allclose(session.run(None, feeds), stock(model).run(None, feeds), atol=1e-3)
