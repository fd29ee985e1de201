"""The operators under test, described without reference to any library."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import ROOT

Array = NDArray[Any]
Shape = tuple[int, ...]
Pair = tuple[int, int]


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class Operator:
    input_shape: Shape
    dtype: str = field(default="float32", kw_only=True)  # If quantized: scale 1, zero point 0.

    @property
    def output_shape(self) -> Shape:
        raise NotImplementedError

    @property
    def output_dtype(self) -> str:
        return self.dtype

    def trivial(self) -> "Operator":
        """So little of the same work that its time is a library's cost per call."""
        raise NotImplementedError


@dataclass(frozen=True)
class Window(Operator):
    """A window over an NHWC input. Padding is "same" or none, which is all that LiteRT has."""

    kernel: Pair
    stride: int = 1
    dilation: int = 1
    same: bool = True

    def _axis(self, axis: int) -> tuple[int, int, int]:
        """Returns the output size and the padding before and after."""
        size, span = self.input_shape[1 + axis], (self.kernel[axis] - 1) * self.dilation + 1
        output = (size - (1 if self.same else span)) // self.stride + 1
        padding = max((output - 1) * self.stride + span - size, 0)
        return output, padding // 2, padding - padding // 2

    @property
    def padding(self) -> tuple[int, int, int, int]:
        (_, top, bottom), (_, left, right) = self._axis(0), self._axis(1)
        return top, left, bottom, right

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[0], self._axis(0)[0], self._axis(1)[0], self.input_shape[3]

    def __str__(self) -> str:
        steps = {"s": self.stride, "d": self.dilation}
        text = "".join(f" {letter}{step}" for letter, step in steps.items() if step > 1)
        valid = "" if self.same else " valid"
        return f"{spell(self.input_shape)} k{spell(self.kernel)}{text}{valid}"


@dataclass(frozen=True)
class Pool(Window):
    average: bool = False  # Padding does not count.

    def trivial(self) -> Operator:
        return Pool((1, 4, 4, 16), (2, 2), 2, average=self.average, dtype=self.dtype)

    def __str__(self) -> str:
        return f"{'average' if self.average else 'max'} {super().__str__()}"


@dataclass(frozen=True, kw_only=True)
class Conv(Window):
    outputs: int
    groups: int = 1

    @property
    def weight_shape(self) -> Shape:
        return self.outputs, *self.kernel, self.input_shape[3] // self.groups

    @property
    def output_shape(self) -> Shape:
        return *super().output_shape[:3], self.outputs

    def trivial(self) -> Operator:
        return Conv((1, 2, 2, 16), (1, 1), outputs=16)

    def __str__(self) -> str:
        groups = f" g{self.groups}" if self.groups > 1 else ""
        return f"{super().__str__()}{groups} to {self.outputs}"


@dataclass(frozen=True)
class FullyConnected(Operator):
    outputs: int
    half_weights: bool = False

    @property
    def weight_shape(self) -> Shape:
        return self.outputs, self.input_shape[1]

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[0], self.outputs

    def trivial(self) -> Operator:
        return FullyConnected((2, 16), 16)

    def __str__(self) -> str:
        return spell((*self.input_shape, self.outputs))


@dataclass(frozen=True)
class MatMul(Operator):
    """Both sides arrive with each run, and have the same batch."""

    outputs: int
    transposed: bool = False  # The right side is N x K.

    @property
    def weight_shape(self) -> Shape:
        *batch, _, depth = self.input_shape
        return *batch, *(depth, self.outputs)[:: -1 if self.transposed else 1]

    @property
    def output_shape(self) -> Shape:
        return *self.input_shape[:-1], self.outputs

    def trivial(self) -> Operator:
        return MatMul((2, 2), 2)

    def __str__(self) -> str:
        return spell((*self.input_shape, self.outputs)) + " transposed" * self.transposed


@dataclass(frozen=True)
class Reduce(Operator):
    axes: Shape
    kind: str = "mean"

    @property
    def output_shape(self) -> Shape:
        return tuple(1 if i in self.axes else n for i, n in enumerate(self.input_shape))

    @property
    def is_global_pool(self) -> bool:
        return len(self.input_shape) == 4 and self.axes == (1, 2) and self.kind in ("mean", "max")

    def trivial(self) -> Operator:
        return replace(self, input_shape=(2,) * len(self.input_shape))

    def __str__(self) -> str:
        return f"{self.kind} {spell(self.input_shape)} over {','.join(map(str, self.axes))}"


@dataclass(frozen=True)
class Move(Operator):
    """Moves elements. To the peers, each is a transpose of a view of the input, padded for them."""

    def view(self) -> tuple[Shape, Shape]:
        """The view's shape, and the permutation of it."""
        raise NotImplementedError

    def viewed(self, x: Array) -> Array:
        return x.reshape(self.view()[0])

    def trivial(self) -> Operator:
        return Transpose((2, 2), (1, 0), dtype=self.dtype)


@dataclass(frozen=True)
class Transpose(Move):
    perm: Shape

    @property
    def output_shape(self) -> Shape:
        return tuple(self.input_shape[axis] for axis in self.perm)

    def view(self) -> tuple[Shape, Shape]:
        return self.input_shape, self.perm

    def __str__(self) -> str:
        return f"{spell(self.input_shape)} by {','.join(map(str, self.perm))}"


@dataclass(frozen=True)
class DepthToSpace(Move):
    """The output is NHWC."""

    block: int
    order: str = "dcr"
    layout: str = "nhwc"

    def sizes(self) -> dict[str, int]:
        sizes = dict(zip(self.layout, self.input_shape, strict=True))
        return sizes | {"c": sizes["c"] // self.block**2, "y": self.block, "x": self.block}

    @property
    def output_shape(self) -> Shape:
        n, h, w, c = (self.sizes()[axis] for axis in "nhwc")
        return n, h * self.block, w * self.block, c

    def view(self) -> tuple[Shape, Shape]:
        axes = self.layout.replace("c", "yxc" if self.order == "dcr" else "cyx")
        return tuple(self.sizes()[axis] for axis in axes), tuple(map(axes.index, "nhywxc"))

    def __str__(self) -> str:
        return f"{self.layout} {spell(self.input_shape)} {self.order} {self.block}"


@dataclass(frozen=True)
class Pack(Move):
    """The right side of a product, interleaved unless its blocks are transposed."""

    n0: int
    k0: int
    h0: int
    source_transposed: bool = False

    def sizes(self) -> dict[str, int]:
        k, n = self.input_shape[:: -1 if self.source_transposed else 1]
        counts = {"k": math.ceil(k / self.k0), "n": math.ceil(n / (self.n0 * self.h0))}
        return counts | {"i": self.k0, "j": self.n0 * self.h0}

    @property
    def output_shape(self) -> Shape:
        return self.sizes()["n"], math.prod(self.sizes()[axis] for axis in "kij")

    def view(self) -> tuple[Shape, Shape]:
        axes = "njki" if self.source_transposed else "kinj"
        return tuple(self.sizes()[axis] for axis in axes), tuple(map(axes.index, "nkji"))

    def viewed(self, x: Array) -> Array:
        a, b, c, d = self.view()[0]
        return super().viewed(np.pad(x, [(0, a * b - len(x)), (0, c * d - x.shape[1])]))

    def __str__(self) -> str:
        source = "NxK" if self.source_transposed else "KxN"
        return f"{source} {spell(self.input_shape)} n0 {self.n0} k0 {self.k0} h0 {self.h0}"


@dataclass(frozen=True)
class Elementwise(Operator):
    """A function of NHWC images, by Tilewright's name for it. A cast is to the other float type."""

    function: str
    operand: str = ""  # The second input, if there is one: "tensor", "channel" or "scalar".
    planar: bool = False  # Whether a peer is to take the images channels first.

    @property
    def parameters(self) -> tuple[float, float]:
        """Alpha and beta."""
        usual = {"clamp": (0.0, 6.0), "leaky_relu": (0.01, 0.0), "hard_sigmoid": (1 / 6, 0.5)}
        return usual.get(self.function, (0.0, 0.0))

    @property
    def right_shape(self) -> Shape:
        shapes = {"tensor": self.input_shape, "channel": self.input_shape[-1:], "scalar": (1,)}
        return shapes.get(self.operand, (0,))

    @property
    def output_shape(self) -> Shape:
        return self.input_shape

    @property
    def output_dtype(self) -> str:
        other = "float16" if self.dtype == "float32" else "float32"
        return other if self.function == "cast" else self.dtype

    def trivial(self) -> Operator:
        return replace(self, input_shape=(1, 2, 2, 16))

    def __str__(self) -> str:
        return f"{self.function} {spell(self.input_shape)}" + f" by {self.operand}" * bool(
            self.operand
        )


@dataclass(frozen=True)
class Network(Operator):
    """A whole ONNX model, with its own layout of input and output."""

    name: str

    @property
    def path(self) -> Path:
        return ROOT / f"build/compare/networks/{self.name}.onnx"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Delegated(Network):
    """One that LiteRT runs, through our delegate or its own: MediaPipe's, or else converted."""


@dataclass(frozen=True)
class Exported(Operator):
    """One of the catalogue in `models`, which has inputs of its own."""

    name: str

    def __str__(self) -> str:
        return self.name


def weight_shape(op: Operator) -> Shape:
    return op.weight_shape if isinstance(op, Conv | FullyConnected | MatMul) else (0,)


def tensor_bytes(op: Operator) -> int:
    right = op.right_shape if isinstance(op, Elementwise) else weight_shape(op)
    read = np.dtype(op.dtype).itemsize * (math.prod(op.input_shape) + math.prod(right))
    return read + np.dtype(op.output_dtype).itemsize * math.prod(op.output_shape)


def depth(op: Operator) -> int:
    return op.input_shape[-1] if isinstance(op, MatMul) else math.prod(weight_shape(op)[1:])


def direct_flops(op: Operator) -> int:
    return 2 * math.prod(op.output_shape) * depth(op)


@dataclass(frozen=True)
class Problem:
    """An operator and its data, channels last. Weights and bias are empty where it has none."""

    op: Operator
    x: Array
    weights: Array
    bias: Array
    right: Array = field(default_factory=lambda: np.empty(0))  # Of an elementwise function.

    @staticmethod
    def random(op: Operator) -> "Problem":
        rng = np.random.default_rng(0)
        shapes = op.input_shape, weight_shape(op), weight_shape(op)[:1]
        x, weights, bias = (rng.random(shape, np.float32) - np.float32(0.5) for shape in shapes)
        if isinstance(op, Elementwise):
            # Activations bend within a few units of zero. The right side is safe to divide by.
            x = 8 * x + (4.1 if op.function in ("log", "sqrt", "power") else 0)
            right = rng.uniform(0.5, 1.5, op.right_shape)
            return Problem(op, x.astype(op.dtype), weights, bias, right.astype(op.dtype))
        if isinstance(op, Reduce):
            x += 0.1  # Or a long mean would be all cancellation, and the outputs would not compare.
        if np.dtype(op.dtype).kind != "f":
            x = 200 * x + (0 if op.dtype == "int8" else 128)
            # Weights fill their range, so that a peer whose sums saturate gives a wrong answer.
            weights, bias = (254 * weights).astype(np.int8), (999 * bias).astype(np.int32)
        if op.dtype == "float16" or getattr(op, "half_weights", False):
            weights = weights.astype(np.float16)
        return Problem(
            op, x.astype(op.dtype), weights, bias[: 0 if isinstance(op, MatMul) else None]
        )

    @property
    def quantized_filter(self) -> bool:
        return self.weights.size > 0 and self.weights.dtype == np.int8

    @property
    def weight_scale(self) -> float:
        """Spreads the results of a quantized filter over the type's range."""
        return 0.008 / math.sqrt(depth(self.op))

    def layouts(self) -> list["Problem"]:
        """The forms to offer a peer. Only a function by channel can be faster in either."""
        if isinstance(self.op, Elementwise) and self.op.operand == "channel":
            planar = replace(self.op, planar=True)
            return [self, replace(self, op=planar, right=self.right.reshape(-1, 1, 1))]
        return [self]

    def in_floats(self) -> "Problem":
        """The same filter on f32, which is the fastest that a peer computes f16."""
        if self.weights.size == 0 or self.weights.dtype != np.float16:
            return self
        x, weights = self.x.astype(np.float32), self.weights.astype(np.float32)
        return Problem(replace(self.op, dtype="float32"), x, weights, self.bias)


def aligned(array: Array) -> Array:
    """Returns a dense copy that starts on a cache line, as every library's own tensors do."""
    storage = np.empty(array.size + 64, array.dtype)
    start = -storage.ctypes.data % 64 // array.itemsize
    copy = storage[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def channels_first(array: Array) -> Array:
    return aligned(np.moveaxis(array, -1, 1) if array.ndim == 4 else array)


def channels_last(array: Array) -> Array:
    return np.moveaxis(array, 1, -1)
