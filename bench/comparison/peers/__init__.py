"""The libraries that are timed.

Each has a module, imported only in that library's own process, which defines `VERSION` and
`prepare(problem, threads) -> list[Runner]`. The runners are the library's ways to solve the
problem, and the fastest counts. They must share one thread pool, or an idle one would spin while
another is timed. All of them repeat one layer on the same buffers, so caches are equally warm.
One that runs whole models also defines `prepare_network(path, x, threads) -> Runner`, and one
that takes them as they were exported defines `prepare_model(model, threads) -> Runner`. A delegate
of LiteRT defines `prepare_delegated(op, threads) -> Runner`.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from ..operators import Array


@dataclass(frozen=True)
class Plan:
    algorithm: str
    kernel: str
    multiply_adds: float
    workspace_bytes: int
    partitions: int | None = None  # Of a model that runs through the provider.


@dataclass(frozen=True)
class Runner:
    name: str
    run: Callable[[], object]
    output: Callable[[], Array]  # Channels last; not timed.
    calls: int = 1  # Calls into the library per run.
    profiled: Callable[[], float] = lambda: math.inf  # The layer's seconds, by its own profiler.
    scope: Callable[[], AbstractContextManager[object]] = nullcontext  # Surrounds the timed runs.
    plan: Plan | None = None


@dataclass(frozen=True)
class Peer:
    direct: bool = False  # Never convolves by Winograd's method.
    cappable: bool = False  # Obeys AVX2_CAP.
    quantizes: bool = False  # Is timed on quantized convolution and fully connected.
    conda: bool = False  # Lives in the conda environment.


OURS = "tilewright"  # "tilewright:NAME" is ours with a forced convolution algorithm.
BASELINE = "baseline"  # Another build of ours, which is not a peer.
HOST = "onnxruntime"
FAST = "tilewright:fast"
# These are not peers, because they compute in less than f32. OpenVINO does so on some CPUs.
OPENVINO_DEFAULT, ONEDNN_BF16 = "openvino_default", "onednn_bf16"
REDUCED = {FAST: OURS, OPENVINO_DEFAULT: "openvino", ONEDNN_BF16: "onednn"}  # With their libraries.
MEMCPY = "memcpy"
PEERS = {
    "xnnpack": Peer(direct=True, quantizes=True),
    "onednn": Peer(direct=True, cappable=True, quantizes=True, conda=True),
    "onnxruntime": Peer(direct=True, quantizes=True),
    "ncnn": Peer(quantizes=True),
    "pytorch": Peer(cappable=True, conda=True),
    "mnn": Peer(),
    "openvino": Peer(cappable=True),
}

AVX2_CAP = {
    "TILEWRIGHT_MAX_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
