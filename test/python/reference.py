"""The operators, plainly, in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, kernel, stride, padding, fill):
    """[N, H', W', C, KH, KW]"""
    sides = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    padded = np.pad(x.astype(np.float64), sides, constant_values=fill)
    return sliding_window_view(padded, kernel, axis=(1, 2))[:, ::stride, ::stride]


def conv(x, weights_ohwi, stride=1, padding=0):
    taps = windows(x, weights_ohwi.shape[1:3], stride, padding, 0)
    return np.tensordot(taps, weights_ohwi.astype(np.float64), ((4, 5, 3), (1, 2, 3)))


def max_pool(x, kernel, stride, padding):
    return windows(x, (kernel, kernel), stride, padding, -np.inf).max(axis=(4, 5))


def assert_close(actual, expected, bound=2e-5):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= bound * np.abs(expected).max()
