"""What the delegate takes and leaves, its options, and real models."""

import numpy as np
import pytest
import tilewright.litert
from ai_edge_litert.interpreter import Interpreter
from comparison import mediapipe
from litert_models import Model, assert_near, delegated, left_to_host, random, reference, run

UNIT_STRIDES = {"options": "Conv2D", "strideH": 1, "strideW": 1}


def layer(m, x, inputs=8):
    return m(
        "CONV_2D",
        x,
        *m.weights_and_bias(8, 3, 3, inputs),
        output=m.value((1, 1, 1, 8)),
        **UNIT_STRIDES,
    )


def test_unknown_operators_and_versions_stay_with_the_host():
    m = Model()
    x = m("ELU", layer(m, m.input(1, 6, 6, 8)), output=m.value((1, 1, 1, 8)))
    y = m("CONCATENATION", layer(m, x), x, options="Concatenation", axis=3)
    m.codes[-1].version = 5
    m("RELU", y)
    m.check(left=["ELU", "CONCATENATION"])


def test_integers_and_weights_that_the_host_quantizes_for_stay_with_it():
    m = Model()
    weights = m.constant(random((8, 8), np.int8) // 2, 0.01)
    y = m("FULLY_CONNECTED", m.input(2, 8), weights, -1, options="FullyConnected")
    total = m("ADD", m.integers(1), m.integers(2), options="Add", output=m.value(dtype=np.int32))
    interpreter = delegated(m.content(y, total))
    assert run(interpreter, [random((2, 8))])[1].tolist() == [3]
    assert left_to_host(interpreter) == ["FULLY_CONNECTED", "ADD"]


@pytest.mark.parametrize("stored", [np.float16, np.int8])
@pytest.mark.parametrize("also", ["", "ELU", "output"])
def test_dequantized_weights(stored, also):
    m, shape = Model(), (4, 1, 1, 8)
    given = m.constant(random(shape, stored), [0.1, 0.2, 0.3, 0.4])
    weights = m("DEQUANTIZE", given, output=m.value(shape))
    y = m("CONV_2D", m.input(1, 3, 3, 8), weights, m.constant(random(4)), **UNIT_STRIDES)
    others = {"": list, "ELU": lambda: [m("ELU", weights)], "output": lambda: [weights]}
    content, x = m.content(y, *others[also]()), [random((1, 3, 3, 8))]
    interpreter = delegated(content)
    assert_near(run(interpreter, x), run(reference(content), x))
    assert ("DEQUANTIZE" in left_to_host(interpreter)) == (also != "")


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_resized_inputs(dtype):
    m = Model(dtype)
    x = m.input(1, 6, 6, 8)
    m("MEAN", m("ADD", layer(m, x), x, options="Add"), m.integers(1), options="Reducer")
    interpreter = delegated(m.content(), threads=2)
    for shape in [(1, 6, 6, 8), (3, 40, 31, 8), (1, 2, 1, 8)]:
        inputs = [random(shape, dtype)]
        assert_near(run(interpreter, inputs), run(reference(m.content()), inputs))


def test_an_input_that_does_not_fit_is_an_error_for_that_run_alone():
    m = Model()
    m.graph.tensors[layer(m, m.input(1, 6, 6, 8))].name = "stem"
    interpreter = delegated(m.content())
    with pytest.raises(RuntimeError, match=r"stem.*8 input channels"):
        run(interpreter, [random((1, 6, 6, 16))])
    assert run(interpreter, [random((1, 5, 6, 8))])[0].shape == (1, 5, 6, 8)


def test_the_fast_precision():
    m = Model()
    m("FULLY_CONNECTED", m.input(64, 256), *m.weights_and_bias(256, 256), options="FullyConnected")
    x = [random((64, 256))]
    fast = run(delegated(m.content(), precision="fast"), x)
    assert_near(fast, run(reference(m.content()), x), 3e-3)


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 1.5}, {"precision": "half"}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        tilewright.litert.delegate(**options)


@pytest.mark.parametrize("name", mediapipe.NAMES)
def test_real_models(name):
    content = mediapipe.read(name)
    stock = Interpreter(model_content=content)
    delegates = [tilewright.litert.delegate(threads=2)]
    ours = Interpreter(model_content=content, experimental_delegates=delegates)
    # The segmenters end in an operator of MediaPipe's own, which only XNNPACK has.
    last_layer = ["DEQUANTIZE", "DEQUANTIZE", "Convolution2DTransposeBias"]
    assert left_to_host(ours) == (last_layer if "selfie" in name else [])
    inputs = [np.abs(random(detail["shape"])) / 3 for detail in stock.get_input_details()]
    # On the pose's mask, the host's reference kernels and XNNPACK differ by 1e-3 themselves.
    error = 5e-3 if name == "pose_landmark_full" else 1e-4
    assert_near(run(ours, inputs), run(stock, inputs), error)
