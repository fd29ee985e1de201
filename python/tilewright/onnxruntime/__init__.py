"""Tilewright as an execution provider of ONNX Runtime."""

import functools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import onnxruntime

__all__ = ["PROVIDER", "Placement", "add_provider", "explain", "library_path"]

PROVIDER = "TilewrightExecutionProvider"
_registering = threading.Lock()


def library_path() -> str:
    """The provider's shared library, which C++ programs can register too."""
    path = Path(__file__).with_name("libtilewright_onnxruntime.so")
    if not path.exists():
        raise RuntimeError(
            "Tilewright was built without ONNX Runtime's headers, and so has no provider. Put "
            "micromamba, mamba or conda on the PATH, which fetches them, and install it again."
        )
    return str(path)


@functools.cache
def _devices() -> list[onnxruntime.OrtEpDevice]:
    onnxruntime.register_execution_provider_library(PROVIDER, library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]


def _add(session_options: onnxruntime.SessionOptions, **options: str) -> None:
    with _registering:
        devices = _devices()
    options["threads"] = str(session_options.intra_op_num_threads)
    session_options.add_provider_for_devices(devices, options)


def add_provider(session_options: onnxruntime.SessionOptions) -> None:
    """Sessions with these options run on Tilewright where they can, and on the CPU provider
    elsewhere. Set `intra_op_num_threads` first, and give the session no `providers`."""
    _add(session_options)


@dataclass(frozen=True)
class Placement:
    node: str
    operator: str
    reason: str | None  # Why the node is left to the host; None if it runs on Tilewright.


def explain(
    model: str | os.PathLike[str] | bytes, session_options: onnxruntime.SessionOptions | None = None
) -> tuple[onnxruntime.InferenceSession, list[Placement]]:
    """A session with the provider added, and where each node of the optimised model runs."""
    session_options = session_options or onnxruntime.SessionOptions()
    with NamedTemporaryFile() as report:
        _add(session_options, report=report.name)
        session = onnxruntime.InferenceSession(model, session_options, enable_fallback=False)
        fields: Iterator[str] = iter(report.read().decode(errors="replace").split("\0")[:-1])
    graphs: dict[str, list[Placement]] = {}
    for graph in fields:  # The last pass over each is the one that counts.
        count = int(next(fields))
        graphs[graph] = [
            Placement(next(fields), next(fields), next(fields) or None) for _ in range(count)
        ]
    return session, [placement for nodes in graphs.values() for placement in nodes]
