import re
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
import reference
import tilewright as tw


def test_the_manuals_example(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/graphs.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    names = runpy.run_path(tmp_path / "example.py")
    x, weights = names["image"], names["weights"]
    y = reference.conv(x, weights, padding=1)
    reference.assert_close(names["result"], y / (1 + np.exp(-y)) + x)
    assert [step.name for step in names["graph"].plan(x).steps] == ["conv + act + skip"]


EXPRESSIONS = [
    lambda x, y: (x + y) * x - y / 3,
    lambda x, y: 2 - abs(-x) ** 2 + 1 / (y * y + 1),
    lambda x, y: np.float32([1, 2, 3, 4, 5]) * x + y,
    lambda x, y: x[1:, ::2] * y[..., -3:][..., :1],
    lambda x, y: (x + y).transpose(2, 0, 1).reshape(-1, 4),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_behave_as_numpys_arrays(normal, expression):
    graph = tw.Graph()
    graph.output(expression(graph.input(), graph.input()))
    for x, y in [(normal(3, 4, 5), normal(5)), (normal(5, 4, 2).T, normal(1, 1, 10)[..., ::2])]:
        reference.assert_close(graph(x, y), expression(np.float64(x), np.float64(y)))


def test_several_outputs_into_the_callers_arrays(normal):
    graph = tw.Graph()
    x = graph.input(np.float16)
    first, second = graph.split(x, [1, 3])
    graph.output(
        graph.concat([second, first]), *graph.apply(tw.MaxPool2d(None, indices="plane"), x)
    )
    image = np.float16(normal(1, 3, 2, 4))
    out = np.empty_like(image), np.empty((1, 1, 1, 4), np.float16), np.empty((1, 1, 1, 4), np.int32)
    assert graph.plan(image).output_shapes == [array.shape for array in out]
    assert all(got is given for got, given in zip(graph(image, out=out), out, strict=True))
    assert np.array_equal(out[0], np.roll(image, -1, -1))
    assert np.array_equal(out[1].ravel(), image.max((0, 1, 2)))
    assert np.array_equal(out[2].ravel(), image.reshape(6, 4).argmax(0))


def test_batch_norm_on_planes(normal):
    x, (mean, scale, bias) = normal(2, 3, 4, 5), normal(3, 3, 1, 1)
    graph = tw.Graph()
    moments = mean.ravel(), [1, 2, 3], scale.ravel(), bias.ravel()
    graph.output(graph.batch_norm(graph.input(), *moments, epsilon=1, axis=-3).reshape(None, -1))
    exact = (np.float64(x) - mean) / np.sqrt([[[2]], [[3]], [[4]]]) * scale + bias
    reference.assert_close(graph(x), exact.reshape(2, -1))


def test_another_thread_can_cancel_a_run(normal):
    graph, conv = tw.Graph(), tw.Conv2d(normal(64, 3, 3, 64) / 24, padding=1)
    x = graph.input()
    for _ in range(20_000):  # minutes of work
        x = graph.apply(conv, x)
    graph.output(x)
    image, cancellation = normal(1, 256, 256, 64), tw.Cancellation()
    threading.Timer(0.05, cancellation.cancel).start()
    with pytest.raises(tw.Cancelled):
        graph(image, cancellation=cancellation)


def test_elementwise_operators_alone(normal):
    x, y = normal(3, 1, 70), normal(4, 1)
    assert np.array_equal(tw.Elementwise("max")(x, y), np.maximum(x, y))
    assert np.array_equal(tw.Elementwise("leaky_relu", alpha=0.5)(x), np.maximum(x, x / 2))
    assert np.array_equal(tw.Elementwise("cast", dtype=np.float16)(x), np.float16(x))
    reference.assert_close(tw.Elementwise("multiply_add")(x, y, residual=x), x * y + x)
    exact = np.tanh(np.float64(x))
    assert tw.Elementwise("tanh")(x, out=x) is x
    reference.assert_close(x, exact, 2e-7)


def misfit(graph, x):
    graph.output(graph.apply("add", x, np.ones(3, np.float32), name="offset"))
    graph(np.ones(4, np.float32))


REFUSALS = {
    'node "offset"': misfit,
    'input "image" has type f16': lambda graph, x: graph(np.ones(4, np.float16)),
    "there are 0 inputs": lambda graph, x: graph(),
    "another graph": lambda graph, x: x + tw.Graph().input(),
    "function is 'swish'": lambda graph, x: graph.apply("swish", x),
    "step is -1": lambda graph, x: x[::-1],
    "variance has shape": lambda graph, x: graph.batch_norm(x, [0, 0], [1]),
    "float64": lambda graph, x: x + np.ones(3),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refusals(message, call):
    graph = tw.Graph()
    with pytest.raises(ValueError, match=message):
        call(graph, graph.input(name="image"))


def test_written_weights_stay_exact_after_an_upsampling():
    rng = np.random.default_rng(0)
    weights = np.float32(rng.integers(-30, 31, (16, 3, 3, 16)) / 32)
    x = np.float32(rng.integers(0, 2, (1, 64, 64, 16)))
    graph = tw.Graph()
    large = graph.apply(tw.Resize(2), graph.input())
    graph.output(graph.apply(tw.Conv2d(weights, padding=1), large))
    assert np.array_equal(graph(x), reference.conv(x.repeat(2, 1).repeat(2, 2), weights, padding=1))


@pytest.mark.parametrize("scales", [(1e8, 1e-10, 1e32), (1e-25, 1e10, 1e-22)])
def test_extreme_scales_fuse_into_a_product(normal, scales):
    weights, x = normal(256, 256) * scales[0], normal(64, 256) * scales[1]
    graph = tw.Graph()
    graph.output(graph.apply(tw.FullyConnected(weights), graph.input()) * scales[2])
    reference.assert_close(graph(x), np.float64(x) @ np.float64(weights).T * scales[2])


def test_quantized_functions_follow_a_quantized_layer_in_its_step():
    quant = {"input_quant": (0.5, 128), "output_quant": (0.25, 100)}
    conv = tw.Conv2d(np.eye(4, dtype=np.int8).reshape(4, 1, 1, 4), weight_scales=1, **quant)
    relu = tw.Elementwise("relu", dtype="uint8", input_quant=(0.25, 100), output_quant=(1.0, 0))
    add = tw.Elementwise("add", dtype="uint8", input_quant=(1.0, 0), right_quant=(0.5, 128))
    graph = tw.Graph()
    value = graph.input(dtype="uint8")
    graph.output(graph.apply(add, graph.apply(relu, graph.apply(conv, value)), value))
    x = np.uint8([120, 132, 136, 140]).reshape(1, 1, 1, 4)
    assert graph(x).ravel().tolist() == add(relu(conv(x)), x).ravel().tolist() == [0, 4, 8, 12]
    assert len(graph.plan(x).steps) == 1
