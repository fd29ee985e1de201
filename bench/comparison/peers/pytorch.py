"""PyTorch, with the prepacked operators that its compiler uses for frozen models."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from ..operators import (
    Conv,
    FullyConnected,
    MaxPool,
    Mean,
    Problem,
    Window,
    channels_last,
)
from . import Runner

VERSION = str(torch.__version__)
torch.set_grad_enabled(False)


def layers(problem: Problem) -> dict[str, Callable[[], torch.Tensor]]:
    op, data = problem.op, problem.x
    if isinstance(op, Window):
        # PyTorch pads both sides alike, so the odd row and column are added beforehand.
        top, left, bottom, right = op.padding
        extra = (0, 0), (0, bottom - top), (0, right - left), (0, 0)
        data = np.pad(data, extra, constant_values=-np.inf if isinstance(op, MaxPool) else 0)
    x, weights, bias = (torch.tensor(a) for a in (data, problem.weights, problem.bias))
    if x.ndim == 4:
        x = x.permute(0, 3, 1, 2)
    match op:
        case Conv():
            window = [top, left], [op.stride] * 2, [op.dilation] * 2, op.groups
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            packed = reorder(weights.permute(0, 3, 1, 2), *window, x.shape)
            conv = torch.ops.mkldnn._convolution_pointwise.default
            return {"nhwc": partial(conv, x, packed, bias, *window, "none", [], "")}
        case FullyConnected():
            packed = torch.ops.mkl._mkl_reorder_linear_weight(weights, len(x))
            linear = torch.ops.mkl._mkl_linear.default
            return {
                "plain": partial(torch.nn.functional.linear, x, weights, bias),
                "packed": partial(linear, x, packed, weights, bias, len(x)),
            }
        case MaxPool():
            return {"nhwc": partial(torch.max_pool2d, x, op.kernel, op.stride, (top, left))}
        case Mean():
            return {
                "nhwc": partial(torch.mean, x, (2, 3)),
                "nchw": partial(torch.mean, x.contiguous(), (2, 3)),
            }


def prepare(problem: Problem, _threads: int) -> list[Runner]:
    """OMP_NUM_THREADS sets the thread count."""

    def runner(name: str, run: Callable[[], torch.Tensor]) -> Runner:
        return Runner(name, run, lambda: channels_last(run().numpy()))

    return [runner(*layer) for layer in layers(problem).items()]
