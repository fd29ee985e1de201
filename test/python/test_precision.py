import numpy as np
import pytest
import tilewright as tw

RNG = np.random.default_rng(0)
X, WEIGHTS = (
    RNG.standard_normal((1, 8, 12, 256), np.float32),
    RNG.standard_normal((192, 256), np.float32),
)
EXACT = X.astype(float) @ WEIGHTS.T
GAINS = tw.isa() not in ("portable", "sse4.1")
LAYERS = [
    lambda **options: tw.FullyConnected(WEIGHTS, **options),
    lambda **options: tw.MatMul(WEIGHTS.T, **options),
    lambda **options: tw.Conv2d(WEIGHTS[:, None, None], **options),
]


def rms_error(y):
    return np.linalg.norm(y - EXACT) / np.linalg.norm(EXACT)


@pytest.mark.parametrize("create", LAYERS)
def test_only_a_request_gives_the_fast_precision(create):
    assert rms_error(create()(X)) < 1e-6
    fast = create(precision="fast")
    assert fast(X).dtype == np.float32
    assert rms_error(fast(X)) < 3e-4
    assert fast.plan(X).algorithm == "int16" or not GAINS
    assert 1e-5 < rms_error(create(algorithm="int16")(X)) < 3e-4
    with pytest.raises(ValueError, match="precision"):
        create(precision="bf16")


@pytest.mark.parametrize(("of_graph", "of_layer"), [("fast", "full"), ("full", "fast")])
def test_a_graph_or_one_of_its_layers_may_ask(of_graph, of_layer):
    graph = tw.Graph(precision=of_graph)
    graph.output(graph.apply(LAYERS[0](precision=of_layer), graph.input()))
    assert rms_error(graph(X)) < 3e-4
    assert graph.plan(X).steps[0].algorithm == "int16" or not GAINS


def test_8_bit_weights_without_input_quant_quantize_floats_at_run_time():
    weights, bias = RNG.integers(-127, 128, (5, 256), np.int8), RNG.standard_normal(5)
    scale = (X.max() - X.min()) / 255
    zero_point = np.round(-X.min() / scale)
    steps = np.clip(np.round(X / scale) + zero_point, 0, 255) - zero_point
    y = tw.FullyConnected(weights, bias, weight_scales=0.01)(X)
    np.testing.assert_allclose(y, steps.astype(float) @ weights.T * scale * 0.01 + bias, atol=2e-5)
