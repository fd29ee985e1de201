import itertools
from pathlib import Path

import classify
import numpy as np
import pytest
import skimage
import tilewright as tw
import torch
from safetensors.numpy import load_file
from torch.nn import functional

RNG = np.random.default_rng(0)


def planar(x):
    return torch.from_numpy(x).permute(0, 3, 1, 2)


def packed(y):
    return y.permute(0, 2, 3, 1).numpy()


def resnet18(state, x):
    def conv(x, name, norm, stride=1):
        weights = state[f"{name}.weight"]
        y = functional.conv2d(x, weights, stride=stride, padding=weights.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(y, *(state[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, block in itertools.product((1, 2, 3, 4), (0, 1)):
        name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
        y = conv(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride == 2:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        x = (x + conv(y, f"{name}.conv2", f"{name}.bn2")).relu()
    return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"]).numpy()


@pytest.mark.parametrize("photo", ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"])
@pytest.mark.parametrize("borders", [False, True])
def test_pretrained_resnet18(photo, borders):
    state = load_file(classify.fetch(classify.MODEL, "model.safetensors"))
    x = classify.load_photo(Path(skimage.data_dir, photo))
    if borders:
        x[:, :40] = x[:, -40:] = 0
    network = classify.resnet18(state)
    logits = network(x)[0]
    expected = resnet18({name: torch.from_numpy(a) for name, a in state.items()}, planar(x))[0]
    print(f"largest difference {np.abs(logits - expected).max():.1e}")
    assert network.stem.plan(x).algorithm.startswith("winograd")
    assert np.abs(logits - expected).max() <= 1e-3
    assert np.array_equal(np.argsort(-logits)[:5], np.argsort(-expected)[:5])


@pytest.mark.parametrize("kernel", [1, 2, 3, 5, 11])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling(kernel, stride, ceil_mode):
    x = RNG.integers(-9, 9, (2, 23, 26, 11)).astype(np.float32)
    for padding, flag in itertools.product(range(kernel // 2 + 1), (False, True)):
        window = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        expected = functional.avg_pool2d(planar(x), kernel, count_include_pad=flag, **window)
        y = tw.AvgPool2d(kernel, count_padding=flag, **window)(x)
        np.testing.assert_allclose(y, packed(expected), atol=1e-6)

        window["dilation"] = 2 if flag else 1
        values, indices = functional.max_pool2d(planar(x), kernel, return_indices=True, **window)
        assert np.array_equal(tw.MaxPool2d(kernel, **window)(x), packed(values))
        assert np.array_equal(
            tw.MaxPool2d(kernel, indices="plane", **window)(x)[1], packed(indices)
        )


@pytest.mark.parametrize("block", [2, 3, 4])
@pytest.mark.parametrize("channels", [1, 3, 17])
def test_pixel_shuffle(block, channels):
    x = torch.randn(2, channels * block**2, 5, 37)
    y = functional.pixel_shuffle(x, block)
    layouts = {"order": "crd", "input_layout": "nchw", "output_layout": "nchw"}
    assert np.array_equal(tw.DepthToSpace(block, **layouts)(x), y.numpy())
    assert np.array_equal(tw.DepthToSpace(block, order="crd")(x.permute(0, 2, 3, 1)), packed(y))
    assert np.array_equal(tw.SpaceToDepth(block, **layouts)(y), x.numpy())
