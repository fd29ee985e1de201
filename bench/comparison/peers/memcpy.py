"""Not a peer but a limit: a plain copy of as many bytes as the output has."""

import ctypes
import platform
from functools import partial

import numpy as np

from ..operators import Problem, aligned
from . import Runner

VERSION = " ".join(platform.libc_ver())


def prepare(problem: Problem, _threads: int) -> list[Runner]:
    x, y = (aligned(np.ones(problem.op.output_shape, problem.op.dtype)) for _ in range(2))
    copy = partial(ctypes.memmove, y.ctypes.data, x.ctypes.data, y.nbytes)
    return [Runner("copy", copy, lambda: np.stack([x, y]))]
