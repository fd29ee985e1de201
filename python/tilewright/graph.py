"""Networks of operators, which are fused and run as a whole."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._core import Cancellation, Elementwise, GraphPlan, Operator, Transpose

_INFERRED = -1


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. Arithmetic, slices, `reshape` and `transpose` add nodes, as in NumPy."""

    graph: Graph
    number: int

    # NumPy then leaves `array + value` to this class.
    __array_ufunc__ = None

    def __add__(self, other: Operand) -> Value:
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self.graph.apply("subtract", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self.graph.apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self.graph.apply("divide", self, other)

    def __pow__(self, other: Operand) -> Value:
        return self.graph.apply("power", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Operand) -> Value:
        return -self + other

    def __rtruediv__(self, other: Operand) -> Value:
        return self.graph.apply("divide", other, self)

    def __neg__(self) -> Value:
        return self.graph.apply("negate", self)

    def __abs__(self) -> Value:
        return self.graph.apply("abs", self)

    def __getitem__(self, index: Any) -> Value:
        """Takes slices with positive steps, and at most one `...`."""
        parts = index if isinstance(index, tuple) else (index,)
        if parts.count(...) > 1 or not all(p is ... or isinstance(p, slice) for p in parts):
            raise TypeError("a value takes only slices, and at most one ellipsis")
        ellipsis = parts.index(...) if ... in parts else len(parts)
        number = self.number
        for position, part in enumerate(parts):
            if part is not ... and part != slice(None):
                axis = position if position < ellipsis else position - len(parts)
                stop = sys.maxsize if part.stop is None else part.stop
                step = 1 if part.step is None else part.step
                number = self.graph._core.slice("", number, axis, part.start or 0, stop, step)
        return Value(self.graph, number)

    def reshape(self, *dims: int | None, name: str = "") -> Value:
        """One length may be -1, for what is left over. `None` keeps the length in that place."""
        if any(length is not None and length < _INFERRED for length in dims):
            raise ValueError(f"the shape {dims} has a length under -1")
        lengths = [-2 - axis if length is None else length for axis, length in enumerate(dims)]
        return Value(self.graph, self.graph._core.reshape(name, self.number, lengths))

    def transpose(self, *axes: int) -> Value:
        result: Value = self.graph.apply(Transpose(axes), self)
        return result


Operand = Value | ArrayLike


class Graph:
    """Add inputs, nodes and outputs, then call the graph on arrays of any shapes that it fits."""

    def __init__(self, *, precision: str = "full") -> None:
        """With "fast", every operator has that precision, and otherwise its own."""
        self._core = _core._Graph(precision)

    def input(self, dtype: DTypeLike = np.float32, *, name: str = "") -> Value:
        return Value(self, self._core.input(name, dtype))

    def constant(self, array: ArrayLike) -> Value:
        """Copies the array. A Python number becomes float32."""
        if isinstance(array, int | float):
            array = np.float32(array)
        return Value(self, self._core.constant(array))

    def output(self, *values: Value) -> None:
        for number in self._numbers(values):
            self._core.output(number)

    @overload
    def apply(self, op: str, *inputs: Operand, name: str = "") -> Value: ...
    @overload
    def apply(self, op: Operator, *inputs: Operand, name: str = "") -> Any: ...
    def apply(self, op: Operator | str, *inputs: Operand, name: str = "") -> Any:
        """Adds a node, and returns its value, or two for max pooling with indices.

        A string stands for `Elementwise(op)`. Inputs that are not values become constants.
        """
        operator = Elementwise(op) if isinstance(op, str) else op
        outputs = [Value(self, n) for n in self._core.apply(name, operator, self._numbers(inputs))]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def batch_norm(
        self,
        x: Value,
        mean: ArrayLike,
        variance: ArrayLike,
        scale: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        *,
        epsilon: float = 1e-5,
        axis: int = -1,
        name: str = "",
    ) -> Value:
        """Normalises the channels along `axis`, which counts from the end."""
        (number,) = self._numbers([x])
        moments = mean, variance, scale, bias
        return Value(self, self._core.batch_norm(name, number, *moments, epsilon, axis))

    def concat(self, values: Sequence[Operand], axis: int = -1, *, name: str = "") -> Value:
        return Value(self, self._core.concat(name, self._numbers(values), axis))

    def split(
        self, x: Value, parts: int | Sequence[int], axis: int = -1, *, name: str = ""
    ) -> list[Value]:
        """`parts` is a number of equal parts, or their lengths."""
        (number,) = self._numbers([x])
        return [Value(self, n) for n in self._core.split(name, number, axis, parts)]

    def plan(self, *inputs: ArrayLike, threads: int | None = None) -> GraphPlan:
        """Prepares for inputs like these ahead of the first call, and says what was chosen."""
        return self._core.plan(inputs, threads)

    def __call__(
        self,
        *inputs: ArrayLike,
        out: NDArray[Any] | Sequence[NDArray[Any]] | None = None,
        threads: int | None = None,
        cancellation: Cancellation | None = None,
    ) -> Any:
        """Returns the one output, or a tuple of them. `out` gives dense arrays to write them to."""
        arrays = out if out is None or isinstance(out, list | tuple) else [out]
        outputs = self._core.call(inputs, arrays, threads, cancellation)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _numbers(self, operands: Sequence[Operand]) -> list[int]:
        values = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        if any(value.graph is not self for value in values):
            raise ValueError("a value belongs to another graph")
        return [value.number for value in values]
