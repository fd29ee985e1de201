import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tilewright as tw
from reference import assert_close, conv


@pytest.mark.parametrize("algorithm", ["auto", "direct", "winograd", "winograd-4x4"])
def test_convolution_with_everything_fused(normal, algorithm):
    x, w, bias, residual = (
        normal(2, 17, 19, 24),
        normal(40, 3, 3, 24),
        normal(40),
        normal(2, 17, 19, 40),
    )
    op = tw.Conv2d(w, bias, padding=1, clamp=(0, None), algorithm=algorithm)
    expected = np.maximum(conv(x, w, padding=1) + bias + residual, 0)
    assert_close(op(x, residual=residual), expected)
    assert op(x, residual=residual, out=residual) is residual
    assert_close(residual, expected)
    assert op.plan(x).algorithm.startswith(algorithm.replace("auto", "winograd"))


def test_forms_of_the_arguments(normal):
    x, w = normal(1, 9, 9, 4), normal(8, 3, 3, 4)
    expected = conv(x, w, stride=2, padding=1)
    for padding in (1, (1, 1, 1, 1), [1, 1, 1, 1], "same"):
        assert_close(tw.Conv2d(w, stride=(2, 2), padding=padding)(x), expected)
    oihw = w.transpose(0, 3, 1, 2)
    assert_close(tw.Conv2d(oihw, weight_order="oihw", stride=2, padding=1)(x), expected)


def unaligned(x):
    result = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    result[...] = x
    return result


def read_only(x):
    x.flags.writeable = False
    return x


VIEWS = {
    "channels": lambda x: x[..., 2:10],
    "cropped": lambda x: x[:, 1:-1, ::2, :8],
    "every other channel": lambda x: x[..., ::2],
    "reversed": lambda x: x[:, ::-1, :, :8],
    "transposed": lambda x: x.transpose(0, 2, 1, 3)[..., :8],
    "broadcast": lambda x: np.broadcast_to(x[:, :1, :, :8], (2, 9, 11, 8)),
    "byte-swapped": lambda x: x[..., :8].astype(">f4"),
    "unaligned": lambda x: unaligned(x[..., :8]),
    "read-only": lambda x: read_only(x[..., :8]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_array_is_read_rightly(normal, view):
    x, w = view(normal(2, 9, 11, 16)), normal(16, 3, 3, 8)
    assert_close(tw.Conv2d(w)(x), conv(x, w))
    assert_close(tw.FullyConnected(w[:, 0, 0])(x), x.astype(np.float64) @ w[:, 0, 0].T)


def test_concatenating_in_place(normal):
    both, w = normal(1, 8, 8, 24), normal(16, 3, 3, 8)
    x = both[..., :8].copy()
    tw.Conv2d(w, padding=1)(both[..., :8], out=both[..., 8:])
    assert_close(both, np.concatenate([x, conv(x, w, padding=1)], axis=3))


def test_winograd_stages_make_a_convolution(normal):
    x, w, bias = normal(2, 9, 14, 5), normal(7, 3, 3, 5), normal(7)
    planes = zip(tw.WinogradInput(1)(x).swapaxes(0, 1), tw.WinogradWeights()(w), strict=True)
    products = np.stack([tw.FullyConnected(weights)(tiles) for tiles, weights in planes], axis=1)
    assert_close(tw.WinogradOutput(9, 14, bias)(products), conv(x, w, padding=1) + bias)
    bt, at, g = tw.winograd_matrices()
    row, taps = normal(6), normal(3)
    assert_close(at @ ((g @ taps) * (bt @ row)), np.correlate(row, taps))


W, X = np.ones((4, 3, 3, 2), np.float32), np.ones((1, 5, 5, 2), np.float32)
REFUSALS = {
    "weights have rank 3": lambda: tw.Conv2d(W[0]),
    "weights has dtype float64": lambda: tw.Conv2d(W.astype(float)),
    "one value for each output channel": lambda: tw.Conv2d(W, [1, 2, 3]),
    r"stride\[0\] is 0": lambda: tw.Conv2d(W, stride=0),
    "must not be negative": lambda: tw.Conv2d(W, padding=-1),
    "padding has 3 values": lambda: tw.Conv2d(W, padding=(1, 1, 1)),
    "padding is 'full'": lambda: tw.Conv2d(W, padding="full"),
    "groups is 3": lambda: tw.Conv2d(W, groups=3),
    "clamp": lambda: tw.Conv2d(W, clamp=(1, 0)),
    '"fft"': lambda: tw.Conv2d(W, algorithm="fft")(X),
    "2 input channels": lambda: tw.Conv2d(W)(X[..., :1]),
    "output height": lambda: tw.Conv2d(W)(X[:, :2, :2]),
    "x has dtype float64": lambda: tw.Conv2d(W)(X.astype(float)),
    "x has dtype object": lambda: tw.Conv2d(W)(None),
    "threads is 0": lambda: tw.Conv2d(W)(X, threads=0),
    r"must be \[1, 3, 3, 4\]": lambda: tw.Conv2d(W)(X, out=X.copy()),
    "writable": lambda: tw.Conv2d(W)(X, out=read_only(np.empty((1, 3, 3, 4), np.float32))),
    "dense last axis": lambda: tw.Conv2d(W)(X, out=np.empty((1, 3, 3, 8), np.float32)[..., ::2]),
    "overlap": lambda: tw.Conv2d(W[:2], padding=1)(X, out=X),
    "takes none": lambda: tw.MaxPool2d(1)(X, residual=X),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refusals(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def test_threads_share_an_operator_across_more_shapes_than_it_keeps(normal):
    op = tw.Conv2d(normal(32, 3, 3, 32))
    inputs = [normal(1, 40 + i, 40, 32) for i in range(12)] * 3
    with ThreadPoolExecutor(4) as pool, tw.burst():
        outputs = list(pool.map(lambda x: op(x, threads=2), inputs))
    assert all(np.array_equal(y, op(x, threads=1)) for x, y in zip(inputs, outputs, strict=True))


def sum_of_ones(size):
    op = tw.Conv2d(np.ones((64, 1, 1, 64), np.float32))
    return float(op(np.ones((1, size, size, 64), np.float32), threads=2).sum())


def test_forked_children():
    assert sum_of_ones(64) == 64**4
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(sum_of_ones, [64, 64]).get(30) == [64**4] * 2


@pytest.mark.parametrize(("cap", "output"), [("PORTABLE", "portable"), ("avx9", "must be one of")])
def test_isa_cap(cap, output):
    command = [sys.executable, "-c", "import tilewright; print(tilewright.isa())"]
    result = subprocess.run(
        command,
        env=os.environ | {"TILEWRIGHT_MAX_ISA": cap},
        capture_output=True,
        text=True,
        check=False,
    )
    assert output in result.stdout + result.stderr


def test_plans_of_any_size_share_one_pool(normal):
    op = tw.Conv2d(normal(32, 1, 1, 32))
    before = len(os.listdir("/proc/self/task"))
    for pixels in range(100, 3000, 150):
        op(normal(1, 1, pixels, 32), threads=7)
    assert len(os.listdir("/proc/self/task")) - before <= 6


@pytest.mark.parametrize("weights", [np.float16, np.float32])
def test_each_input_decides_the_type(normal, weights):
    x, w = normal(1, 9, 9, 8).astype(np.float16), normal(16, 3, 3, 8).astype(weights)
    op = tw.Conv2d(w)
    assert op(x).dtype == np.float16
    assert_close(op(x), conv(x, w), 2e-3)
    assert_close(op(x.astype(np.float32)), conv(x, w))
    with pytest.raises(ValueError, match="do not go with s8"):
        op(x.astype(np.int8))


def test_quantized_filters():
    scaling = {"input_quant": (1, 0), "weight_scales": 4, "output_quant": (1, 0)}
    op = tw.FullyConnected(np.int8([[1]]), **scaling)
    assert op(np.int8([[3], [100], [-100]])).tolist() == [[12], [127], [-128]]
    assert op(np.uint8([[3], [100]])).tolist() == [[12], [255]]
    scaling |= {"weight_scales": [1, 0.5], "weight_zero_point": 100}
    op = tw.Conv2d(np.uint8([103, 90]).reshape(2, 1, 1, 1), [1, 200], **scaling)
    assert op(np.full((1, 1, 1, 1), 7, np.uint8)).ravel().tolist() == [22, 65]

    for weights, bias, keywords, message in [
        (np.int8([[1]]), None, {}, "weight_scales are needed"),
        (np.int8([[1]]), None, scaling | {"output_quant": None}, "input_quant and output_quant"),
        (np.float32([[1]]), None, scaling, "must be int8 or uint8"),
        (np.uint8([[1], [1]]), [0.5, 1], scaling, "must hold integers"),
        (np.uint8([[1], [1]]), [2**31, 1], scaling, "must hold integers"),
    ]:
        with pytest.raises(ValueError, match=message):
            tw.FullyConnected(weights, bias, **keywords)


def test_matmul(normal):
    a, b, bias = normal(2, 1, 9, 20), normal(3, 20, 33), normal(33)
    expected = a.astype(np.float64) @ b
    assert_close(tw.MatMul()(a, b), expected)
    assert_close(tw.MatMul(b, bias)(a), expected + bias)
    both = tw.MatMul(transpose_input=True, transpose_right=True)
    assert_close(both(a.swapaxes(-1, -2), b.swapaxes(-1, -2)), expected)
    assert tw.MatMul().plan(a, b).output_shape == expected.shape
    with pytest.raises(ValueError, match="takes a second input"):
        tw.MatMul()(a)
    with pytest.raises(ValueError, match="takes none"):
        tw.Transpose([0])(bias, bias)
