"""OpenVINO. Where it insists on converting layouts, its own profiler times the layer alone."""

import math
import sys

# Importing OpenVINO sends usage statistics unless this module is absent.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov

from ..models import Model
from ..operators import Elementwise, Move, Problem, Reduce, channels_last
from . import Runner
from .onnx_model import build_model, is_planar, model_input, right_input

VERSION = ov.__version__.split("-")[0]
CORE = ov.Core()
CONFIG = {
    "PERFORMANCE_HINT": "LATENCY",
    "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
    "ENABLE_CPU_PINNING": False,  # No other library is tied to a core, which may be busy.
}
F32 = {"INFERENCE_PRECISION_HINT": "f32"}


def runner(problem: Problem, threads: int, nhwc: bool, precision: dict[str, str]) -> Runner:
    model = CORE.read_model(build_model(problem))
    if nhwc:
        steps = ov.preprocess.PrePostProcessor(model)
        for port in steps.input(), steps.output():
            port.tensor().set_layout(ov.Layout("NHWC"))
            port.model().set_layout(ov.Layout("NCHW"))
        model = steps.build()
    config = CONFIG | precision | {"PERF_COUNT": True, "INFERENCE_NUM_THREADS": threads}
    compiled = CORE.compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    request.get_input_tensor(0).data[...] = problem.x if nhwc else model_input(problem)

    for right in right_input(problem).values():
        request.get_input_tensor(1).data[...] = right

    def profiled() -> float:
        nodes = [n for n in request.profiling_info if n.node_type not in ("Reorder", "Transpose")]
        return sum(node.real_time.total_seconds() for node in nodes) or math.inf

    y = request.get_output_tensor()
    return Runner(
        "nhwc" if nhwc else "nchw",
        lambda: request.infer(share_outputs=True),
        lambda: channels_last(y.data) if is_planar(problem) and not nhwc else y.data,
        profiled=(lambda: math.inf) if isinstance(problem.op, Move | Elementwise) else profiled,
    )


def prepare(problem: Problem, threads: int, precision: dict[str, str] = F32) -> list[Runner]:
    if isinstance(problem.op, Elementwise):
        return [runner(each, threads, False, precision) for each in problem.layouts()]
    # Other layers choose their layout themselves, but a mean follows that of its input.
    planar = is_planar(problem)
    layouts = [True, False] if planar and isinstance(problem.op, Reduce) else [planar]
    return [runner(problem, threads, nhwc, precision) for nhwc in layouts]


def prepare_model(model: Model, threads: int, precision: dict[str, str] = F32) -> Runner:
    config = CONFIG | precision | {"INFERENCE_NUM_THREADS": threads}
    request = CORE.compile_model(model.path, "CPU", config).create_infer_request()
    request.infer(model.inputs())  # The request keeps a copy of the inputs for later runs.
    return Runner(
        "request",
        lambda: request.infer(share_outputs=True),
        lambda: request.get_output_tensor(0).data,
    )
