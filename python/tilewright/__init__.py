"""CPU operators for neural-network inference, on NumPy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._core import (
    Attention,
    AvgPool2d,
    AvgPool3d,
    Cancellation,
    Cancelled,
    Conv2d,
    Conv3d,
    ConvTranspose2d,
    ConvTranspose3d,
    DepthToSpace,
    Elementwise,
    FullyConnected,
    GraphPlan,
    GroupNorm,
    LayerNorm,
    MatMul,
    MaxPool2d,
    MaxPool3d,
    Operator,
    PackLhs,
    PackRhs,
    Pad,
    Plan,
    Reduce,
    Resize,
    Resize3d,
    Softmax,
    SpaceToDepth,
    Step,
    Transpose,
    UnpackLhs,
    UnpackRhs,
    WinogradInput,
    WinogradOutput,
    WinogradWeights,
    isa,
    winograd_matrices,
)
from .graph import Graph, Value

__version__ = _core._version()
__all__ = [
    "Attention",
    "AvgPool2d",
    "AvgPool3d",
    "Cancellation",
    "Cancelled",
    "Conv2d",
    "Conv3d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "DepthToSpace",
    "Elementwise",
    "FullyConnected",
    "Graph",
    "GraphPlan",
    "GroupNorm",
    "LayerNorm",
    "MatMul",
    "MaxPool2d",
    "MaxPool3d",
    "Operator",
    "PackLhs",
    "PackRhs",
    "Pad",
    "Plan",
    "Reduce",
    "Resize",
    "Resize3d",
    "Softmax",
    "SpaceToDepth",
    "Step",
    "Transpose",
    "UnpackLhs",
    "UnpackRhs",
    "Value",
    "WinogradInput",
    "WinogradOutput",
    "WinogradWeights",
    "burst",
    "isa",
    "winograd_matrices",
]


@contextmanager
def burst() -> Iterator[None]:
    """Keeps worker threads awake between calls, so that each layer of a network starts at once."""
    _core._begin_burst()
    try:
        yield
    finally:
        _core._end_burst()
