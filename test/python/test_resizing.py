import numpy as np
import pytest
import tilewright as tw


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_nearest_repeats_any_dtype(normal, dtype):
    x = (normal(2, 5, 37, 3) * 20).clip(0).astype(dtype)
    y = tw.Resize((2, 3))(x)
    assert y.dtype == dtype
    assert np.array_equal(y, x.repeat(2, 1).repeat(3, 2))


def test_bilinear_to_sizes():
    x = np.array([0, 4], np.float16).reshape(1, 1, 2, 1)
    resize = tw.Resize(sizes=(1, 5), interpolation="bilinear", coordinates="align_corners")
    assert resize(x).ravel().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_pad_is_numpys(normal, mode, dtype):
    x = (normal(2, 5, 7, 3) * 20).astype(dtype)
    pairs = ((0, 1), (6, 2), (0, 0), (1, 1))
    assert np.array_equal(tw.Pad(pairs, mode)(x), np.pad(x, pairs, mode))


def test_pad_gives_its_value_the_type_of_the_array():
    for dtype in ["uint8", "int32", "float16", "float32"]:
        assert tw.Pad([(1, -1)], value=7)(np.ones(2, dtype)).tolist() == [7, 1]
    with pytest.raises(ValueError, match="float64"):
        tw.Pad([(1, 0)], value=7)(np.ones(2))


def test_refusals():
    with pytest.raises(ValueError, match="either scales or sizes"):
        tw.Resize()
    with pytest.raises(ValueError, match="sizes has a 0"):
        tw.Resize(sizes=(0, 2))
    with pytest.raises(ValueError, match="mode is 'wrap'"):
        tw.Pad([(1, 1)], "wrap")
    with pytest.raises(ValueError, match="9 axes"):
        tw.Pad([(1, 1)] * 9)


def test_dilated_average():
    x = np.arange(5, dtype=np.float32).reshape(1, 1, 5, 1)
    assert tw.AvgPool2d((1, 2), stride=1, dilation=(1, 2))(x).ravel().tolist() == [1, 2, 3]
