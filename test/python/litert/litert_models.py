"""Small models, and a comparison with the reference kernels that says where the nodes ran."""

import numpy as np
import tilewright.litert
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from comparison.peers import litert_model

RNG = np.random.default_rng(0)


def random(shape, dtype=np.float32):
    if np.dtype(dtype).kind == "f":
        return RNG.standard_normal(shape).astype(dtype)
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def reference(content):
    return Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )


def delegated(content, threads=None, **options):
    """Without XNNPACK, which would hide the nodes that are left."""
    return Interpreter(
        model_content=content,
        experimental_delegates=[tilewright.litert.delegate(**options)],
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        num_threads=threads,
    )


def left_to_host(interpreter):
    """The types of the nodes whose results no partition makes on its way."""
    nodes = interpreter._get_ops_details()
    own = [node for node in nodes if node["op_name"] != "DELEGATE"]
    writers = {t: node for node in [*own, *nodes[len(own) :]] for t in node["outputs"]}
    needed, seen, left = [d["index"] for d in interpreter.get_output_details()], set(), []
    while needed:
        node = writers.get(needed.pop())
        if node is not None and node["index"] not in seen:
            seen.add(node["index"])
            needed += list(node["inputs"])
            left += [node] if node["op_name"] != "DELEGATE" else []
    return [node["op_name"] for node in sorted(left, key=lambda node: node["index"])]


def run(interpreter, inputs):
    details = interpreter.get_input_details()
    for detail, x in zip(details, inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], x.shape)
    interpreter.allocate_tensors()
    for detail, x in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def assert_near(actual, expected, error=2e-5):
    """Quantized values may differ by one step."""
    for y, exact in zip(actual, expected, strict=True):
        assert (y.shape, y.dtype) == (exact.shape, exact.dtype)
        bound = error * max(np.abs(exact).max(initial=0), 1) if y.dtype.kind == "f" else 1
        np.testing.assert_allclose(y.astype(float), exact.astype(float), rtol=0, atol=bound)


class Model(litert_model.Model):
    def __init__(self, dtype=np.float32):
        super().__init__()
        self.dtype, self.inputs = np.dtype(dtype), []
        self.is_quantized, self.zero = self.dtype.kind != "f", 130 if dtype == np.uint8 else 2

    def value(self, shape=(), scale=0.05, zero_point=None, dtype=None):
        zero_point = self.zero if zero_point is None else zero_point
        return self.tensor(shape, dtype or self.dtype, scale, zero_point)

    def input(self, *shape, **quantization):
        self.inputs.append(self.value(shape, **quantization))
        return self.inputs[-1]

    def integers(self, *values):
        return self.constant(np.array(values, np.int32))

    def weights_and_bias(self, *shape, axis=0, by_channel=True):
        if not self.is_quantized:
            return self.constant(random(shape)), self.constant(random(shape[axis]))
        count = shape[axis] if by_channel and self.dtype == np.int8 else 1
        scales = RNG.uniform(0.0005, 0.001, count).astype(np.float32)
        values = np.maximum(random(shape, self.dtype), -127 if self.dtype == np.int8 else 0)
        weights = self.constant(values, scales, 121 if self.dtype == np.uint8 else 0)
        self.graph.tensors[weights].quantization.quantizedDimension = axis
        bias = RNG.integers(-9999, 9999, shape[axis], np.int32)
        return weights, self.constant(bias, np.float32(0.05) * scales)

    def __call__(self, name, *inputs, options="", output=None, **fields):
        output = self.value() if output is None else output
        return self.operator(name, options and f"{options}Options", list(inputs), output, **fields)

    def content(self, *outputs):
        return self.serialize(self.inputs, *(outputs or self.graph.operators[-1].outputs))

    def check(self, *outputs, left=(), threads=None):
        content = self.content(*outputs)
        inputs = [random(self.graph.tensors[x].shape, self.dtype) for x in self.inputs]
        interpreter = delegated(content, threads)
        assert_near(run(interpreter, inputs), run(reference(content), inputs))
        assert left_to_host(interpreter) == list(left)
