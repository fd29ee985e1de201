"""MNN: a one-layer session whose input and output stay in its packed layout."""

from pathlib import Path
from tempfile import TemporaryDirectory

import _tools  # MNN's converter, without the wrapper that uploads usage statistics.
import MNN
import numpy as np

from ..operators import Array, Conv, Elementwise, FullyConnected, Problem, channels_last
from . import Runner
from .onnx_model import build_model, is_planar, model_input, right_input

VERSION = MNN.version()


def host_tensor(array: Array) -> MNN.Tensor:
    return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)


def prepare(problem: Problem, threads: int) -> list[Runner]:
    if isinstance(problem.op, FullyConnected):
        # MNN would itself make this a 1x1 convolution, but between two layout conversions.
        x, weights = problem.x[:, None, None], problem.weights[:, None, None]
        conv = Conv(x.shape, (1, 1), outputs=problem.op.outputs)
        problem = Problem(conv, x, weights, problem.bias)
    op = problem.op
    if {op.dtype, op.output_dtype} != {"float32"} or not (
        is_planar(problem) or isinstance(op, Elementwise)
    ):
        raise NotImplementedError
    return [runner(problem.layouts()[-1], threads)]  # Its own layouts have channels first.


def runner(problem: Problem, threads: int) -> Runner:
    with TemporaryDirectory() as folder:
        source, target = f"{folder}/layer.onnx", f"{folder}/layer.mnn"
        Path(source).write_bytes(build_model(problem))
        files = ["--modelFile", source, "--MNNModel", target]
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--keepInputFormat=0", *files])
        interpreter = MNN.Interpreter(target)
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    inputs = {"x": model_input(problem)} | right_input(problem)

    def output() -> Array:
        # A grouped convolution overwrites its input, so it is loaded anew. While timing, the bias
        # keeps the recycled values from decaying to denormals.
        for name, array in inputs.items():
            interpreter.getSessionInput(session, name).copyFrom(host_tensor(array))
        interpreter.runSession(session)
        packed = interpreter.getSessionOutput(session)
        host = host_tensor(np.zeros(packed.getShape(), np.float32))
        packed.copyToHostTensor(host)
        y: Array = host.getNumpyData().copy()
        return channels_last(y) if is_planar(problem) else y

    output()
    return Runner("packed", lambda: interpreter.runSession(session), output)
