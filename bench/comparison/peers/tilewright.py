"""Tilewright, through its Python package."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tilewright as tw
from onnxruntime import InferenceSession
from tilewright.onnxruntime import PROVIDER, add_provider

from ..models import Model
from ..operators import (
    Array,
    Conv,
    Delegated,
    DepthToSpace,
    Elementwise,
    FullyConnected,
    MatMul,
    Pack,
    Pool,
    Problem,
    Reduce,
    Transpose,
    aligned,
)
from . import Plan, Runner, onnxruntime

VERSION = tw.__version__
ISA = tw.isa()


def prepare(problem: Problem, threads: int, algorithm: str = "auto") -> list[Runner]:
    layer: tw.Operator
    options: dict[str, Any] = {}
    if problem.quantized_filter:
        options = {
            "input_quant": (1, 0),
            "weight_scales": problem.weight_scale,
            "output_quant": (1, 0),
        }
    if algorithm == "f32":
        problem = problem.in_floats()
    elif algorithm == "fast":
        options["precision"] = algorithm
    elif algorithm not in ("auto", "defaults"):
        options["algorithm"] = algorithm
    right = None
    match op := problem.op:
        case Conv():
            layer = tw.Conv2d(
                problem.weights,
                problem.bias,
                stride=op.stride,
                padding=op.padding,
                dilation=op.dilation,
                groups=op.groups,
                warm_weights=algorithm != "defaults",
                **options,
            )
        case FullyConnected():
            layer = tw.FullyConnected(problem.weights, problem.bias, **options)
        case MatMul():
            layer, right = tw.MatMul(transpose_right=op.transposed), aligned(problem.weights)
        case Elementwise():
            if not hasattr(tw, "Elementwise"):  # A baseline may be older than it.
                raise NotImplementedError
            alpha, beta = op.parameters
            layer = tw.Elementwise(op.function, alpha=alpha, beta=beta, dtype=op.output_dtype)
            right = aligned(problem.right) if op.operand else None
        case Pool():
            pool = tw.AvgPool2d if op.average else tw.MaxPool2d
            layer = pool(op.kernel, stride=op.stride, padding=op.padding)
        case Reduce():
            layer = tw.Reduce(op.kind, op.axes, keep_dims=True)
        case Transpose():
            layer = tw.Transpose(op.perm)
        case DepthToSpace():
            layer = tw.DepthToSpace(op.block, order=op.order, input_layout=op.layout)
        case Pack():
            flags = {"transpose": op.k0 > 1, "source_transposed": op.source_transposed}
            layer = tw.PackRhs(op.n0, op.k0, op.h0, interleave=op.k0 == 1, **flags)
    x, y = aligned(problem.x), aligned(np.zeros(op.output_shape, op.output_dtype))
    plan = layer.plan(x, right, threads=threads)
    return [
        Runner(
            "nhwc",
            lambda: layer(x, right, out=y, threads=threads),
            lambda: y,
            scope=tw.burst,
            plan=Plan(plan.algorithm, plan.kernel, plan.multiply_adds, plan.workspace_bytes),
        )
    ]


def prepare_network(path: Path, x: Array, threads: int) -> Runner:
    runner = onnxruntime.prepare_network(path, x, threads, add_provider)
    return replace(runner, plan=Plan("provider", "", 0, 0))


def prepare_delegated(op: Delegated, threads: int) -> Runner:
    from tilewright.litert import delegate  # which a baseline may lack

    from . import xnnpack

    runner = xnnpack.prepare_delegated(op, threads, [delegate()])
    return replace(runner, plan=Plan("delegate", "", 0, 0))


def prepare_model(model: Model, threads: int, precision: str = "full") -> Runner:
    options = onnxruntime.model_options(threads)
    # A baseline may be older than this option.
    add_provider(options) if precision == "full" else add_provider(options, precision=precision)
    # The profile of the first run names the partitions. The timed runs are not profiled.
    with TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = InferenceSession(model.path, options, enable_fallback=False)
        runner = onnxruntime.model_runner(session, model)
        events = json.loads(Path(session.end_profiling()).read_text())
    partitions = {e["name"] for e in events if e.get("args", {}).get("provider") == PROVIDER}
    return replace(runner, plan=Plan("provider", "", 0, 0, len(partitions)))
