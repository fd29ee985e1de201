"""ONNX Runtime: its optimised graph, less the conversions to and from its blocked layout."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from timeit import repeat
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from ..models import Model
from ..operators import Array, Elementwise, Problem, aligned, channels_last
from . import Runner
from .onnx_model import build_model, is_planar, model_input, right_input, tensor

VERSION = ort.__version__


def load(model: bytes, threads: int = 1, save_as: str = "") -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.optimized_model_filepath = save_as
    if not save_as:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def subgraph(model: onnx.ModelProto, nodes: list[onnx.NodeProto], x: Array) -> bytes:
    """Returns a model of consecutive nodes alone, with input x."""
    constants = [c for c in model.graph.initializer if any(c.name in n.input for n in nodes)]
    ends = [tensor(nodes[0].input[0], x)], [tensor(nodes[-1].output[0], x, shaped=False)]
    ends[0].extend(model.graph.input[1:])
    graph = onnx.helper.make_graph(nodes, "part", *ends, constants)
    part = onnx.helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    return bytes(part.SerializeToString())


def runner(problem: Problem, threads: int) -> Runner:
    with NamedTemporaryFile(suffix=".onnx") as file:
        load(build_model(problem), save_as=file.name)
        model = onnx.load(file.name)

    def convert(kind: str, x: Array) -> Array:
        for node in model.graph.node:
            if node.op_type == kind:
                (x,) = load(subgraph(model, [node], x)).run(None, {node.input[0]: x})
        return x

    nodes = [node for node in model.graph.node if not node.op_type.startswith("Reorder")]
    x = aligned(convert("ReorderInput", model_input(problem)))
    # A function has no conversions to cut out, and its nodes may start from either input.
    whole = isinstance(problem.op, Elementwise)
    session = load(model.SerializeToString() if whole else subgraph(model, nodes, x), threads)
    inputs = {session.get_inputs()[0].name: x} | {
        name: aligned(array) for name, array in right_input(problem).items()
    }
    y = aligned(session.run(None, inputs)[0])
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def output() -> Array:
        return channels_last(convert("ReorderOutput", y)) if is_planar(problem) else y

    return Runner("optimised", lambda: session.run_with_iobinding(binding), output)


def prepare(problem: Problem, threads: int) -> list[Runner]:
    def trial(layout: Problem) -> float:
        way = runner(layout, threads)  # This keeps the output's memory alive.
        return min(repeat(way.run, number=1, repeat=20))

    # Only one session is kept, since its threads would spin while another is timed.
    layouts = problem.layouts()
    return [runner(min(layouts, key=trial) if len(layouts) > 1 else problem, threads)]


def prepare_network(
    path: Path, x: Array, threads: int, adjust: Callable[[Any], None] = lambda _: None
) -> Runner:
    options = model_options(threads)
    adjust(options)
    session = ort.InferenceSession(path, options, enable_fallback=False)
    # A text model's inputs are tokens, a mask and segments, for all of which ones serve.
    feeds = {
        i.name: x if "float" in i.type else np.ones(x.shape, np.int64) for i in session.get_inputs()
    }
    return Runner("session", lambda: session.run(None, feeds), lambda: session.run(None, feeds)[0])


def model_options(threads: int) -> Any:
    options = ort.SessionOptions()  # By default all optimisations are on, and idle threads spin.
    options.intra_op_num_threads = threads
    return options


def model_runner(session: Any, model: Model) -> Runner:
    feeds = {name: aligned(array) for name, array in model.inputs().items()}
    session.run(None, feeds)  # The first run plans and allocates.
    return Runner("session", lambda: session.run(None, feeds), lambda: session.run(None, feeds)[0])


def prepare_model(model: Model, threads: int) -> Runner:
    session = ort.InferenceSession(model.path, model_options(threads), ["CPUExecutionProvider"])
    return model_runner(session, model)
