"""Small models, and a comparison with the stock provider that says where the nodes ran."""

import json
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from tilewright.onnxruntime import PROVIDER, explain

RNG = np.random.default_rng(0)
ANY_IMAGE = ["n", 8, "h", "w"]


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def as_written():
    """Options with which the host changes as little of a model as it can."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def stock(model, options=None):
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def kernels(create, feeds):
    """What the host calls in one run, by its own profile: operator types, and PROVIDER for a
    partition. `create` makes a session from options."""
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = create(options)
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    calls = [event["args"] for event in events if event["cat"] == "Node"]
    return [PROVIDER if call["provider"] == PROVIDER else call["op_name"] for call in calls]


class Model:
    def __init__(self, dtype=np.float32, opset=17, **inputs):
        self.dtype, self.opset, self.inputs = np.dtype(dtype), opset, inputs
        self.nodes, self.constants = [], []

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, kind, *inputs, outputs=1, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def conv(self, x, inputs, outputs, kernel=3, **attributes):
        shape = outputs, inputs // attributes.get("group", 1), kernel, kernel
        weights = normal(*shape, dtype=self.dtype) / self.dtype.type(kernel * shape[1] ** 0.5)
        if "auto_pad" not in attributes:
            attributes["pads"] = [kernel // 2] * 4
        return self("Conv", x, weights, normal(outputs, dtype=self.dtype), **attributes)

    def proto(self, *outputs):
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(n, element, s) for n, s in self.inputs.items()]
        names = outputs or self.nodes[-1].output
        results = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "model", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model_gen_version(graph, opset_imports=opsets)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def serialize(self, *outputs):
        return self.proto(*outputs).SerializeToString()

    def feeds(self, shapes=None):
        return {name: normal(*s, dtype=self.dtype) for name, s in (shapes or self.inputs).items()}

    def kernels(self, *outputs, shapes=None, force=True):
        model = self.serialize(*outputs)
        return kernels(lambda options: explain(model, options, force=force)[0], self.feeds(shapes))

    def run(self, **feeds):
        """The last node's output, from a model that runs as written, and all on Tilewright."""
        session, placements = explain(self.serialize(), as_written(), force=True)
        assert {p.reason for p in placements} == {None}, placements
        return session.run(None, feeds)[0]

    def check(self, *outputs, left=(), partitions=None, shapes=(None,), error=None, options=None):
        """Runs on each set of input shapes, whether or not that gains. `left` are the operators
        that the host should keep, and `error` is the largest difference, if it is not just a
        rounding of the largest output."""
        model = self.serialize(*outputs)
        session, placements = explain(model, options, force=True)
        assert Counter(p.operator for p in placements if p.reason) == Counter(left), placements
        assert session.get_providers()[0] == PROVIDER
        if partitions is not None:
            assert self.kernels(*outputs, shapes=shapes[0]).count(PROVIDER) == partitions
        reference = stock(model, as_written())
        rounding = 5e-3 if self.dtype == np.float16 else 2e-5
        for feeds in map(self.feeds, shapes):
            results = zip(session.run(None, feeds), reference.run(None, feeds), strict=True)
            for y, expected in results:
                assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
                bound = error or rounding * np.abs(expected.astype(float)).max(initial=0)
                assert np.abs(y.astype(float) - expected).max(initial=0) <= bound
        return session


def residual_network(dtype=np.float32, shape=(2, 8, 13, 11), opset=17):
    m = Model(dtype, opset, x=shape)
    x = m("MaxPool", m("Relu", m.conv("x", 8, 16)), kernel_shape=[3, 3], pads=[1] * 4)
    for _ in range(2):
        x = m("Relu", m("Add", m.conv(m("Relu", m.conv(x, 16, 16)), 16, 16), x))
    x = m("Add", m.conv(x, 16, 24, strides=[2, 2]), m.conv(x, 16, 24, 1, strides=[2, 2]))
    x = m("Flatten", m("GlobalAveragePool", x))
    m("Gemm", x, normal(5, 24, dtype=dtype), normal(5, dtype=dtype), transB=1)
    return m
