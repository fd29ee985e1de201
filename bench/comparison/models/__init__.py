"""Whole models as users export them: the catalogue, which needs no PyTorch to read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from random import Random

import numpy as np

from .. import ROOT
from ..operators import Array

FOLDER = ROOT / "build/compare/models"
PIPER = "piper:en/en_US/ljspeech/medium/en_US-ljspeech-medium"


@dataclass(frozen=True)
class Model:
    name: str
    # "torchvision:NAME", "timm:NAME", "own:NAME", "piper:VOICE" or "transformers:REPOSITORY". Or
    # another of these models: "text:NAME" has another length, and "dynamic:NAME" and
    # "static:NAME" are quantized.
    source: str
    size: int = 224
    batch: int = 1
    channels: int = 3
    dynamo: bool = False  # PyTorch's two exporters spell the same layers differently.
    depth: int | None = None  # Of a volume.
    sizes: range | None = None  # The lengths in a stream, for which the model has dynamic shapes.

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.onnx"

    @property
    def inputs_path(self) -> Path:
        return self.path.with_suffix(".npz")

    def inputs(self) -> dict[str, Array]:
        return dict(np.load(self.inputs_path))

    @property
    def unquantized_output_path(self) -> Path:
        """It exists for a quantized model, and holds what the original gives."""
        return self.path.with_suffix(".npy")

    def stream(self, count: int) -> Iterator[dict[str, Array]]:
        """Parts of the inputs, no two of which have the same size."""
        assert self.sizes
        inputs = self.inputs()
        x = inputs["input"]
        axes = 2 if x.ndim == 4 else 1
        for lengths in Random(0).sample([*product(self.sizes, repeat=axes)], count):
            part = np.pad(x, [(0, 0)] * (x.ndim - axes) + [(0, max(self.sizes))] * axes, "wrap")
            inputs["input"] = part[tuple(map(slice, (*x.shape[:-axes], *lengths)))].copy()
            if "input_lengths" in inputs:
                inputs["input_lengths"] = np.array(lengths)
            yield inputs


MODELS = [
    Model("resnet50", "torchvision:resnet50"),
    Model("mobilenetv2", "torchvision:mobilenet_v2", dynamo=True),
    Model("mobilenetv3-large", "torchvision:mobilenet_v3_large"),
    Model("efficientnet-b0", "torchvision:efficientnet_b0", dynamo=True),
    Model("efficientnetv2-s", "torchvision:efficientnet_v2_s", 384),
    Model("regnety-800mf", "torchvision:regnet_y_800mf", dynamo=True),
    Model("convnext-tiny", "torchvision:convnext_tiny", dynamo=True),
    Model("shufflenetv2", "torchvision:shufflenet_v2_x1_0"),
    Model("yolov8n", "own:Detector", 640),
    Model("deeplabv3", "torchvision:deeplabv3_mobilenet_v3_large", 512, dynamo=True),
    Model("iresnet50", "own:iresnet50", 112),
    Model("unet-instancenorm", "own:UNet", 256, dynamo=True),
    Model("style-transfer", "own:style_transfer", 256),
    Model("pose-resnet18", "own:pose_resnet18", 256, dynamo=True),
    Model("esrgan", "own:esrgan", 64),
    Model("vae-decoder", "own:vae_decoder", 16, channels=4, dynamo=True),
    Model("piper", PIPER, 101),
]

# Nothing is tuned on these, so they show whether a gain carries over to other models.
HELD_OUT = [
    Model("densenet121", "torchvision:densenet121"),
    Model("squeezenet-b8", "torchvision:squeezenet1_1", batch=8, dynamo=True),
    Model("googlenet", "torchvision:googlenet", dynamo=True),
    Model("inception-v3", "timm:inception_v3", 299),
    Model("mnasnet-b8", "torchvision:mnasnet1_0", batch=8),
    Model("resnext50", "torchvision:resnext50_32x4d", dynamo=True),
    Model("seresnet50", "timm:seresnet50"),
    Model("repvgg-a0-b8", "timm:repvgg_a0", batch=8, dynamo=True),
    Model("ghostnet-b8", "timm:ghostnet_100", batch=8),
    Model("hrnet-w18-small", "timm:hrnet_w18_small"),
    Model("dla34", "timm:dla34", dynamo=True),
    Model("mixnet-s", "timm:mixnet_s"),
    Model("res2net50", "timm:res2net50_26w_4s"),
    Model("resnest14", "timm:resnest14d", dynamo=True),
    Model("lraspp", "torchvision:lraspp_mobilenet_v3_large", 512, dynamo=True),
    Model("fcn-resnet50", "torchvision:fcn_resnet50", 256),
    Model("mobilenetv4-b8", "timm:mobilenetv4_conv_small", batch=8, dynamo=True),
    Model("edgenext-xxs", "timm:edgenext_xx_small", 256, dynamo=True),
    Model("convnextv2-atto", "timm:convnextv2_atto", dynamo=True),
    Model("poolformer-s12", "timm:poolformer_s12"),
]

VOLUMES = [
    Model("unet3d", "own:UNet3d", 64, channels=1, depth=32, dynamo=True),
    Model("r3d-18", "torchvision:r3d_18", 112, depth=16),
]

STREAMS = [
    Model("resnet18-stream", "torchvision:resnet18", sizes=range(225, 449)),
    Model("resnet50-stream", "torchvision:resnet50", sizes=range(225, 449)),
    Model("unet-stream", "own:UNet", 120, sizes=range(128, 321, 8)),
    Model("piper-stream", PIPER, 21, sizes=range(22, 200)),
]

TRANSFORMERS = [
    Model("minilm-16", "text:minilm-128", 16),
    Model("minilm-128", "transformers:sentence-transformers/all-MiniLM-L6-v2", 128),
    Model("minilm-512", "text:minilm-128", 512),
    Model("bert-16", "text:bert-128", 16),
    Model("bert-128", "transformers:google-bert/bert-base-uncased", 128, dynamo=True),
    Model("bert-512", "text:bert-128", 512),
    Model("vit-b", "transformers:google/vit-base-patch16-224"),
    Model("dinov2-small", "transformers:facebook/dinov2-small", dynamo=True),
    Model("whisper-tiny", "transformers:openai/whisper-tiny", 3000, channels=80, dynamo=True),
    Model("wav2vec2", "transformers:facebook/wav2vec2-base-960h", 64000),
]

DYNAMIC = [
    Model(f"{name}-dynamic", f"dynamic:{name}")
    for name in ("minilm-16", "minilm-128", "minilm-512", "resnet50", "mobilenetv2")
]

STATIC = [
    Model(f"{name}-u8", f"static:{name}")
    for name in ("resnet50", "mobilenetv2", "efficientnet-b0", "yolov8n")
]

BY_NAME = {
    model.name: model
    for model in (*MODELS, *HELD_OUT, *VOLUMES, *STREAMS, *TRANSFORMERS, *DYNAMIC, *STATIC)
}
