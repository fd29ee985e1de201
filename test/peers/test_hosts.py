"""Tilewright in one process with other runtimes, which have their own cpuinfo and pthreadpool."""

import itertools
import subprocess
import sys
from pathlib import Path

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


def test_the_isa_is_the_same_after_pytorch_exports_its_cpuinfo():
    library = Path(torch.__file__).parent / "lib" / "libc10.so"
    program = (
        f"import ctypes; ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL); "
        "import tilewright; print(tilewright.isa())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == tw.isa()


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
    except ValueError as error:
        assert name not in list(TENSORS)[:5], error
    else:
        np.testing.assert_array_equal(y, x.sum(1).detach().float())


def test_a_lazily_conjugated_tensor():
    x = torch.complex(torch.ones(2, 3), torch.arange(6.0).reshape(2, 3))
    transpose = tw.Transpose((1, 0))
    with pytest.raises(ValueError, match="x is a lazily conjugated"):
        transpose(x.conj())
    with pytest.raises(ValueError, match="out is a lazily conjugated"):
        transpose(x, out=torch.empty(3, 2, dtype=x.dtype).conj())
    np.testing.assert_array_equal(transpose(x.conj().resolve_conj()), x.numpy().conj().T)


@pytest.mark.parametrize("view", ["plain", "transposed", "sliced", "expanded"])
def test_moving_bfloat16(view):
    x = TENSORS[view](torch.arange(24.0).reshape(4, 6).bfloat16())
    with pytest.raises(ValueError, match="bfloat16"):
        tw.Transpose((1, 0))(x)
    assert torch.equal(tw.Transpose((1, 0))(x, out=torch.empty(x.T.shape, dtype=x.dtype)), x.T)


def test_the_parameters_of_a_layer():
    layer, x = torch.nn.Linear(6, 4), torch.ones(3, 6)
    y = tw.FullyConnected(layer.weight, layer.bias)(x)
    np.testing.assert_allclose(y, layer(x).detach(), atol=1e-5)
    with pytest.raises(ValueError, match="bias is a lazily negated"):
        tw.FullyConnected(layer.weight, TENSORS["negated lazily"](torch.ones(4)))
    with pytest.raises(ValueError, match="bias has dtype bfloat16"):
        tw.FullyConnected(layer.weight, layer.bias.bfloat16())
