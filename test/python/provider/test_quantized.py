"""Models with QuantizeLinear and DequantizeLinear."""

import numpy as np
import pytest
from models import RNG, Model, as_written, normal
from tilewright.onnxruntime import PROVIDER, explain

INTEGERS = pytest.mark.parametrize("integer", [np.int8, np.uint8])
SCALE = np.float32(0.04)


class Quantized(Model):
    def __init__(self, integer=np.uint8, **inputs):
        super().__init__(**inputs)
        self.zero = integer(3 if integer == np.int8 else 120)

    def rounded(self, x, scale=SCALE):
        return self(
            "DequantizeLinear", self("QuantizeLinear", x, scale, self.zero), scale, self.zero
        )

    def weights_and_bias(self, *shape):
        scales = RNG.uniform(0.0005, 0.001, shape[0]).astype(np.float32)
        weights = RNG.integers(-63, 64, shape, np.int8)  # The host may saturate on larger ones.
        bias = RNG.integers(-9999, 9999, shape[0], np.int32)
        return (
            self("DequantizeLinear", weights, scales, np.zeros(shape[0], np.int8), axis=0),
            self("DequantizeLinear", bias, SCALE * scales, axis=0),
        )

    def layer(self, x, group=1):
        constants = self.weights_and_bias(16, 16 // group, 3, 3)
        return self("Conv", x, *constants, pads=[1] * 4, group=group)

    def residual_blocks(self):
        x = self.rounded(self("Relu", self.layer(self.rounded("x"))))
        x = self.rounded(self("MaxPool", x, kernel_shape=[2, 2]))
        for _ in range(2):
            y = self.rounded(self.layer(self.rounded(self("Relu", self.layer(x)))))
            x = self.rounded(self("Relu", self("Add", x, y)))
        return x


@INTEGERS
@pytest.mark.parametrize("group", [1, 16])
def test_a_convolution_and_a_pool(integer, group):
    m = Quantized(integer, x=(1, 16, 12, 12))
    x = m.rounded(m.layer(m.rounded("x"), group))
    m.rounded(m("AveragePool", x, kernel_shape=[2, 2]), SCALE / 2)
    m.check(partitions=1, error=1.01 * SCALE / 2)


@INTEGERS
def test_a_residual_network_is_one_partition(integer):
    m = Quantized(integer, x=(1, 16, 12, 12))
    m.residual_blocks()
    m.check(partitions=1, error=3.01 * SCALE)


@INTEGERS
def test_a_classifier_is_one_partition(integer):
    m = Quantized(integer, x=(1, 16, 96, 96))
    x = m.rounded(m("Flatten", m.rounded(m("GlobalAveragePool", m.residual_blocks()))))
    m.rounded(m("Gemm", x, *m.weights_and_bias(5, 16), transB=1))
    assert m.kernels(force=False) == [PROVIDER]
    m.check(partitions=1, error=1.01 * SCALE)


def test_the_host_still_fuses_a_product_of_two_variables():
    m = Quantized(x=(1, 16, 96, 96))
    x = m.residual_blocks()
    m.rounded(m("MatMul", x, x))
    assert m.kernels(force=False) == [PROVIDER, "QLinearMatMul", "DequantizeLinear"]


@INTEGERS
def test_silu_and_a_gate_keep_every_rounding(integer):
    m = Quantized(integer, x=(2, 16, 12, 12))
    x = m.rounded("x")
    gate = m.rounded(m("Sigmoid", x), np.float32(1 / 101))
    y = m.rounded(m("Mul", x, gate), np.float32(0.0213))
    mean = m.rounded(m("ReduceMean", y, axes=[2, 3]), np.float32(0.00371))
    m.check(y, m.rounded(m("Mul", y, mean), np.float32(0.0117)), partitions=1, error=1e-9)


@INTEGERS
@pytest.mark.parametrize("op", ["Gemm", "MatMul"])
def test_products_with_quantized_weights(integer, op):
    m = Quantized(integer, x=(7, 40))
    weights = RNG.integers(-63, 64, (40, 24), np.int8)
    scales = RNG.uniform(0.001, 0.002, 24).astype(np.float32)
    right = m("DequantizeLinear", weights, scales, np.zeros(24, np.int8), axis=1)
    m.rounded(m("Relu", m(op, m.rounded("x"), right)))
    m.check(partitions=1, error=1.01 * SCALE)


@INTEGERS
@pytest.mark.parametrize("kernel", [1, 2, 3])
def test_a_transposed_convolution(integer, kernel):
    m = Quantized(integer, x=(1, 16, 5, 7))
    scales = RNG.uniform(0.001, 0.002, 9).astype(np.float32)
    weights = RNG.integers(-63, 64, (16, 9, kernel, kernel), np.int8)
    weights = m("DequantizeLinear", weights, scales, np.zeros(9, np.int8), axis=1)
    bias = m("DequantizeLinear", RNG.integers(-9999, 9999, 9, np.int32), SCALE * scales, axis=0)
    m.rounded(m("ConvTranspose", m.rounded("x"), weights, bias, strides=[2, 2]))
    m.check(partitions=1, error=1.01 * SCALE)


def test_a_bias_at_the_ends_of_int32():
    m, zero = Model(np.uint8, x=(1, 2, 1, 1)), np.uint8(128)
    one, scales = np.float32(1), np.float32([2**-25, 2**-25])
    bias = np.int32([2**31 - 1, -(2**31)])
    weights = np.int8([1, 1, -1, -1]).reshape(2, 2, 1, 1)
    m("QLinearConv", "x", one, zero, weights, scales, np.zeros(2, np.int8), one, zero, bias)
    assert m.run(x=np.full((1, 2, 1, 1), 255, np.uint8)).ravel().tolist() == [192, 64]


@INTEGERS
@pytest.mark.parametrize(
    "op",
    [
        "Add",
        "AveragePool",
        "Concat",
        "Gemm",
        "GlobalAveragePool",
        "LeakyRelu",
        "MatMul",
        "Mul",
        "Sigmoid",
        "Softmax",
    ],
)
def test_qlinear_nodes(integer, op):
    m = Quantized(integer, x=(6, 8) if op == "Gemm" else (2, 5, 6, 8))
    x, y = ((m("QuantizeLinear", "x", s, m.zero), s, m.zero) for s in (SCALE, np.float32(0.031)))
    weights = (RNG.integers(-63, 64, (8, 9), np.int8), np.float32(0.01), np.int8(0))
    out = (np.float32(1 / 256), integer(np.iinfo(integer).min)) if op == "Softmax" else y[1:]
    inputs, attributes = {
        "Add": ((*x, *y, *out), {}),
        "AveragePool": (
            (*x, *out),
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1},
        ),
        "Concat": ((*out, *x, *y), {"axis": 1}),
        "Gemm": ((*x, *weights, RNG.integers(-999, 999, 9, np.int32), *out), {}),
        "LeakyRelu": ((*x, *out), {"alpha": 0.2}),
        "MatMul": ((*x, *weights, *out), {}),
        "Mul": ((*x, *y, *out), {}),
        "Softmax": ((*x, *out), {"axis": -1, "opset": 13}),
    }.get(op, ((*x, *out), {}))
    domain = "" if op == "MatMul" else "com.microsoft"
    result = m("QGemm" if op == "Gemm" else "QLinear" + op, *inputs, domain=domain, **attributes)
    m("DequantizeLinear", result, *out)
    m.check(partitions=1, error=1.01 * out[0])


def test_cheap_nodes_between_the_hosts_keep_its_fusions():
    m = Quantized(x=(4, 16))
    x = m.rounded("x")
    m.rounded(m("Softmax", m.rounded(m("Add", x, m.rounded(m("Sigmoid", x))))))
    assert m.kernels(force=False)[1:-1] == ["QLinearSigmoid", "QLinearAdd", "QLinearSoftmax"]


@pytest.mark.parametrize("other_scale", [SCALE, SCALE * 2])
def test_moving_quantized_values(other_scale):
    m = Quantized(x=(2, 4, 6, 6))
    both = m.rounded(m("Concat", m.rounded("x"), m.rounded(m("Neg", "x"), other_scale), axis=1))
    moved = m.rounded(m("Transpose", m.rounded(m("DepthToSpace", both, blocksize=2))))
    m.check(moved, both, partitions=1, error=1e-9)


@pytest.mark.parametrize("beside", ["Sigmoid", "Atan"])
def test_one_dequantization_with_two_readers(beside):
    m, options = Quantized(x=(1, 4, 6, 6)), as_written()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    x = m.rounded("x")
    pooled = m("MaxPool", m.rounded(m("Transpose", x, perm=[0, 1, 3, 2])), kernel_shape=[2, 2])
    left = [] if beside == "Sigmoid" else ["QuantizeLinear", "DequantizeLinear", beside]
    m.check(pooled, m(beside, x), left=left, options=options)


@INTEGERS
@pytest.mark.parametrize("value", [0, 0.7])
def test_padding_quantized_values(integer, value):
    m = Quantized(integer, x=(2, 5))
    m.rounded(m("Pad", m.rounded("x"), np.int64([1, 0, 0, 2]), np.float32(value)))
    m.check(partitions=1, error=1e-9)


def test_dequantized_weights_with_two_readers():
    m, options = Quantized(x=(1, 16, 6, 6)), as_written()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    weights, _ = m.weights_and_bias(16, 16, 1, 1)
    m.nodes.pop()
    m("Conv", m("Atan", m("Conv", "x", weights)), weights)
    m.check(left=["DequantizeLinear", "Conv", "Atan", "Conv"], options=options)


def test_weights_whose_dequantization_is_excluded():
    m = Quantized(x=(1, 16, 6, 6))
    m.layer("x")
    session, placements = explain(m.serialize(), as_written(), exclude=["DequantizeLinear"])
    assert all(p.reason for p in placements)
    session.run(None, {"x": normal(1, 16, 6, 6)})


def pointwise(weight_scale, bias, output_scale):
    m, one, zero = Model(np.int8, x=(1, 2, 1, 1)), np.float32(1), np.int8(0)
    scales, zeros = np.float32(weight_scale), np.zeros(2, np.int8)
    weights = m("DequantizeLinear", np.ones((2, 2, 1, 1), np.int8), scales, zeros, axis=0)
    y = m("Conv", m("DequantizeLinear", "x", one, zero), weights, np.float32(bias))
    m("QuantizeLinear", y, np.float32(output_scale), zero)
    return m


def test_a_weight_scale_of_zero():
    x = np.full((1, 2, 1, 1), 3, np.int8)
    assert pointwise([0, 1], [0, 0], 1).run(x=x).ravel().tolist() == [0, 6]


def test_sums_are_integers_where_that_moves_a_bias_only_a_little():
    # In floats the first would be 4.4 / 8.5, which rounds up.
    x = np.full((1, 2, 1, 1), 2, np.int8)
    assert pointwise([1, 1], [0.4, 1], 8.5).run(x=x).ravel().tolist() == [0, 1]


def test_a_bias_between_the_steps_of_a_sum():
    x = np.zeros((1, 2, 1, 1), np.int8)
    assert pointwise([1, 1], [0.4, -0.3], 0.01).run(x=x).ravel().tolist() == [40, -30]


def test_an_upper_bound_on_transposed_values():
    m, one, zero = Model(np.int8, x=(2, 2)), np.float32(1), np.int8(0)
    y = m("Transpose", m("DequantizeLinear", "x", one, zero))
    m("QuantizeLinear", m("Clip", y, np.float32(-np.inf), np.float32(5)), one, zero)
    assert m.run(x=np.int8([[1, 9], [-7, 6]])).tolist() == [[1, -7], [5, 5]]
