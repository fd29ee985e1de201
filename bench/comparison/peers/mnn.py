"""MNN: a one-layer session whose input and output stay in its packed layout."""

from pathlib import Path
from tempfile import TemporaryDirectory

import _tools  # MNN's converter, without the wrapper that uploads usage statistics.
import MNN
import numpy as np

from ..operators import Array, Conv, FullyConnected, Problem, channels_first, channels_last
from . import Runner
from .onnx_model import build_model, is_planar

VERSION = MNN.version()


def host_tensor(array: Array) -> MNN.Tensor:
    return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)


def prepare(problem: Problem, threads: int) -> list[Runner]:
    if isinstance(problem.op, FullyConnected):
        # MNN would itself make this a 1x1 convolution, but between two layout conversions.
        x, weights = problem.x[:, None, None], problem.weights[:, None, None]
        conv = Conv(x.shape, (1, 1), outputs=problem.op.outputs)
        problem = Problem(conv, x, weights, problem.bias)
    if problem.op.dtype != "float32" or not is_planar(problem):
        raise NotImplementedError
    with TemporaryDirectory() as folder:
        source, target = f"{folder}/layer.onnx", f"{folder}/layer.mnn"
        Path(source).write_bytes(build_model(problem))
        files = ["--modelFile", source, "--MNNModel", target]
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--keepInputFormat=0", *files])
        interpreter = MNN.Interpreter(target)
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    planar = channels_first(problem.x)

    def output() -> Array:
        # A grouped convolution overwrites its input, so it is loaded anew. While timing, the bias
        # keeps the recycled values from decaying to denormals.
        interpreter.getSessionInput(session).copyFrom(host_tensor(planar))
        interpreter.runSession(session)
        packed = interpreter.getSessionOutput(session)
        host = host_tensor(np.zeros(packed.getShape(), np.float32))
        packed.copyToHostTensor(host)
        return channels_last(host.getNumpyData().copy())

    output()
    return [Runner("packed", lambda: interpreter.runSession(session), output)]
