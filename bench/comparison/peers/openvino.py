"""OpenVINO. Its own profiler tells what part of a run is layout conversion."""

import sys

# Importing OpenVINO sends usage statistics unless this module is absent.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

from ..operators import MaxPool, Mean, Problem, channels_first, channels_last  # noqa: E402
from . import Runner  # noqa: E402
from .onnx_model import build_model  # noqa: E402

VERSION = ov.__version__.split("-")[0]
CORE = ov.Core()
CONFIG = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_PRECISION_HINT": "f32",
    "PERF_COUNT": True,
    "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
    "ENABLE_CPU_PINNING": False,  # No other library is tied to a core, which may be busy.
}


def runner(problem: Problem, threads: int, nhwc: bool) -> Runner:
    model = CORE.read_model(build_model(problem))
    if nhwc:
        steps = ov.preprocess.PrePostProcessor(model)
        for port in steps.input(), steps.output():
            port.tensor().set_layout(ov.Layout("NHWC"))
            port.model().set_layout(ov.Layout("NCHW"))
        model = steps.build()
    compiled = CORE.compile_model(model, "CPU", CONFIG | {"INFERENCE_NUM_THREADS": threads})
    request = compiled.create_infer_request()
    request.get_input_tensor().data[...] = problem.x if nhwc else channels_first(problem.x)

    def layer_share() -> float:
        times = [(node.node_type, node.real_time) for node in request.profiling_info]
        total = sum(time.total_seconds() for _, time in times)
        layer = sum(t.total_seconds() for kind, t in times if kind not in ("Reorder", "Transpose"))
        return float(layer / total) if layer else 1.0

    y = request.get_output_tensor()
    return Runner(
        "nhwc" if nhwc else "nchw",
        lambda: request.infer(share_outputs=True),
        lambda: y.data if nhwc else channels_last(y.data),
        layer_share=layer_share,
    )


def prepare(problem: Problem, threads: int) -> list[Runner]:
    # A convolution chooses its layout itself, but pooling follows that of its input.
    layouts = [True, False] if isinstance(problem.op, MaxPool | Mean) else [problem.x.ndim == 4]
    return [runner(problem, threads, nhwc) for nhwc in layouts]
