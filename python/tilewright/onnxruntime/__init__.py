"""Tilewright as an execution provider of ONNX Runtime."""

import os
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

__all__ = ["PROVIDER", "Placement", "add_provider", "explain", "library_path"]

PROVIDER = "TilewrightExecutionProvider"
_OPTION_PREFIX = f"ep.{PROVIDER.lower()}."
_registering = threading.Lock()


def library_path() -> str:
    """The provider's shared library, which C++ programs can register too."""
    path = Path(__file__).with_name("libtilewright_onnxruntime.so")
    if not path.exists():
        raise RuntimeError(
            "Tilewright was built without ONNX Runtime's headers, and so has no provider. Install "
            "it again with pip, on a machine that reaches conda-forge, which has them."
        )
    return str(path)


def _devices(provider: str) -> list[onnxruntime.OrtEpDevice]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider]


def _entry(session_options: onnxruntime.SessionOptions, key: str) -> str | None:
    try:
        return str(session_options.get_session_config_entry(key))
    except RuntimeError:
        return None


def add_provider(
    session_options: onnxruntime.SessionOptions,
    *,
    exclude: Iterable[str] = (),
    force: bool = False,
    precision: str = "full",
) -> None:
    """Sessions with these options run on Tilewright where that should be faster, or with `force`
    wherever they can. The CPU provider runs the rest, and nodes of the types in `exclude`. Call
    this last, and give the session no `providers`. The "fast" precision has about f16's accuracy."""
    if precision not in ("full", "fast"):
        raise ValueError(f"precision is {precision!r}: it must be 'full' or 'fast'")
    options = {"threads": str(session_options.intra_op_num_threads), "precision": precision}
    if force:
        options["force"] = "1"
    if excluded := exclude if isinstance(exclude, str) else ",".join(exclude):
        options["exclude"] = excluded
    if session_options.optimized_model_filepath:
        options["saves_model"] = "1"
    if "saves_model" in options or _entry(session_options, "ep.context_enable") == "1":
        warnings.warn("a session that saves its model runs without Tilewright", stacklevel=2)

    if _entry(session_options, _OPTION_PREFIX + "threads") is not None:
        # The host refuses a provider that is added twice.
        for key, value in options.items():
            if _entry(session_options, _OPTION_PREFIX + key) != value:
                session_options.add_session_config_entry(_OPTION_PREFIX + key, value)
        return
    # Devices are not kept, since they die if the caller unregisters the library.
    with _registering:
        if not _devices(PROVIDER):
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())
        session_options.add_provider_for_devices(_devices(PROVIDER), options)
    # The host warns of the nodes that it runs itself, unless its own provider is asked for.
    if _entry(session_options, "session.disable_cpu_ep_fallback") != "1":
        session_options.add_provider_for_devices(_devices("CPUExecutionProvider")[:1], {})


@dataclass(frozen=True)
class Placement:
    node: str
    operator: str
    reason: str | None  # Why the node is left to the host; None if it runs on Tilewright.


def _report_path(session_options: onnxruntime.SessionOptions) -> Path:
    """An option cannot be taken back, so the file that it names lasts as long as the options."""
    key = _OPTION_PREFIX + "report"
    if (path := _entry(session_options, key)) is None:
        descriptor, path = tempfile.mkstemp(prefix="tilewright-")
        os.close(descriptor)
        weakref.finalize(session_options, Path(path).unlink, missing_ok=True)
        session_options.add_session_config_entry(key, path)
    return Path(path)


def _read_placements(report: bytes) -> list[Placement]:
    fields = iter(report.decode(errors="replace").split("\0")[:-1])
    graphs: dict[str, list[Placement]] = {}
    for graph in fields:
        count = int(next(fields))
        nodes = [Placement(next(fields), next(fields), next(fields) or None) for _ in range(count)]
        # The host asks again after it expands a function. What it has compiled by then comes back
        # as a node for each partition, and any other earlier answer no longer counts.
        others = [node for node in nodes if not node.operator.startswith(PROVIDER)]
        earlier = graphs.get(graph, []) if others != nodes else []
        graphs[graph] = [node for node in earlier if node.reason is None] + others
    return [placement for nodes in graphs.values() for placement in nodes]


def explain(
    model: str | os.PathLike[str] | bytes,
    session_options: onnxruntime.SessionOptions | None = None,
    *,
    exclude: Iterable[str] = (),
    force: bool = False,
    precision: str = "full",
) -> tuple[onnxruntime.InferenceSession, list[Placement]]:
    """A session with the provider added, and where each node of the optimised model runs."""
    session_options = session_options or onnxruntime.SessionOptions()
    add_provider(session_options, exclude=exclude, force=force, precision=precision)
    with _report_path(session_options).open("a+b") as report:
        session = onnxruntime.InferenceSession(model, session_options, enable_fallback=False)
        return session, _read_placements(report.read())
