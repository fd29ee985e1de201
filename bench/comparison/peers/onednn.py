"""oneDNN: one primitive, in each layout for which it has an optimised implementation."""

import ctypes
import sys
import weakref
from functools import partial

import numpy as np

from ..operators import Array, Conv, FullyConnected, MaxPool, Mean, Problem, Shape, Window
from . import Runner

SHIM = ctypes.CDLL(f"{sys.prefix}/lib/libonednn_shim.so")
SHIM.version.restype = ctypes.POINTER(ctypes.c_int)
SHIM.create.restype = ctypes.c_void_p
VERSION = ".".join(map(str, SHIM.version()[:3]))
WAYS: dict[type, list[tuple[str, str]]] = {
    Conv: [("convolution", "any"), ("convolution", "blocked")],
    FullyConnected: [("inner_product", "any"), ("matmul", "any")],
    MaxPool: [("max_pool", layout) for layout in ("nhwc", "blocked", "nchw")],
    Mean: [("average_pool", "nhwc"), ("average_pool", "blocked"), ("reduction", "nchw")],
}


class Request(ctypes.Structure):
    _fields_ = (
        ("names", ctypes.c_char_p * 2),
        ("data", ctypes.c_void_p * 4),
        ("sizes", ctypes.c_int64 * 17),
    )


def nchw(shape: Shape) -> Shape:
    return shape[0], shape[-1], *(shape[1:3] if len(shape) == 4 else (1, 1))


def runner(problem: Problem, primitive: str, layout: str) -> Runner | None:
    op, y = problem.op, np.zeros(problem.op.output_shape, np.float32)
    sizes = nchw(op.input_shape) + nchw(op.output_shape)
    if isinstance(op, Window):
        sizes += (*op.kernel, *op.padding, op.stride, op.dilation)
    else:
        sizes += (*sizes[2:4], 0, 0, 0, 0, 1, 1)  # One window covers the whole input.
    sizes += (op.groups if isinstance(op, Conv) else 1,)
    data = tuple(array.ctypes.data for array in (problem.x, problem.weights, problem.bias, y))
    request = Request((primitive.encode(), layout.encode()), data, sizes)
    layer = ctypes.c_void_p(SHIM.create(ctypes.byref(request)))
    if not layer:
        return None

    def output() -> Array:
        SHIM.store_output(layer)
        return y

    weakref.finalize(output, SHIM.destroy, layer)
    return Runner(f"{primitive} {layout}", partial(SHIM.run, layer), output)


def prepare(problem: Problem, _threads: int) -> list[Runner]:
    """OMP_NUM_THREADS sets the thread count."""
    return [found for way in WAYS[type(problem.op)] if (found := runner(problem, *way))]
