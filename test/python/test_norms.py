import numpy as np
import pytest
import tilewright as tw

RNG = np.random.default_rng(0)
DTYPES = pytest.mark.parametrize("dtype", ["float32", "float16"])


def normalised(x, axes, rms=False):
    x = x.astype(np.float64)
    d = x if rms else x - x.mean(axes, keepdims=True)
    return d / np.sqrt((d * d).mean(axes, keepdims=True) + 1e-5)


def check(y, exact, dtype):
    assert y.dtype == dtype
    tolerance = 4e-6 if dtype == "float32" else 1e-3
    np.testing.assert_allclose(y, exact, rtol=tolerance, atol=tolerance)


@DTYPES
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(dtype, axis):
    x = RNG.standard_normal((3, 16, 21)).astype(dtype)
    exact = np.exp(x.astype(np.float64))
    exact /= exact.sum(axis, keepdims=True)
    check(tw.Softmax(axis)(x), exact, dtype)
    check(tw.Softmax(axis, log=True)(x), np.log(exact), dtype)


@DTYPES
def test_layer_norm_takes_its_axes_from_its_scale(dtype):
    x = RNG.standard_normal((3, 5, 21)).astype(dtype)
    scale, bias = RNG.standard_normal((2, 5, 21))
    check(tw.LayerNorm()(x), normalised(x, -1), dtype)
    check(tw.LayerNorm(scale, bias)(x), normalised(x, (1, 2)) * scale + bias, dtype)
    check(tw.LayerNorm(axis_count=2, rms=True)(x), normalised(x, (1, 2), rms=True), dtype)


@DTYPES
def test_group_norm(dtype):
    x = RNG.standard_normal((2, 5, 7, 12)).astype(dtype)
    scale, bias = RNG.standard_normal((2, 12))
    exact = normalised(x.reshape(2, 35, 3, 4), (1, 3)).reshape(x.shape) * scale + bias
    check(tw.GroupNorm(12, 3, scale, bias)(x), exact, dtype)
    planar = tw.GroupNorm(12, 3, scale, bias, channels_first=True)
    check(planar(x.transpose(0, 3, 1, 2)), exact.transpose(0, 3, 1, 2), dtype)


def test_the_output_may_be_the_input():
    for op in (tw.Softmax(), tw.LayerNorm(), tw.GroupNorm(8, 2)):
        x = RNG.standard_normal((3, 5, 8), np.float32)
        apart = op(x)
        op(x, out=x)
        np.testing.assert_array_equal(x, apart)


def test_refusals():
    with pytest.raises(ValueError, match="bias has shape"):
        tw.LayerNorm(np.ones(3), np.ones(4))
    with pytest.raises(ValueError, match="scale has shape"):
        tw.GroupNorm(4, 2, np.ones(3))
    with pytest.raises(ValueError, match="groups is 3"):
        tw.GroupNorm(4, 3)
    with pytest.raises(ValueError, match="axis 2"):
        tw.Softmax(2)(np.ones((2, 2), np.float32))
