"""Whole networks as ONNX models, with seeded weights unless they are pretrained."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from . import onnx_export
from .operators import Network


def from_onnx_package(name: str) -> onnx.ModelProto:
    """The package's copies have one value for all weights, which is replaced by random ones."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, random = model.graph, onnx_export.RandomWeights()
    constants = {c.name: numpy_helper.to_array(c) for c in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        weights = random(*constants[node.input[0]])
        values = weights if weights.ndim > 1 else 0.5 + weights  # Variances must be positive.
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.input if tensor.name in constants]:
        graph.input.remove(tensor)
    for constant in [constant for constant in graph.initializer if constant.name not in used]:
        graph.initializer.remove(constant)
    if graph.node[-1].op_type == "Softmax":  # It would hide differences, or magnify them.
        graph.node[-1].op_type = "Identity"
        graph.node[-1].ClearField("attribute")
    model.ir_version = 4
    return model


# tw-profile defines these, and the shapes of their inputs.
PROFILED = ["vgg16", "unet", "espcn", "resnet18", "resnet50", "mobilenetv2"]
IMPORTED: dict[Network, Callable[[], onnx.ModelProto]] = {
    **{
        Network((1, 3, 224, 224), name): partial(from_onnx_package, name)
        for name in ("squeezenet", "densenet121", "inception_v1", "inception_v2", "shufflenet")
    },
    Network((1, 128), "minilm"): lambda: onnx.load(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ),
}
NETWORKS = [*(Network((), name) for name in PROFILED), *IMPORTED]


def write(network: Network, profiler: Path) -> Network:
    """Saves the model unless it is up to date, and returns the network with its input's shape."""
    # The peers' converters are slow, and run again whenever the model is newer than their output.
    recipe = Path(__file__).read_bytes() + Path(onnx_export.__file__).read_bytes()
    if network in IMPORTED:
        build = IMPORTED[network]
    else:
        printed = subprocess.check_output([profiler.resolve(), network.name, "--nodes"])
        nodes, recipe = json.loads(printed), recipe + printed
        network = replace(network, input_shape=onnx_export.input_shape(nodes))
        build = partial(onnx_export.export, nodes)
    stamp = network.path.with_suffix(".recipe")
    if not (network.path.exists() and stamp.exists() and stamp.read_bytes() == recipe):
        network.path.parent.mkdir(exist_ok=True)
        onnx.save(build(), network.path)
        stamp.write_bytes(recipe)
    return network
