import numpy as np
import pytest
import reference
import tilewright as tw


def conv3d(x, odhwi):
    """A sum of convolutions of the slices, with a padding of 1."""
    padded = np.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    slices = [
        sum(reference.conv(padded[:, z + k], odhwi[:, k], padding=1) for k in range(3))
        for z in range(x.shape[1])
    ]
    return np.stack(slices, 1)


@pytest.mark.parametrize("padding", [1, (1, 1, 1), (1,) * 6, "same"])
def test_convolution(normal, padding):
    x, odhwi, bias = normal(2, 5, 9, 8, 12), normal(20, 3, 3, 3, 12), normal(20)
    exact = conv3d(x, odhwi) + bias
    reference.assert_close(tw.Conv3d(odhwi, bias, padding=padding)(x), exact)
    oidhw = odhwi.transpose(0, 4, 1, 2, 3)
    reference.assert_close(tw.Conv3d(oidhw, bias, padding=padding, weight_order="oidhw")(x), exact)


def test_transposed_convolution(normal):
    x, iodhw = normal(2, 3, 4, 5, 8), normal(8, 6, 2, 1, 3)
    exact = np.einsum("nzyxi,iodhw->nzdyhxwo", x, iodhw.astype(float)).reshape(2, 6, 4, 15, 6)
    options = {"stride": (2, 1, 3), "padding": "valid"}
    reference.assert_close(tw.ConvTranspose3d(iodhw, weight_order="iodhw", **options)(x), exact)
    reference.assert_close(tw.ConvTranspose3d(iodhw.transpose(1, 2, 3, 4, 0), **options)(x), exact)


def test_pooling(normal):
    x = normal(2, 4, 6, 8, 5)
    blocks = x.reshape(2, 2, 2, 2, 3, 2, 4, 5)
    assert np.array_equal(tw.MaxPool3d((2, 3, 4))(x), blocks.max((2, 4, 6)))
    reference.assert_close(tw.AvgPool3d((2, 3, 4))(x), blocks.mean((2, 4, 6)))
    reference.assert_close(tw.AvgPool3d(None)(x), x.mean((1, 2, 3), keepdims=True))
    ones = np.ones((1, 1, 1, 1, 1), np.float32)
    assert tw.AvgPool3d(2, padding=1, count_padding=True)(ones).item() == 1 / 8


def test_resizing():
    x = np.float32([0, 4]).reshape(1, 2, 1, 1, 1)
    assert tw.Resize3d((2, 1, 1), interpolation="trilinear")(x).ravel().tolist() == [0, 1, 3, 4]
    assert tw.Resize3d(sizes=(4, 1, 2))(x).ravel().tolist() == [0] * 4 + [4] * 4


def test_refusals(normal):
    with pytest.raises(ValueError, match="weights have rank 4"):
        tw.Conv3d(normal(4, 3, 3, 4))
    with pytest.raises(ValueError, match="padding has 4 values"):
        tw.Conv3d(normal(4, 3, 3, 3, 4), padding=(1, 1, 1, 1))
    with pytest.raises(ValueError, match="scales has 2 values"):
        tw.Resize3d((2, 2))
