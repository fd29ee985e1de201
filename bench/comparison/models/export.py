"""Writes the named models and their inputs. It runs in the exporter's own environment."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from onnxruntime import InferenceSession
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quantize_dynamic,
    quantize_static,
)
from torch import nn

from ..operators import Array
from . import BY_NAME, FOLDER, Model, architectures, cache, encoders, piper, weights

CALIBRATION_BATCH = 4


def build(model: Model) -> nn.Module:
    library, name = model.source.split(":")
    if library == "own":
        return getattr(architectures, name)()
    if library == "timm":
        return timm.create_model(name)
    options: dict[str, object] = {}
    if name in torchvision.models.list_models(torchvision.models.segmentation):
        options = {"weights_backbone": None}  # Or it would download one.
    elif name == "googlenet":
        options = {"aux_logits": False, "init_weights": False}
    return torchvision.models.get_model(name, **options)


def export(model: Model, path: Path) -> dict[str, Array]:
    torch.manual_seed(0)
    module = build(model).eval()
    shape = (model.depth, model.size, model.size) if model.depth else (model.size, model.size)
    images = weights.images(max(CALIBRATION_BATCH, model.batch), model.channels, shape)
    weights.seed(module, images)
    # An unseen image can grow a hundredfold through untrained layers with gated activations.
    x = images[: model.batch]
    torch.onnx.export(
        module,
        (x,),
        path,
        input_names=["input"],
        output_names=["output"],
        opset_version=20 if model.dynamo else 17,
        dynamo=model.dynamo,
        dynamic_axes={"input": {2: "height", 3: "width"}} if model.sizes else None,
        external_data=False,
        verbose=False,
    )
    return {"input": x.numpy()}


class OneBatch(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, model: Model) -> None:
        self.batches = [model.inputs()]

    def get_next(self) -> dict[str, Array] | None:
        return self.batches.pop() if self.batches else None


def derive(model: Model, path: Path) -> dict[str, Array]:
    kind, name = model.source.split(":")
    if not cache.is_current(original := BY_NAME[name]):
        write(original)
    if kind == "text":
        path.symlink_to(original.path.name)
        return encoders.text_inputs(model.batch, model.size)
    np.save(
        model.unquantized_output_path,
        InferenceSession(original.path).run(None, original.inputs())[0],
    )
    if kind == "static":
        quantize_static(
            original.path,
            path,
            OneBatch(original),
            per_channel=True,
            activation_type=QuantType.QUInt8,
        )
        return original.inputs()
    # s8 is the tool's default, but ConvInteger long took only u8.
    is_text = "attention_mask" in original.inputs()
    quantize_dynamic(
        original.path, path, weight_type=QuantType.QInt8 if is_text else QuantType.QUInt8
    )
    return original.inputs()


EXPORTERS = {
    "piper": piper.export,
    "transformers": encoders.export,
    "text": derive,
    "dynamic": derive,
    "static": derive,
}


def write(model: Model) -> None:
    draft = model.path.with_suffix(".part")  # So that no reader finds half a model.
    draft.unlink(missing_ok=True)
    inputs = EXPORTERS.get(model.source.partition(":")[0], export)(model, draft)
    np.savez(model.inputs_path, allow_pickle=False, **inputs)
    draft.replace(model.path)
    cache.mark_current(model)


if __name__ == "__main__":
    torch.set_num_threads(1)  # Sums then have one order, so the weights are reproducible.
    FOLDER.mkdir(parents=True, exist_ok=True)
    for argument in sys.argv[1:]:
        if not cache.is_current(BY_NAME[argument]):
            write(BY_NAME[argument])
