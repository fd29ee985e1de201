"""Seeded random graphs with dynamic shapes, against the stock provider."""

import os

import numpy as np
import pytest
from models import Model, as_written, stock
from onnx import TensorProto
from tilewright.onnxruntime import explain

GRAPHS = 150 * int(os.environ.get("TILEWRIGHT_TEST_PERCENT", "100")) // 100
CHANNELS = 8
FOREIGN = {"Atan", "CastLike", "Constant"}  # The host's expansions of functions have the others.
ALWAYS_TAKEN = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "DepthToSpace", "Gemm"}


class RandomModel(Model):
    """Each of its layers takes one or two images, and gives one of their shape. All are continuous,
    so that errors stay small."""

    def __init__(self, seed, dtype):
        super().__init__(dtype, 20, x=["n", CHANNELS, "h", "w"])
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def values(self, *shape):
        return self.rng.uniform(0.5, 1.5, shape).astype(self.dtype)

    def weights(self, *shape, terms):
        return (self.rng.standard_normal(shape) / terms**0.5).astype(self.dtype)

    def convolution(self, a, _, inputs=CHANNELS):
        kernel, group = self.pick(1, 3), self.pick(1, 2, CHANNELS)
        shape = CHANNELS, inputs // group, kernel, kernel
        weights = self.weights(*shape, terms=np.prod(shape[1:]))
        return self("Conv", a, weights, self.values(CHANNELS), group=group, pads=[kernel // 2] * 4)

    def activation(self, a, _):
        kinds = "Relu LeakyRelu Sigmoid HardSigmoid HardSwish Gelu Tanh Sin Cos Abs Neg Identity"
        return self(self.pick(*kinds.split()), a)

    def of_a_positive(self, a, _):
        x = self("Add", self("Sigmoid", a), self.values())
        kind = self.pick("Sqrt", "Log", "Exp", "Erf", "Reciprocal", "Pow", "Div")
        return self(kind, *{"Pow": (x, self.values()), "Div": (a, x)}.get(kind, (x,)))

    def of_two(self, a, b):
        kind = self.pick("Add", "Sub", "Mul", "Min", "Max", "Sum")
        return self(kind, a, self("Tanh", b) if kind == "Mul" else b, *[a] * (kind == "Sum"))

    def with_a_constant(self, a, _):
        other = self.values(*self.pick((), (1,), (CHANNELS, 1, 1), (1, CHANNELS, 1, 1)))
        kind = self.pick("Add", "Sub", "Mul", "Max", "PRelu")
        return (
            self(kind, a, other)
            if kind == "PRelu"
            else self(kind, *self.pick((a, other), (other, a)))
        )

    def clip(self, a, _):
        return self("Clip", a, self.pick("", -self.values()), self.values())

    def batch_norm(self, a, _):
        return self("BatchNormalization", a, *(self.values(CHANNELS) for _ in range(4)))

    def gate(self, a, b):
        axes = np.int64(self.pick([2, 3], [1], [-1], [0, 2]))
        reduced = self(self.pick("ReduceMean", "ReduceMax", "ReduceMin"), b, axes)
        return self("Mul", a, self("Sigmoid", reduced))

    def pool(self, a, _):
        return self(self.pick("MaxPool", "AveragePool"), a, kernel_shape=[3, 3], pads=[1] * 4)

    def concatenation(self, a, b):
        return self.convolution(self("Concat", a, b, axis=1), None, 2 * CHANNELS)

    def halves_of_a_concatenation(self, a, b):
        axis = self.pick(0, 1, 2, -1)
        parts = self("Split", self("Concat", a, b, axis=axis), axis=axis, num_outputs=2, outputs=2)
        return self("Sub", *parts)

    def exchange(self, a, b):
        first, _ = self("Split", a, np.int64([3, 5]), axis=1, outputs=2)
        rest = self("Slice", b, np.int64([-5]), np.int64([99]), np.int64([1]))
        return self("Concat", self.activation(rest, None), first, axis=1)

    def shuffle(self, a, _):
        x = self("Unsqueeze", self("Transpose", a, perm=[0, 2, 3, 1]), np.int64([4]))
        x = self("Transpose", self("Reshape", x, np.int64([0, 0, 0, 2, 4])), perm=[0, 1, 2, 4, 3])
        return self("Transpose", self("Reshape", x, np.int64([0, 0, 0, -1])), perm=[0, 3, 1, 2])

    def transposed(self, a, b):
        order = self.rng.permutation(4)
        both = (self("Transpose", x, perm=order.tolist()) for x in (a, b))
        return self("Transpose", self.of_two(*both), perm=np.argsort(order).tolist())

    def up_and_down(self, a, _):
        if self.pick(True, False):
            x = self("Resize", a, "", np.float32([1, 1, 2, 2]))
        else:
            weights = self.weights(CHANNELS, CHANNELS, 2, 2, terms=CHANNELS)
            x = self("ConvTranspose", a, weights, strides=[2, 2])
        if self.pick(True, False):
            return self("Slice", x, *np.int64([[1, 0], [999, 999], [2, 3], [2, 2]]))
        x = self("DepthToSpace", self("SpaceToDepth", x, blocksize=2), blocksize=2, mode="CRD")
        return self("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])

    def product(self, a, _):
        x = self("Transpose", a, perm=[0, 2, 3, 1])
        y = self("MatMul", x, self.weights(CHANNELS, CHANNELS, terms=CHANNELS))
        return self("Transpose", y, perm=[0, 3, 1, 2])

    def excitation(self, a, b):
        x = self("GlobalMaxPool", b)
        x = self("Flatten", x) if self.pick(True, False) else self("Squeeze", x, np.int64([2, 3]))
        weights = self.weights(CHANNELS, CHANNELS, terms=CHANNELS)
        x = self("Gemm", x, weights, self.values(CHANNELS), alpha=0.5, beta=self.pick(1.0, 2.0))
        return self("Add", a, self("Unsqueeze", x, np.int64([2, 3])))

    def in_f32(self, a, _):
        wide = self.activation(self("Cast", a, to=TensorProto.FLOAT), None)
        own = TensorProto.FLOAT16 if self.dtype == np.float16 else TensorProto.FLOAT
        return self("Cast", wide, to=own)

    def on_the_host(self, a, _):
        return self("Atan", a)

    LAYERS = (
        *(convolution, convolution, activation, of_a_positive, of_two, of_two, with_a_constant),
        *(clip, batch_norm, gate, pool, concatenation, halves_of_a_concatenation, exchange),
        *(shuffle, transposed, up_and_down, product, excitation, in_f32, on_the_host),
    )

    def grow(self, layers):
        """Returns the outputs, which are all the images that no layer reads, and one more."""
        images = ["x"]
        for _ in range(layers):
            a, b = (images[-min(self.rng.geometric(0.5), len(images))] for _ in range(2))
            images.append(self.pick(*self.LAYERS)(self, a, b))
        read = {name for node in self.nodes for name in node.input}
        return sorted({*images[1:]} - read | {self.pick(*images[1:])})


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_random_graph(seed):
    m = RandomModel(seed, np.float16 if seed % 4 == 3 else np.float32)
    model = m.serialize(*m.grow(12))
    force = seed % 5 != 0
    session, placements = explain(model, as_written() if seed % 3 == 0 else None, force=force)
    left = {p.operator: p.reason for p in placements if p.reason}
    assert all("gain nothing" in reason for kind, reason in left.items() if kind not in FOREIGN)
    if force:
        is_cut = any(node.op_type == "Atan" for node in m.nodes)
        assert not (left.keys() & ALWAYS_TAKEN if is_cut else left)

    reference = stock(model, as_written())
    for shape in (2, CHANNELS, 6, 7), (1, CHANNELS, 1, 1), (1, CHANNELS, *m.rng.integers(1, 40, 2)):
        feeds = {"x": m.rng.standard_normal(shape).astype(m.dtype)}
        for y, expected in zip(session.run(None, feeds), reference.run(None, feeds), strict=True):
            assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
            bound = (2e-2 if m.dtype == np.float16 else 1e-4) * max(np.abs(expected).max(), 1)
            assert np.abs(y.astype(float) - expected).max() <= bound
