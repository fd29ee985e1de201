"""Whole networks as ONNX models, with seeded weights unless they are pretrained."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download

from . import mediapipe, onnx_export
from .operators import Delegated, Network

# tw-profile defines these, and the shapes of their inputs.
PROFILED = ["vgg16", "unet", "espcn", "resnet18"]
IMPORTED: dict[Network, Callable[[], onnx.ModelProto]] = {
    Network((1, 128), "minilm"): lambda: onnx.load(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ),
}
NETWORKS = [*(Network((), name) for name in PROFILED), *IMPORTED]
DELEGATED = [Delegated((), name) for name in ("vgg16", "mobilenetv2", *mediapipe.NAMES)]


def write(network: Network, profiler: Path) -> Network:
    """Saves the model unless it is up to date, and returns the network with its input's shape."""
    if network.name in mediapipe.NAMES:
        return network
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
