"""Tilewright in one process with other runtimes, which have their own cpuinfo and pthreadpool."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import tilewright as tw
import torch

USES = {
    "tilewright": "assert tilewright.Reduce('sum')(numpy.ones(1 << 22, 'f'), threads=2) == 1 << 22",
    "torch": "assert torch.conv2d(torch.ones(1, 8, 9, 9), torch.ones(8, 8, 3, 3)).mean() == 72",
    "onnxruntime": "assert onnxruntime.get_ep_devices()",
}


@pytest.mark.parametrize("order", itertools.permutations(USES), ids="-".join)
def test_any_order_of_loading(order):
    imports = [f"import {name}; {USES[name]}" for name in order]
    subprocess.check_call(
        [sys.executable, "-c", "\n".join(["import numpy", *imports, *USES.values()])]
    )


TENSORS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[::2, 1:],
    "expanded": lambda x: x[:1].expand(3, -1),
    "half": lambda x: x.half(),
    "negated lazily": lambda x: torch.complex(x, x).conj().imag,
    "one value negated lazily": lambda x: torch.complex(x, x).conj().imag[1:2, 1:2],
    "with a gradient": lambda x: x.requires_grad_(),
    "bfloat16": lambda x: x.bfloat16(),
    "sparse": lambda x: x.to_sparse(),
    "meta": lambda x: x.to("meta"),
}


@pytest.mark.parametrize("name", TENSORS)
def test_a_tensor_gives_the_right_result_or_an_error(name):
    x = TENSORS[name](torch.arange(24.0).reshape(4, 6))
    try:
        y = tw.Reduce("sum", 1)(x)
    except (ValueError, TypeError, RuntimeError) as error:
        assert name not in list(TENSORS)[:5], error
    else:
        np.testing.assert_array_equal(y, x.sum(1).detach().float())
