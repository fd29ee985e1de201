"""Pretrained networks through the ONNX Runtime provider."""

import json
from pathlib import Path

import classify
import numpy as np
import onnxruntime
import pytest
import skimage
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tilewright.onnxruntime import explain
from torch.nn import functional


class ResNet(torch.nn.Module):
    def __init__(self, repository):
        super().__init__()
        self.state = load_file(hf_hub_download(repository, "model.safetensors"))

    def conv(self, x, name, norm, stride=1):
        weights = self.state[f"{name}.weight"]
        parts = (
            self.state[f"{norm}.{p}"] for p in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(
            functional.conv2d(x, weights, None, stride, weights.shape[-1] // 2), *parts
        )

    def forward(self, x):
        x = functional.max_pool2d(self.conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in sorted({key[:8] for key in self.state if key.startswith("layer")}):
            stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
            y, depth = x, 3 if f"{block}.conv3.weight" in self.state else 2
            for i in range(1, depth + 1):
                y = self.conv(
                    y.relu() if i > 1 else y,
                    f"{block}.conv{i}",
                    f"{block}.bn{i}",
                    stride if i == depth - 1 else 1,
                )
            if f"{block}.downsample.0.weight" in self.state:
                x = self.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = (x + y).relu()
        pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return functional.linear(pooled, self.state["fc.weight"], self.state["fc.bias"])


def compare(model, feeds):
    session, placements = explain(model)
    (y,), (expected,) = (s.run(None, feeds) for s in (session, onnxruntime.InferenceSession(model)))
    difference = np.abs(y - expected).max() / np.abs(expected).max()
    print(f"largest difference {difference:.1e}")
    assert difference <= 1e-4
    return y, expected, placements


def run_fast(model, feeds, expected, bf16_error):
    """Its RMS error is at most a third of what rounding the operands to bf16 gives."""
    (y,) = explain(model, precision="fast")[0].run(None, feeds)
    error = np.linalg.norm(y - expected) / np.linalg.norm(expected)
    print(f"fast precision: RMS error {error:.1e}")
    assert 1e-5 < error <= bf16_error / 3
    return y


@pytest.mark.parametrize(("depth", "convolutions"), [(18, 20), (50, 53)])
def test_resnet(tmp_path, depth, convolutions):
    photos = "astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"
    x = np.concatenate([classify.load_photo(Path(skimage.data_dir, photo)) for photo in photos])
    x, path = x.transpose(0, 3, 1, 2).copy(), tmp_path / "model.onnx"
    network = ResNet(f"timm/resnet{depth}.a1_in1k").eval()
    torch.onnx.export(network, (torch.from_numpy(x),), path, input_names=["x"])
    y, expected, placements = compare(path, {"x": x})
    assert sum(p.operator == "Conv" for p in placements) == convolutions
    assert {p.reason for p in placements} == {None}
    assert np.array_equal(np.argsort(-y)[:, :5], np.argsort(-expected)[:, :5])
    fast = run_fast(path, {"x": x}, expected, {18: 2.0e-3, 50: 4.3e-3}[depth])
    assert np.array_equal(np.argsort(-fast)[:, :5], np.argsort(-expected)[:, :5])
    assert y[1].argmax() in range(281, 286)  # Chelsea is a cat.


def test_minilm():
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    texts = (
        "a cat sits on the mat .",
        "the kitten is sleeping on a rug",
        "dogs bark at the mail carrier",
        "a puppy is barking loudly",
        "the kernel adds two numbers",
        "this program computes a sum",
        "rain is expected on sunday",
        "the weekend will be wet",
        "she plays the violin",
        "he is learning the cello",
    )
    ids = np.zeros((len(texts), 12), np.int64)
    for row, text in zip(ids, texts, strict=True):
        words = ["[CLS]", *text.split(), "[SEP]"]
        row[: len(words)] = [tokenizer["model"]["vocab"].get(word, 100) for word in words]
    feeds = {"input_ids": ids, "attention_mask": np.int64(ids != 0), "token_type_ids": 0 * ids}
    model = hf_hub_download(repository, "onnx/model.onnx")
    y, expected, placements = compare(model, feeds)
    assert not any(p.reason for p in placements if p.operator in ("MatMul", "Softmax"))

    def nearest_neighbours(tokens):
        sentences = (tokens * (ids != 0)[..., None]).sum(1)
        sentences /= np.linalg.norm(sentences, axis=1, keepdims=True)
        return np.argsort(-sentences @ sentences.T)[:, 1:4].tolist()

    fast = run_fast(model, feeds, expected, 3e-3)
    assert nearest_neighbours(y) == nearest_neighbours(fast) == nearest_neighbours(expected)
    assert nearest_neighbours(fast)[0][0] == 1

    quantized = hf_hub_download(repository, "onnx/model_quantized.onnx")
    session, placements = explain(quantized)
    assert not any(p.reason for p in placements if p.operator == "MatMulInteger")
    ours, hosts = (
        np.linalg.norm(s.run(None, feeds)[0] - expected)
        for s in (session, onnxruntime.InferenceSession(quantized))
    )
    print(f"quantized: {ours / hosts:.2f} times the host's error")
    assert ours <= 1.1 * hosts
