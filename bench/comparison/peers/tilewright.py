"""Tilewright, through its Python package."""

import importlib.metadata

import numpy as np
import tilewright as tw

from ..operators import Conv, FullyConnected, MaxPool, Mean, Problem, aligned
from . import Plan, Runner

VERSION = getattr(tw, "__version__", None) or importlib.metadata.version("tilewright")
ISA = tw.isa()


def prepare(problem: Problem, threads: int, algorithm: str = "auto") -> list[Runner]:
    match op := problem.op:
        case Conv():
            layer = tw.Conv2d(
                problem.weights,
                problem.bias,
                stride=op.stride,
                padding=op.padding,
                dilation=op.dilation,
                groups=op.groups,
                algorithm=algorithm,
                warm_weights=True,
            )
        case FullyConnected():
            layer = tw.FullyConnected(problem.weights, problem.bias)
        case MaxPool():
            layer = tw.MaxPool2d(op.kernel, stride=op.stride, padding=op.padding)
        case Mean():
            layer = tw.Reduce("mean", axes=(1, 2))
    x, y = aligned(problem.x), aligned(np.zeros(op.output_shape, np.float32))
    plan = layer.plan(x, threads=threads)
    return [
        Runner(
            algorithm,
            lambda: layer(x, out=y, threads=threads),
            lambda: y,
            scope=tw.burst,
            plan=Plan(plan.algorithm, plan.kernel, plan.multiply_adds, plan.workspace_bytes),
        )
    ]
