"""A pretrained Piper voice, with inputs that make it deterministic."""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from ..operators import Array
from . import Model


def export(model: Model, path: Path) -> dict[str, Array]:
    voice = model.source.partition(":")[2]
    proto = onnx.load(hf_hub_download("rhasspy/piper-voices", f"{voice}.onnx"))
    tokens = np.random.default_rng(0).integers(14, 39, (1, model.size))  # These are letters.
    tokens[:, 1::2] = 0  # Piper puts a blank after each phoneme.
    inputs: dict[str, Array] = {
        "input": tokens,
        "input_lengths": np.array([model.size]),
        "scales": np.array([0, 1, 0], np.float32),  # The first and last scale its random noise.
    }
    for tensor in [] if model.sizes else proto.graph.input:
        shape = inputs[tensor.name].shape
        for dimension, size in zip(tensor.type.tensor_type.shape.dim, shape, strict=True):
            dimension.dim_value = size
    onnx.save(proto, path)
    return inputs
