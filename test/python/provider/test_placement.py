"""Which nodes are taken, and in how many partitions."""

from collections import Counter

import numpy as np
import pytest
from models import ANY_IMAGE, Model, normal, residual_network, stock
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


def transformer():
    m = Model(opset=13, x=["n", "length", 16])
    x = layer_norm(m, "x")
    x = layer_norm(m, m("Add", linear(m, attention(m, x)), x))
    layer_norm(m, m("Add", linear(m, gelu(m, linear(m, x))), x))
    return m


def test_a_transformer_is_one_partition():
    m, shapes = transformer(), {"x": (2, 5, 16)}
    assert m.kernels(shapes=shapes, force=False) == [PROVIDER]
    m.check(shapes=[shapes], error=1e-3)


def test_attention_is_left_whole_around_the_hosts_softmax():
    _, placements = explain(transformer().serialize(), exclude=["Softmax"], force=True)
    left = Counter(p.operator for p in placements if "may fuse" in (p.reason or ""))
    assert left == {"MatMul": 5, "Add": 3, "Reshape": 4, "Transpose": 4, "Div": 1}


def pool(m, _):
    return m("MaxPool", "x", kernel_shape=[3, 3])


def resize(m, scale):
    return m("Resize", "x", "", np.float32([1, 1, scale, scale]), mode="linear")


LAYERS = {
    "conv": lambda m, c: m.conv("x", c, c),
    "pointwise": lambda m, c: m("Relu", m.conv("x", c, c, 1)),
    "depthwise": lambda m, c: m.conv("x", c, c, group=c),
    "thin layers": lambda m, c: m.conv(m.conv(m.conv("x", c, c, group=c), c, c, group=c), c, c, 1),
    "transposed": lambda m, c: m("ConvTranspose", "x", normal(c, c, 4, 4), strides=[2, 2]),
    "pool": pool,
    "batch norm": lambda m, c: m("BatchNormalization", "x", *np.ones((4, c), np.float32)),
    "softmax": lambda m, _: m("Softmax", "x"),
    "enlarge": lambda m, _: resize(m, 2),
    "shrink": lambda m, _: resize(m, 0.5),
    "relu": lambda m, _: m("Relu", "x"),
    "chain": lambda m, _: m("Tanh", m("Add", m("Abs", "x"), "x")),
    "view": lambda m, _: m("Flatten", "x"),
}


@pytest.mark.parametrize(
    ("channels", "side", "gaining"),
    [
        (4, 4, set()),
        (1, 256, {"pool", "softmax", "enlarge", "chain"}),
        (64, 56, {"conv", "transposed", "softmax", "enlarge", "chain"}),
        (
            256,
            28,
            {"conv", "pointwise", "thin layers", "transposed", "softmax", "enlarge", "chain"},
        ),
    ],
)
def test_even_a_whole_model_is_taken_only_if_it_gains(channels, side, gaining):
    for name, layer in LAYERS.items():
        m = Model(x=(1, channels, side, side))
        layer(m, channels)
        reasons = {p.reason for p in explain(m.serialize())[1]}
        assert reasons == {None if name in gaining else "it would gain nothing"}, name


@pytest.mark.parametrize(("side", "partitions"), [(14, 0), (56, 1), ("unknown", 1)])
def test_a_part_of_a_model_must_gain_more(side, partitions):
    m, shapes = Model(x=(1, 32, side, side)), {"x": (1, 32, *[14 if side == 14 else 56] * 2)}
    y = m.conv("x", 32, 32)
    assert m.kernels(shapes=shapes, force=False) == [PROVIDER]
    m("Atan", y)
    assert m.kernels(shapes=shapes, force=False).count(PROVIDER) == partitions


@pytest.mark.parametrize(("rows", "taken"), [(1, True), (64, False)])
def test_f16_weights_gain_only_for_a_few_rows(rows, taken):
    m = Model(np.float16, x=(rows, 512))
    m("MatMul", "x", normal(512, 512, dtype=np.float16))
    assert (PROVIDER in m.kernels(force=False)) == taken


def test_a_cheap_node_that_the_host_reads_does_not_cut_a_partition():
    m = Model(x=(1, 8, 6, 6))
    x = m("Tanh", "x")
    m.conv(m("Add", m.conv(x, 8, 8), m("Atan", x)), 8, 8)
    m.check(left=["Tanh", "Atan"], partitions=1)


def test_a_function_that_the_host_expands_later():
    m = Model(opset=18, x=(1, 8, 6, 6))
    m.conv(m("MeanVarianceNormalization", m("HardSwish", m.conv("x", 8, 8))), 8, 8)
    session, placements = explain(m.serialize(), exclude=["HardSwish"], force=True)
    assert [p.reason for p in placements if p.operator == "Conv"] == [None, None]
    assert not any(p.operator.startswith(PROVIDER) for p in placements)
    feeds = m.feeds()
    expected = stock(m.serialize()).run(None, feeds)
    np.testing.assert_allclose(session.run(None, feeds), expected, atol=1e-4)


def test_excluded_types_are_left():
    model = residual_network(shape=ANY_IMAGE).serialize()
    session, placements = explain(model, exclude=["MaxPool", "Gemm", "NoSuchType"], force=True)
    left = Counter((p.operator, p.reason) for p in placements if p.reason)
    assert left == {("MaxPool", "its type is excluded"): 1, ("Gemm", "its type is excluded"): 1}
    feeds = {"x": normal(1, 8, 9, 9)}
    np.testing.assert_allclose(session.run(None, feeds), stock(model).run(None, feeds), atol=1e-3)
