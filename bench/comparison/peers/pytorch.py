"""PyTorch, with the prepacked operators that its compiler uses for frozen models."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from ..operators import (
    Array,
    Conv,
    Elementwise,
    FullyConnected,
    MatMul,
    Move,
    Pool,
    Problem,
    Reduce,
    Window,
    channels_last,
)
from . import Runner

VERSION = str(torch.__version__)
torch.set_grad_enabled(False)


Layers = dict[str, Callable[[], torch.Tensor]]


def quantized(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_floating_point() else torch._make_per_tensor_quantized_tensor(x, 1.0, 0)


def window_layers(problem: Problem, op: Window) -> Layers:
    # PyTorch pads both sides alike, so the odd row and column are added beforehand. An average
    # would count those, and takes them from ceil_mode instead.
    top, left, bottom, right = op.padding
    average = isinstance(op, Pool) and op.average
    extra = (0, 0), (0, bottom - top), (0, right - left), (0, 0)
    least = problem.x.min() if isinstance(op, Pool) else 0
    data = problem.x if average else np.pad(problem.x, extra, constant_values=least)
    x = quantized(torch.tensor(data)).permute(0, 3, 1, 2)
    if not isinstance(op, Conv):
        window = x, op.kernel, op.stride, (top, left)
        if average:
            return {
                "nhwc": partial(
                    torch.nn.functional.avg_pool2d, *window, bottom + right > top + left, False
                )
            }
        return {"nhwc": partial(torch.max_pool2d, *window)}
    steps = [top, left], [op.stride] * 2, [op.dilation] * 2, op.groups
    weights = torch.tensor(problem.weights).permute(0, 3, 1, 2)
    packed = torch.ops.mkldnn._reorder_convolution_weight(weights, *steps, x.shape)
    conv = torch.ops.mkldnn._convolution_pointwise.default
    return {"nhwc": partial(conv, x, packed, torch.tensor(problem.bias), *steps, "none", [], "")}


def function_layer(problem: Problem, op: Elementwise) -> Callable[[], torch.Tensor]:
    x, right = torch.tensor(problem.x), torch.tensor(problem.right)
    y = torch.empty(op.output_shape, dtype=getattr(torch, op.output_dtype))
    alpha, beta = op.parameters
    functions = torch._C._nn  # Unlike torch.nn.functional's, these take an output.
    special: Layers = {
        "cast": partial(y.copy_, x),
        "prelu": partial(torch.prelu, x.flatten(0, 2), right),
        "clamp": partial(torch.clamp, x, alpha, beta, out=y),
        "relu": partial(torch.clamp_min, x, 0, out=y),
        "leaky_relu": partial(functions.leaky_relu, x, alpha, out=y),
        "gelu_tanh": partial(functions.gelu, x, approximate="tanh", out=y),
    }
    if op.function in special:
        return special[op.function]
    names = {"min": "minimum", "max": "maximum", "power": "pow", "negate": "neg"}
    name = names.get(op.function, op.function.replace("_", ""))
    function = getattr(torch, name, None) or getattr(functions, name)
    return partial(function, *([x, right] if op.operand else [x]), out=y)


def layers(problem: Problem) -> Layers:
    op = problem.op
    x, weights, bias = (torch.tensor(a) for a in (problem.x, problem.weights, problem.bias))
    match op:
        case Window():
            return window_layers(problem, op)
        case Elementwise():
            return {"plain": function_layer(problem, op)}
        case FullyConnected():
            packed = torch.ops.mkl._mkl_reorder_linear_weight(weights, len(x))
            linear = torch.ops.mkl._mkl_linear.default
            return {
                "plain": partial(torch.nn.functional.linear, x, weights, bias),
                "packed": partial(linear, x, packed, weights, bias, len(x)),
            }
        case MatMul():
            right = weights.mT if op.transposed else weights
            return {"plain": partial(torch.matmul, x, right, out=torch.empty(op.output_shape))}
        case Reduce(kind="mean"):
            return {"plain": partial(torch.mean, quantized(x), op.axes)}
        case Reduce():
            return {"plain": partial(getattr(torch, f"a{op.kind}"), x, op.axes)}
        case Move():
            view = torch.tensor(op.viewed(problem.x)).permute(op.view()[1])
            return {"plain": partial(torch.empty(view.shape, dtype=view.dtype).copy_, view)}
    raise NotImplementedError


def prepare(problem: Problem, _threads: int) -> list[Runner]:
    """OMP_NUM_THREADS sets the thread count."""

    def output(run: Callable[[], torch.Tensor]) -> Array:
        y = run()
        array: Array = (y.int_repr() if y.is_quantized else y).numpy()
        return channels_last(array) if isinstance(problem.op, Window) else array

    return [Runner(name, run, partial(output, run)) for name, run in layers(problem).items()]
