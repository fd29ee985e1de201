"""Single nodes with seeded random attributes and dynamic shapes, against the stock provider."""

import numpy as np
import pytest
from models import Model, normal

SEEDS = pytest.mark.parametrize("seed", range(60))
COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
)


class RandomNode(Model):
    def __init__(self, seed, opsets, ranks=(3, 4, 5)):
        self.rng = np.random.default_rng(seed)
        self.rank, self.channels = self.pick(*ranks), self.pick(4, 12, 40)
        dtype = np.float16 if seed % 5 == 4 else np.float32
        super().__init__(dtype, self.pick(*opsets), x=[2, self.channels, *"abc"[: self.rank - 2]])

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def integers(self, least, most, count=None):
        """By default, one for each spatial axis."""
        return self.rng.integers(least, most + 1, count or self.rank - 2).tolist()

    def values(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def compare(self):
        self.check(shapes=[{"x": (2, self.channels, *self.integers(6, 19))} for _ in range(2)])


@SEEDS
def test_conv_of_volumes(seed):
    m = RandomNode(seed, (11, 22), ranks=[5])
    group = m.pick(1, 1, 2, m.channels)
    weights = m.values(group * m.pick(1, 3, 16), m.channels // group, *m.integers(1, 3))
    same = {"auto_pad": m.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = {"pads": m.integers(0, 2, 6), "dilations": m.integers(1, 2)}
    bias = m.values(len(weights))
    m("Conv", "x", weights, bias, group=group, strides=m.integers(1, 2), **m.pick(same, pads))
    m.compare()


@SEEDS
def test_pooling_of_volumes(seed):
    m = RandomNode(seed, (11, 17, 19), ranks=[5])
    kind = m.pick("MaxPool", "AveragePool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
    window = {"kernel_shape": m.integers(2, 3), "strides": m.integers(1, 2)}
    window |= {"pads": m.integers(0, 1, 6), "ceil_mode": m.pick(0, 1)}
    if kind == "AveragePool":
        window["count_include_pad"] = m.pick(0, 1)
    m(kind, "x", **({} if kind.startswith("Global") else window))
    m.compare()


@SEEDS
def test_conv_transpose(seed):
    m = RandomNode(seed, (10, 17, 22))
    group, strides = m.pick(1, 2, m.channels), m.integers(1, 3)
    weights = m.values(m.channels, m.pick(1, 3, 8), *m.integers(2, 5))
    same = {"auto_pad": m.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    m(
        "ConvTranspose",
        *("x", weights, m.pick("", m.values(weights.shape[1] * group))),
        group=group,
        strides=strides,
        dilations=m.integers(1, 2),
        output_padding=[int(m.rng.integers(stride)) for stride in strides],
        **m.pick(same, {"pads": m.integers(0, 2) + m.integers(0, 2)}),
    )
    m.compare()


@SEEDS
def test_resize(seed):
    m = RandomNode(seed, (13, 19))
    axes = m.pick(None, list(range(-1, 1 - m.rank, -1))) if m.opset >= 18 else None
    scales = [m.pick(0.3, 0.5, 1, 1.5, 2, 3.7) for _ in range(m.rank - 2)]
    by_scales = "", np.float32(scales if axes else [1, 1, *scales])
    by_sizes = "", "", np.int64(([] if axes else [2, m.channels]) + m.integers(1, 30))
    m(
        "Resize",
        *("x", *m.pick(by_scales, by_sizes)),
        axes=axes,
        mode=m.pick("nearest", "linear"),
        nearest_mode=m.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        coordinate_transformation_mode=m.pick(*COORDINATES),
    )
    m.compare()


@pytest.mark.parametrize("seed", range(24))
def test_resize_before_opset_11(seed):
    m = RandomNode(seed, (7, 9, 10), ranks=[4])
    shrinks, mode = m.opset == 10 and m.pick(True, False), m.pick("nearest", "linear")
    scales = [1.0, 1.0, *(m.pick(0.4, 0.75) if shrinks else m.pick(1.5, 2.0) for _ in range(2))]
    if m.opset == 7:
        m("Upsample", "x", scales=scales, mode=mode)
    else:
        m("Resize" if m.opset == 10 else "Upsample", "x", np.float32(scales), mode=mode)
    m.compare()


@SEEDS
def test_pad(seed):
    m = RandomNode(seed, (10, 13, 19), ranks=(3, 4, 5))
    mode, value = m.pick("constant", "reflect", "edge"), m.values()
    before, after = m.integers(-1, 3), m.integers(-1, 3)
    pads = [0, m.pick(0, 2), *before, m.pick(0, 1), 0, *after]
    if m.opset == 10:
        m("Pad", "x", pads=pads, value=float(value), mode=mode)
    elif m.opset == 13:
        m("Pad", "x", np.int64(pads), m.pick("", value), mode=mode)
    else:
        m("Pad", "x", np.int64(before + after), value, np.int64(range(2 - m.rank, 0)), mode=mode)
    m.compare()


@pytest.mark.parametrize("seed", range(20))
def test_a_dilated_average(seed):
    m = RandomNode(seed, [19])
    window = {name: m.integers(1, 2) for name in ("strides", "dilations")}
    m("AveragePool", "x", kernel_shape=m.integers(2, 3), ceil_mode=m.pick(0, 1), **window)
    m.compare()


@SEEDS
def test_softmax(seed):
    m = RandomNode(seed, (9, 11, 13), ranks=(3, 4, 5))
    least = -m.rank if m.opset >= 11 else 0
    m(m.pick("Softmax", "LogSoftmax"), "x", axis=m.pick(None, *range(least, m.rank)))
    m.compare()


@SEEDS
def test_norms_of_channels(seed):
    m = RandomNode(seed, (18, 21), ranks=(3, 4, 5))
    groups = m.pick(None, 1, 2, 4)
    count = groups if groups and m.opset == 18 else m.channels
    kind = "GroupNormalization" if groups else "InstanceNormalization"
    m(kind, "x", m.values(count), m.values(count), num_groups=groups, epsilon=m.pick(None, 0.1))
    m.compare()


@SEEDS
def test_norms_of_the_last_axes(seed):
    m = RandomNode(seed, [23])
    shape = m.inputs["x"] = m.integers(1, 6, m.rank - 1) + m.integers(8, 70, 1)
    axis = m.pick(*range(-m.rank, m.rank))
    kind = m.pick("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
    lengths = m.pick(shape[axis:], shape[-1:])
    bias = m.pick([], [m.values(*lengths)]) if kind == "LayerNormalization" else []
    m(kind, "x", m.values(*lengths), *bias, axis=axis, epsilon=m.pick(None, 0.1))
    m.check()


@pytest.mark.parametrize("kind", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("constants", [1, 2, 3])
def test_a_norm_of_a_sum(kind, constants):
    m = Model(x=(2, 5, 24), skip=(1, 5, 24))
    others = [normal(24) for _ in range(min(constants, 2 if "Simplified" in kind else 3))]
    y, _, _, total = m(kind, "x", "skip", *others, domain="com.microsoft", outputs=4)
    m.nodes[-1].output[1:3] = "", ""
    m.check(y, total)
