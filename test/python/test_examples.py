"""The examples, on seeded weights. test/peers checks the pretrained model against PyTorch."""

import json
import subprocess
import sys
from pathlib import Path

import classify
import numpy as np
import pytest
import reference
from PIL import Image
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]


def seeded_resnet(normal, x):
    """The state of a narrow ResNet-18, made up layer by layer while its logits are computed."""
    state = {}

    def conv(x, name, norm, outputs, kernel, stride):
        depth = x.shape[3] * kernel**2
        w = state[f"{name}.weight"] = normal(outputs, x.shape[3], kernel, kernel) / depth**0.5
        gain, bias, mean, variance = normal(4, outputs) / 4 + np.float32([[1], [0], [0], [2]])
        parts = {"weight": gain, "bias": bias, "running_mean": mean, "running_var": variance}
        state.update({f"{norm}.{part}": value for part, value in parts.items()})
        y = reference.conv(x, w.transpose(0, 2, 3, 1), stride, kernel // 2)
        return (y - mean) / np.sqrt(variance + 1e-5) * gain + bias

    x = reference.max_pool(conv(x, "conv1", "bn1", 16, 7, 2).clip(0), 3, 2, 1)
    for stage, block in np.ndindex(4, 2):
        name, width = f"layer{stage + 1}.{block}", 16 << stage
        stride = 2 if width != x.shape[3] else 1
        y = conv(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).clip(0)
        if stride == 2:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, 2)
        x = (x + conv(y, f"{name}.conv2", f"{name}.bn2", width, 3, 1)).clip(0)
    state["fc.weight"], state["fc.bias"] = normal(10, 128), normal(10)
    return state, x.mean(axis=(1, 2)) @ state["fc.weight"].T + state["fc.bias"]


def run_classify(photo, folder):
    command = [sys.executable, classify.__file__, photo, "--model", folder, "--labels", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_classify_from_a_folder(normal, tmp_path, mode):
    photo = tmp_path / "photo.png"
    Image.fromarray(np.uint8((normal(30, 45, 3) * 60 + 128).clip(0, 255))).convert(mode).save(photo)
    x = classify.load_photo(photo)
    state, logits = seeded_resnet(normal, x)
    reference.assert_close(classify.resnet18(state)(x), logits)

    save_file(state, tmp_path / "model.safetensors")
    labels = {"id2label": {i: f"label{i}" for i in range(10)}}
    (tmp_path / "config.json").write_text(json.dumps(labels), "utf-8-sig")
    printed = run_classify(photo, tmp_path).stdout.split()[1::2]
    assert printed == [f"label{i}" for i in np.argsort(-logits[0])[:5]]


def test_classify_names_a_bad_photo(tmp_path):
    result = run_classify(__file__, tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("classify.py: cannot identify image file")


def test_the_readme_shows_the_c_example():
    assert (ROOT / "examples/conv.c").read_text() in (ROOT / "README.md").read_text()
