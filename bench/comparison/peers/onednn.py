"""oneDNN: one primitive, in each layout for which it has an optimised implementation."""

import ctypes
import sys
import weakref
from functools import partial

import numpy as np

from ..operators import (
    Array,
    Conv,
    Elementwise,
    FullyConnected,
    Move,
    Operator,
    Pool,
    Problem,
    Reduce,
    Shape,
    Window,
    aligned,
)
from . import Runner

SHIM = ctypes.CDLL(f"{sys.prefix}/lib/libonednn_shim.so")
SHIM.version.restype = ctypes.POINTER(ctypes.c_int)
SHIM.create.restype = SHIM.create_reorder.restype = SHIM.create_function.restype = ctypes.c_void_p
VERSION = ".".join(map(str, SHIM.version()[:3]))
# dnnl_data_type_t. NumPy has no bf16, so its bits pass as uint16.
TYPES = {"float16": 1, "uint16": 2, "float32": 3, "int8": 5, "uint8": 6}


def ways(op: Operator) -> list[tuple[str, str]]:
    """Primitives, and the layouts to try them in."""
    match op:
        case Conv():
            return [("convolution", "any"), ("convolution", "blocked")]
        case FullyConnected():
            return [("inner_product", "any"), ("matmul", "any")]
        case Pool():
            name = "average_pool" if op.average else "max_pool"
            return [(name, layout) for layout in ("nhwc", "blocked", "nchw")]
        case Reduce():
            pool = "average_pool" if op.kind == "mean" else "max_pool"
            pools = [(pool, "nhwc"), (pool, "blocked")] * op.is_global_pool
            return [*pools, (op.kind, "nhwc"), *[(op.kind, "nchw")] * op.is_global_pool]
    raise NotImplementedError


class Request(ctypes.Structure):
    _fields_ = (
        ("names", ctypes.c_char_p * 2),
        ("data", ctypes.c_void_p * 4),
        ("sizes", ctypes.c_int64 * 18),
        ("weight_scale", ctypes.c_float),
    )


class FunctionRequest(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_char_p),
        ("data", ctypes.c_void_p * 3),
        ("sizes", ctypes.c_int64 * 10),
        ("parameters", ctypes.c_float * 2),
    )


def nchw(shape: Shape) -> Shape:
    return shape[0], shape[-1], *(*shape[1:-1], 1, 1)[:2]


def runner(problem: Problem, primitive: str, layout: str) -> Runner | None:
    op, y = problem.op, np.zeros(problem.op.output_shape, problem.op.dtype)
    sizes = nchw(op.input_shape) + nchw(op.output_shape)
    if isinstance(op, Window):
        sizes += (*op.kernel, *op.padding, op.stride, op.dilation)
    else:
        sizes += (*sizes[2:4], 0, 0, 0, 0, 1, 1)  # One window covers the whole input.
    sizes += (op.groups if isinstance(op, Conv) else 1, TYPES[op.dtype])
    # It adds the bias after scaling.
    bias = (
        (problem.bias * problem.weight_scale).astype("f4")
        if problem.quantized_filter
        else problem.bias
    )
    data = tuple(array.ctypes.data for array in (problem.x, problem.weights, bias, y))
    request = Request((primitive.encode(), layout.encode()), data, sizes, problem.weight_scale)
    return wrap(f"{primitive} {layout}", SHIM.create(ctypes.byref(request)), y)


def reorder(op: Move, x: Array) -> Runner | None:
    view = aligned(op.viewed(x)).transpose(op.view()[1])
    y = aligned(np.zeros(view.shape, x.dtype))
    tables = (np.array(t) for t in (view.shape, np.array([view.strides, y.strides]) // x.itemsize))
    # Elements only move, so f16 passes as bf16, which every CPU's reorders take.
    element = TYPES["uint16" if op.dtype == "float16" else op.dtype]
    pointers = (array.ctypes for array in (*tables, view, y))
    return wrap("reorder", SHIM.create_reorder(view.ndim, element, *pointers), y, view)


def function(problem: Problem, op: Elementwise) -> Runner | None:
    x, right = aligned(problem.x), aligned(problem.right)
    y = aligned(np.zeros(op.output_shape, op.output_dtype))
    # Its forms of these functions are more general than ours.
    fixed = {"silu": (1.0, 0.0), "hard_swish": (1 / 6, 0.5), "negate": (-1.0, 0.0)}
    name, parameters = op.function, fixed.get(op.function, op.parameters)
    if (op.function, op.operand) == ("power", "scalar"):
        name, parameters = "scalar_power", (1.0, float(right[0]))
    right_dims = nchw(right.shape if right.ndim == 4 else (1, max(right.size, 1)))
    sizes = *nchw(x.shape), *right_dims, TYPES[op.dtype], TYPES[op.output_dtype]
    data = tuple(array.ctypes.data for array in (x, right, y))
    request = FunctionRequest(name.encode(), data, sizes, parameters)
    return wrap(name, SHIM.create_function(ctypes.byref(request)), y, x, right)


def wrap(name: str, address: int | None, *arrays: Array) -> Runner | None:
    """Keeps the arrays alive. The first is the output."""
    if not address:
        return None
    layer = ctypes.c_void_p(address)

    def output() -> Array:
        SHIM.store_output(layer)
        return arrays[0]

    weakref.finalize(output, SHIM.destroy, layer)
    return Runner(name, partial(SHIM.run, layer), output)


def prepare(problem: Problem, _threads: int) -> list[Runner]:
    """OMP_NUM_THREADS sets the thread count."""
    match op := problem.op:
        case Move():
            runners = [reorder(op, problem.x)]
        case Elementwise():
            runners = [function(problem, op)]
        case _:
            runners = [runner(problem, *way) for way in ways(op)]
    return [found for found in runners if found]
