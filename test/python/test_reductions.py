import numpy as np
import pytest
import reference
import tilewright as tw


@pytest.mark.parametrize("seed", range(40))
def test_reduce_against_numpy(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 14, rng.integers(1, 6))
    axes = tuple(rng.permutation(len(shape))[: rng.integers(0, len(shape) + 1)].tolist())
    dtype, keep = rng.choice(["float32", "float16", "int8", "uint8"]), bool(seed % 2)
    x = rng.uniform(0, 100 if "int" in dtype else 1, shape).astype(dtype)
    for kind in ("sum", "mean", "min", "max"):
        op = tw.Reduce(kind, axes, keep_dims=keep, input_quant=(0.5, 3), output_quant=(2.0, 7))
        y = op(x)
        real = 0.5 * (x - 3.0) if "int" in dtype else x.astype(np.float64)
        exact = getattr(np, kind)(real, axes, keepdims=keep)
        assert (y.dtype, y.shape) == (dtype, exact.shape)
        if "int" in dtype:
            quantized = np.clip(exact / 2 + 7, np.iinfo(dtype).min, np.iinfo(dtype).max)
            assert np.abs(y - quantized).max() <= 0.5 + 2**-10
        else:
            np.testing.assert_allclose(
                y, exact, rtol=2e-6 if dtype == "float32" else 5e-4, atol=1e-7
            )


def test_forms_of_the_axes(normal):
    x = normal(3, 4, 5)
    assert tw.Reduce("max")(x) == x.max()
    assert tw.Reduce("max")(np.float32(3)).shape == ()
    assert np.array_equal(tw.Reduce("min", -1)(x), x.min(-1))
    assert np.array_equal(tw.Reduce("min", [0, 1])(x.T), x.T.min((0, 1)))


def test_output_is_quantized_as_the_input_by_default():
    x = np.uint8([[10, 30], [20, 50]])
    assert tw.Reduce("mean", 0, input_quant=(0.1, 128))(x).tolist() == [15, 40]


def test_pooling(normal):
    x = normal(2, 9, 11, 5)
    assert np.array_equal(tw.MaxPool2d(3, stride=2, padding=1)(x), reference.max_pool(x, 3, 2, 1))
    average = reference.windows(x, (3, 3), 3, 1, 0).mean(axis=(4, 5))
    reference.assert_close(tw.AvgPool2d(3, padding=1, count_padding=True)(x), average)
    reference.assert_close(tw.AvgPool2d(None)(x), x.mean((1, 2), keepdims=True))
    values, indices = tw.MaxPool2d(None, indices="plane", index_dtype=np.int64)(x)
    assert indices.dtype == np.int64
    assert np.array_equal(values[:, 0, 0], x.max((1, 2)))
    assert np.array_equal(indices[:, 0, 0], x.reshape(2, -1, 5).argmax(1))


X = np.ones((1, 4, 4, 1), np.uint8)
REFUSALS = {
    "kind is 'median'": lambda: tw.Reduce("median"),
    "axis 4 is out of range": lambda: tw.Reduce("sum", 4)(X),
    "input scale is -1": lambda: tw.Reduce("sum", input_quant=(-1, 0)),
    "output zero point is 300": lambda: tw.AvgPool2d(2, output_quant=(1, 300))(X),
    "wholly in padding": lambda: tw.MaxPool2d(2, padding=2)(X),
    "takes no stride": lambda: tw.MaxPool2d(None, stride=2),
    "indices is 'flat'": lambda: tw.MaxPool2d(2, indices="flat"),
    "index_dtype is 'uint8'": lambda: tw.MaxPool2d(2, indices="plane", index_dtype=np.uint8),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refusals(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def test_more_than_2_to_the_31_elements():
    side = 46341
    x = np.zeros((1, side, side, 1), np.uint8)  # pages that are only read cost no memory
    x[0, -1, -3:] = 50
    assert tw.Reduce("sum")(x) == 150
    assert tw.Reduce("max", 2)(x)[0, -2:, 0].tolist() == [0, 50]
    assert tw.AvgPool2d(9)(x)[0, -1, -2:, 0].tolist() == [0, 2]
    pooled = tw.MaxPool2d(9)(x)
    assert (pooled[0, -1, -1, 0], np.count_nonzero(pooled)) == (50, 1)
