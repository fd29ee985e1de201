"""Arrays other than NumPy's plain ones, in each place that takes an array."""

import ctypes

import numpy as np
import pytest
import tilewright as tw


class Exported:
    """Has DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class Negated(Exported):
    def is_neg(self):
        return True


class Conjugated(Exported):
    def is_conj(self):
        return True


class Bfloat16(Exported):
    """Exports an array of 16-bit elements under DLPack's code for bfloat."""

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # The code follows the data pointer, the device and the rank.
        ctypes.c_uint8.from_address(tensor + ctypes.sizeof(ctypes.c_void_p) + 12).value = 4
        return capsule


class Elsewhere(Exported):
    def __dlpack__(self, **keywords):
        raise BufferError("it is on another device")


class Convertible:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def masked(array):
    return np.ma.masked_equal(array, array.flat[0])


def spaced(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.arange(12, dtype=np.float32).reshape(4, 3)
BIAS = np.float32([1, 2, 3, 4])
Y = X @ W.T + BIAS


def written_through(wrap):
    out = np.zeros_like(Y)
    tw.FullyConnected(W, BIAS)(X, out=wrap(out))
    return out


def scaled_by(wrap):
    quantization = {"input_quant": (1, 0), "output_quant": (1, 0)}
    scales = wrap(np.ones(4, np.float32))
    op = tw.FullyConnected(W.astype(np.int8), BIAS, weight_scales=scales, **quantization)
    return op(X.astype(np.uint8))


# Each gives Y.
PLACES = {
    "x": lambda wrap: tw.FullyConnected(W, BIAS)(wrap(X)),
    "weights": lambda wrap: tw.FullyConnected(wrap(W), BIAS)(X),
    "bias": lambda wrap: tw.FullyConnected(W, wrap(BIAS))(X),
    "residual": lambda wrap: tw.FullyConnected(W)(X, residual=wrap(np.tile(BIAS, (2, 1)))),
    "right": lambda wrap: tw.MatMul(None, BIAS, transpose_right=True)(X, wrap(W)),
    "weight_scales": scaled_by,
    "out": written_through,
}
INPUTS = [place for place in PLACES if place != "out"]

VIEWS = {
    "ctypes": np.ctypeslib.as_ctypes,
    "memoryview": memoryview,
    "DLPack": Exported,
    "nothing masked": lambda array: np.ma.array(array, mask=False),
}
COPIES = {
    "strided DLPack": lambda array: Exported(spaced(array)),
    "reversed DLPack": lambda array: Exported(array[::-1].copy()[::-1]),
    "strided memoryview": lambda array: memoryview(spaced(array)),
    "byte-swapped ctypes": lambda array: np.ctypeslib.as_ctypes(array.astype(">f4")),
    "__array__": Convertible,
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("wrap", VIEWS.values(), ids=VIEWS)
def test_arrays_that_are_used_in_place(place, wrap):
    assert np.array_equal(PLACES[place](wrap), Y)


@pytest.mark.parametrize("place", INPUTS)
@pytest.mark.parametrize("wrap", COPIES.values(), ids=COPIES)
def test_arrays_that_are_copied(place, wrap):
    assert np.array_equal(PLACES[place](wrap), Y)


REFUSED = {
    "is a lazily negated": Negated,
    "is a lazily conjugated": Conjugated,
    "has masked elements": masked,
    "has dtype object": lambda array: array.astype(object),
    "has dtype bfloat16": lambda array: Bfloat16(array.astype(np.uint16)),
    "has dtype complex64": lambda array: array.astype(np.complex64),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("cause", "wrap"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_names_the_argument_and_the_cause(place, cause, wrap):
    with pytest.raises(ValueError, match=f"^{place} {cause}"):
        PLACES[place](wrap)


UNREADABLE = {
    "a list of masked arrays": ("masked elements", lambda array: list(masked(array))),
    "a masked __array__": ("masked elements", lambda array: Convertible(masked(array))),
    "strings": ("dtype <U", lambda array: array.astype(str)),
    "a failed export": ("on another device", Elsewhere),
}


@pytest.mark.parametrize("place", INPUTS)
@pytest.mark.parametrize(("cause", "wrap"), UNREADABLE.values(), ids=UNREADABLE)
def test_inputs_that_numpy_would_misread(place, cause, wrap):
    with pytest.raises(ValueError, match=f"^{place} .*{cause}"):
        PLACES[place](wrap)


@pytest.mark.parametrize("place", ["x", "weights", "residual", "right", "out"])
@pytest.mark.parametrize("wrap", VIEWS.values(), ids=VIEWS)
def test_float64_is_refused_in_any_form(place, wrap):
    with pytest.raises(ValueError, match=f"^{place} has dtype float64"):
        PLACES[place](lambda array: wrap(array.astype(np.float64)))


@pytest.mark.parametrize("cause", ["is a lazily conjugated", "has dtype object"])
def test_a_move_of_any_dtype_refuses_too(cause):
    x = REFUSED[cause](X.astype(np.complex64))
    with pytest.raises(ValueError, match=f"^x {cause}"):
        tw.Transpose((1, 0))(x)


@pytest.mark.parametrize("view", [np.asarray, spaced])
def test_moving_a_dtype_that_numpy_lacks(view):
    bits, out = view(X.astype(np.uint16)), np.zeros((3, 2), np.uint16)
    with pytest.raises(ValueError, match="bfloat16, which NumPy lacks"):
        tw.Transpose((1, 0))(Bfloat16(bits))
    with pytest.raises(ValueError, match="dtype of x"):
        tw.Transpose((1, 0))(Bfloat16(bits), out=out)
    tw.Transpose((1, 0))(Bfloat16(bits), out=Bfloat16(out))
    assert np.array_equal(out, bits.T)


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested past"):
        tw.Reduce("sum")(endless)
