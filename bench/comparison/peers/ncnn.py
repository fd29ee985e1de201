"""ncnn, through its per-layer API, on packed blobs and with shape hints."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

import ncnn
import numpy as np

from ..operators import (
    Array,
    Conv,
    Elementwise,
    FullyConnected,
    Pool,
    Problem,
    Reduce,
    Shape,
    Window,
    channels_first,
    channels_last,
)
from . import Runner

VERSION = ncnn.__version__
ALLOCATOR = ncnn.PoolAllocator()
CPU_FEATURES = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
PACKS = [16, 8, 4, 1] if CPU_FEATURES["AVX512F"] else [8, 4, 1] if CPU_FEATURES["AVX"] else [4, 1]
F32_TAG, S8_TAG = bytes(4), (0x000D4B38).to_bytes(4, "little")  # Precede weights in a model file.


def window_parameters(op: Window, stride: int, padding: Shape) -> dict[int, int]:
    """ncnn numbers its parameters, and differently for each layer."""
    return {1: op.kernel[1], 11: op.kernel[0], stride: op.stride} | dict(
        zip(padding, op.padding, strict=True)
    )


def function_layer(op: Elementwise) -> tuple[str, dict[int, float]]:
    alpha, beta = op.parameters
    binary = ["add", "subtract", "multiply", "divide", "max", "min", "power"]
    unary = {"abs": 0, "negate": 1, "sqrt": 5, "exp": 7, "log": 8, "sin": 9, "cos": 10}
    types = {"float32": 1, "float16": 2}
    layers: dict[str, tuple[str, dict[int, float]]] = {
        **{name: ("BinaryOp", {0: number}) for number, name in enumerate(binary)},
        **{name: ("UnaryOp", {0: number}) for name, number in unary.items()},
        "prelu": ("PReLU", {0: op.input_shape[3]}),
        "clamp": ("Clip", {0: alpha, 1: beta}),
        "relu": ("ReLU", {}),
        "leaky_relu": ("ReLU", {0: alpha}),
        "sigmoid": ("Sigmoid", {}),
        "silu": ("Swish", {}),
        "hard_sigmoid": ("HardSigmoid", {0: round(alpha, 7), 1: beta}),
        "hard_swish": ("HardSwish", {0: round(1 / 6, 7), 1: 0.5}),
        "gelu": ("GELU", {}),
        "gelu_tanh": ("GELU", {0: 1}),
        "erf": ("Erf", {}),
        "tanh": ("TanH", {}),
        "cast": ("Cast", {0: types[op.dtype], 1: types[op.output_dtype]}),
    }
    return layers[op.function]


def describe(problem: Problem) -> Mapping[str, Mapping[int, float]]:
    """Returns the parameters of each layer type that can solve the problem."""
    match op := problem.op:
        case Conv():
            parameters = window_parameters(op, stride=3, padding=(14, 4, 16, 15))
            parameters |= {0: op.outputs, 2: op.dilation, 5: 1, 6: problem.weights.size}
            if problem.quantized_filter:
                parameters |= {8: 101}  # Takes and gives int8.
            if op.groups == 1:
                return {"Convolution": parameters}
            return {"ConvolutionDepthWise": parameters | {7: op.groups}}
        case FullyConnected(dtype="float32"):
            rows, depth = op.input_shape
            return {
                "InnerProduct": {0: op.outputs, 1: 1, 2: problem.weights.size},
                "Gemm": {3: 1, 5: 1, 6: 1, 7: rows, 8: op.outputs, 9: depth, 10: 4},
            }
        case Elementwise() if op.dtype == "float32" or op.function == "cast":
            return dict([function_layer(op)])
        case Pool(dtype="float32"):
            parameters = window_parameters(op, stride=2, padding=(13, 3, 15, 14))
            return {"Pooling": parameters | {0: int(op.average), 5: 1}}
        case Reduce(dtype="float32", is_global_pool=True):
            return {"Pooling": {0: int(op.kind == "mean"), 4: 1}}
    raise NotImplementedError


def model_data(problem: Problem, kind: str) -> bytes:
    if kind == "PReLU":
        return problem.right.tobytes()
    weights = channels_first(problem.weights).tobytes()
    if not problem.quantized_filter:
        return F32_TAG + weights + (F32_TAG if kind == "Gemm" else b"") + problem.bias.tobytes()
    assert isinstance(problem.op, Conv)
    scale, count = (
        problem.weight_scale,
        problem.op.outputs if kind == "Convolution" else problem.op.groups,
    )
    floats = np.array([*problem.bias * scale, *[1 / scale] * count, 1, 1], np.float32)
    return S8_TAG + weights + bytes(-len(weights) % 4) + floats.tobytes()


def shape_hint(shape: Shape) -> str:
    return f"-23330=4,3,{shape[2]},{shape[1]},{shape[3]}" if len(shape) == 4 else ""


def f32_net(threads: int) -> ncnn.Net:
    net = ncnn.Net()
    options = net.opt
    options.num_threads = threads
    options.blob_allocator = options.workspace_allocator = ALLOCATOR
    options.use_bf16_storage = options.use_bf16_packed = False
    options.use_fp16_storage = options.use_fp16_packed = options.use_fp16_arithmetic = False
    return net


def runner(
    problem: Problem, threads: int, kind: str, parameters: Mapping[int, float], hinted: bool
) -> Runner:
    net = f32_net(threads)
    fields = " ".join(f"{key}={value}" for key, value in parameters.items())
    x, y = (shape_hint(s) if hinted else "" for s in (problem.x.shape, problem.op.output_shape))
    binary = kind == "BinaryOp"
    ends = "2 1 x x y" if binary else f"1 1 x y {y}"  # Only the count of the inputs matters.
    net.load_param_mem(f"7767517\n2 2\nInput x 0 1 x {x}\n{kind} y {ends} {fields}\n")
    with NamedTemporaryFile(buffering=0) as file:
        file.write(model_data(problem, kind))
        net.load_model(file.name)
    layer = net.layers()[1]

    def repack(source: ncnn.Mat, pack: int) -> ncnn.Mat:
        return ncnn.convert_packing(source, pack, net.opt).clone()

    # A blob holds one image, so a batch is a call for each.
    planar = channels_first(problem.x)
    images = list(planar) if planar.ndim == 4 else [planar]
    packs = [8, 1] if problem.quantized_filter else PACKS if layer.support_packing else [1]
    pack = next(pack for pack in packs if len(images[0]) % pack == 0)
    blobs = [(repack(ncnn.Mat(image).clone(), pack), ncnn.Mat()) for image in images]

    def run() -> None:
        for x, y in blobs:
            layer.forward(bottom_blob=x, top_blob=y, opt=net.opt)

    pairs = []
    if binary:
        # A list of outputs is passed as a copy, so each must have its memory already.
        blobs = [(x, x.clone(ALLOCATOR)) for x, _ in blobs]
        right = problem.right
        rights = channels_first(right) if right.ndim == 4 else [right[:, None, None]] * len(blobs)
        for (first, result), second in zip(blobs, rights, strict=True):
            packed = repack(ncnn.Mat(second).clone(), pack if second.size > 1 else 1)
            pairs.append(([first, packed], [result]))

    def run_binary() -> None:
        for inputs, outputs in pairs:
            layer.forward(inputs, outputs, net.opt)

    def output() -> Array:
        results = np.array([np.array(repack(y, 1)) for _, y in blobs])
        return channels_last(results) if planar.ndim == 4 else results

    return Runner(kind, run_binary if binary else run, output, calls=len(blobs))


def prepare(problem: Problem, threads: int) -> list[Runner]:
    # Hints fit the Winograd tile to the map. That is often a large gain, but sometimes a loss.
    op = problem.op
    winograd = isinstance(op, Conv) and (op.kernel, op.stride, op.groups) == ((3, 3), 1, 1)
    return [
        runner(problem, threads, kind, parameters, hinted)
        for kind, parameters in describe(problem).items()
        for hinted in ([True, False] if winograd else [True])
    ]


def prepare_network(path: Path, x: Array, threads: int) -> Runner:
    stem = path.with_suffix(".ncnn")
    if x.ndim != 4:
        raise NotImplementedError
    if (
        not Path(f"{stem}.bin").exists()
        or Path(f"{stem}.bin").stat().st_mtime < path.stat().st_mtime
    ):
        converter = Path(ncnn.__file__).parents[1] / "pnnx/pnnx"
        subprocess.run([converter, path.name, "fp16=0"], cwd=path.parent, check=True)
    net = f32_net(threads)
    if net.load_param(f"{stem}.param") or net.load_model(f"{stem}.bin"):
        raise NotImplementedError
    image = ncnn.Mat(x[0]).clone()

    def run() -> ncnn.Mat:
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            return extractor.extract("out0")[1]

    return Runner("net", run, lambda: np.array(run()))
