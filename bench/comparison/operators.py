"""The operators under test, described without reference to any library."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Shape = tuple[int, ...]
Pair = tuple[int, int]


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class Window:
    """A window over an NHWC input. Padding is "same" or none, which is all that LiteRT has."""

    input_shape: Shape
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
class MaxPool(Window):
    pass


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

    def __str__(self) -> str:
        groups = f" g{self.groups}" if self.groups > 1 else ""
        return f"{super().__str__()}{groups} to {self.outputs}"


@dataclass(frozen=True)
class FullyConnected:
    input_shape: Shape
    outputs: int

    @property
    def weight_shape(self) -> Shape:
        return self.outputs, self.input_shape[1]

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[0], self.outputs

    def __str__(self) -> str:
        return spell((*self.input_shape, self.outputs))


@dataclass(frozen=True)
class Mean:
    """The mean over the height and width of an NHWC input."""

    input_shape: Shape

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[0], self.input_shape[3]

    def __str__(self) -> str:
        return spell(self.input_shape)


Operator = Conv | FullyConnected | MaxPool | Mean

# So little work that their time is a library's cost per call.
TRIVIAL: dict[type, Operator] = {
    Conv: Conv((1, 2, 2, 16), (1, 1), outputs=16),
    FullyConnected: FullyConnected((2, 16), 16),
    MaxPool: MaxPool((1, 2, 2, 16), (2, 2), stride=2),
    Mean: Mean((1, 2, 2, 16)),
}


def weight_shape(op: Operator) -> Shape:
    return op.weight_shape if isinstance(op, Conv | FullyConnected) else (0,)


def tensor_bytes(op: Operator) -> int:
    return 4 * sum(map(math.prod, (op.input_shape, weight_shape(op), op.output_shape)))


def direct_flops(op: Operator) -> int:
    return 2 * math.prod(op.output_shape) * math.prod(weight_shape(op)[1:])


@dataclass(frozen=True)
class Problem:
    """An operator and its data, channels last. Weights and bias are empty where it has none."""

    op: Operator
    x: Array
    weights: Array
    bias: Array

    @staticmethod
    def random(op: Operator) -> "Problem":
        rng = np.random.default_rng(0)
        shapes = op.input_shape, weight_shape(op), weight_shape(op)[:1]
        return Problem(op, *(rng.random(shape, np.float32) - np.float32(0.5) for shape in shapes))


def aligned(array: Array) -> Array:
    """Returns a dense copy that starts on a cache line, as every library's own tensors do."""
    storage = np.empty(array.size + 16, np.float32)
    start = -storage.ctypes.data % 64 // 4
    copy = storage[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def channels_first(array: Array) -> Array:
    return aligned(np.moveaxis(array, -1, 1) if array.ndim == 4 else array)


def channels_last(array: Array) -> Array:
    return np.moveaxis(array, 1, -1)
