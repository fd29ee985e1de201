import numpy as np
import pytest
import tilewright as tw

DTYPES = ["bool", "uint8", "int16", "float16", "uint32", "float32", "float64", "complex64"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_transpose_keeps_any_dtype(normal, dtype):
    x = (normal(3, 37, 41, 5) * 20).clip(0).astype(dtype)
    y = tw.Transpose((0, 3, 1, 2))(x)
    assert y.dtype == dtype
    assert np.array_equal(y, x.transpose(0, 3, 1, 2))


def test_depth_to_space_and_back(normal):
    x = normal(2, 18, 5, 40)
    y = tw.DepthToSpace(3, order="crd", input_layout="nchw")(x)
    assert np.array_equal(
        y, x.reshape(2, 2, 3, 3, 5, 40).transpose(0, 4, 2, 5, 3, 1).reshape(y.shape)
    )
    assert np.array_equal(tw.SpaceToDepth(3, order="crd", output_layout="nchw")(y), x)


def test_packing_and_back(normal):
    x = normal(2, 7, 70)
    panels = tw.PackRhs(16, 1, 4, interleave=True)(x)
    assert np.array_equal(panels[:, 0], x[..., :64].reshape(2, -1))
    assert np.array_equal(tw.UnpackRhs(16, 1, 4, (7, 70), interleave=True)(panels), x)

    left = tw.PackLhs(m0=3, k0=2, v0=1, row_alignment=256)(x)
    assert (left.shape, left.strides[1]) == ((2, 3, 210), 1024)
    assert left[0, 0, :6].tolist() == x[0, :3, :2].ravel().tolist()
    assert np.array_equal(tw.UnpackLhs(3, 2, 1, (7, 70))(left), x)
    assert tw.PackLhs(3, 2, 1).plan(x).output_shape == left.shape


X = np.ones((2, 2), np.float32)
REFUSALS = {
    "axis 0 twice": lambda: tw.Transpose((0, 0)),
    "overlap": lambda: tw.Transpose((1, 0))(X, out=X),
    "dtype of x": lambda: tw.Transpose((1, 0))(X, out=np.ones((2, 2), np.uint32)),
    "dtype complex128": lambda: tw.Transpose((1, 0))(X.astype(complex)),
    "block is 1": lambda: tw.DepthToSpace(1),
    "order is 'rcd'": lambda: tw.DepthToSpace(2, order="rcd"),
    "not divisible by 4": lambda: tw.DepthToSpace(2)(X[None, None]),
    "n0 is 32": lambda: tw.PackRhs(32, 1, 1),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refusals(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def test_from_one_half_of_an_array_into_the_other(normal):
    both = normal(2, 4, 8, 3)
    tw.Transpose((0, 2, 1, 3))(both[:, :, :4], out=both[:, :, 4:])
    assert np.array_equal(both[:, :, 4:], both[:, :, :4].swapaxes(1, 2))
    with pytest.raises(ValueError, match="overlap"):
        tw.Transpose((0, 2, 1, 3))(both[:, :, :4], out=both[:, :, 3:7])
