#!/usr/bin/env python3
"""Prints the five likeliest ImageNet labels of a photo, by ResNet-18 running on Tilewright.

Needs the package's extras: pip install '.[examples]'
"""

import argparse
import json
from pathlib import Path

import numpy as np
import tilewright as tw
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.numpy import load_file

Array = NDArray[np.float32]

MODEL = "timm/resnet18.a1_in1k"
LABELS = "microsoft/resnet-50"  # timm's repositories do not name the classes
CROP, RESIZED = 224, 235
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def fetch(source: str, name: str) -> Path:
    """A file from a folder, or else from the Hugging Face repository of that name."""
    return Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))


def load_photo(path: Path) -> Array:
    """The centre of the photo, as the model saw them in training: [1, 224, 224, 3]."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGB")
    width, height = (side * RESIZED // min(image.size) for side in image.size)
    left, top = (round((side - CROP) / 2) for side in (width, height))
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    pixels = np.asarray(image.crop((left, top, left + CROP, top + CROP))) / 255
    return np.asarray((pixels[None] - MEAN) / STD, np.float32)


def resnet18(state: dict[str, Array]) -> tw.Graph:
    """The graph folds each batch norm, addition and ReLU into the convolution before it."""
    graph = tw.Graph()

    def conv(x: tw.Value, name: str, norm: str, stride: int = 1) -> tw.Value:
        weights = state[f"{name}.weight"]
        op = tw.Conv2d(weights, weight_order="oihw", stride=stride, padding=weights.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        mean, variance, scale, bias = (state[f"{norm}.{part}"] for part in parts)
        return graph.batch_norm(graph.apply(op, x, name=name), mean, variance, scale, bias)

    x = graph.apply("relu", conv(graph.input(name="images"), "conv1", "bn1", stride=2))
    x = graph.apply(tw.MaxPool2d(3, stride=2, padding=1), x)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in state
        y = graph.apply("relu", conv(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1))
        if shrinks:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride=2)
        x = graph.apply("relu", x + conv(y, f"{name}.conv2", f"{name}.bn2"))
    x = graph.apply(tw.Reduce("mean", axes=(1, 2)), x)
    graph.output(graph.apply(tw.FullyConnected(state["fc.weight"], state["fc.bias"]), x))
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    source = "a folder or Hugging Face repository with {} (default: %(default)s)"
    parser.add_argument("--model", default=MODEL, help=source.format("model.safetensors"))
    parser.add_argument("--labels", default=LABELS, help=source.format("id2label in config.json"))
    options = parser.parse_args()
    try:
        photo = load_photo(options.photo)
        network = resnet18(load_file(fetch(options.model, "model.safetensors")))
        labels = json.loads(fetch(options.labels, "config.json").read_bytes())["id2label"]
    except KeyError as key:
        raise SystemExit(f"classify.py: the model or its labels have no {key}") from None
    except (OSError, ValueError, SafetensorError) as error:
        raise SystemExit(f"classify.py: {error}") from None

    logits = network(photo)[0]
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {labels.get(str(index), f'class {index}')}")


if __name__ == "__main__":
    main()
