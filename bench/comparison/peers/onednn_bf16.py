"""oneDNN with its input, weights and output in bf16. Converting them is not timed."""

from dataclasses import replace

import numpy as np

from ..operators import Array, Problem
from . import Runner, onednn

VERSION = onednn.VERSION


def to_bf16(x: Array) -> Array:
    return ((x.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def with_f32_output(runner: Runner) -> Runner:
    return replace(runner, output=lambda: (runner.output().astype(np.uint32) << 16).view("f4"))


def prepare(problem: Problem, threads: int) -> list[Runner]:
    op = replace(problem.op, dtype="uint16")
    rounded = Problem(op, *map(to_bf16, (problem.x, problem.weights, problem.bias)))
    return [with_f32_output(runner) for runner in onednn.prepare(rounded, threads)]
