"""Small models, and a comparison with the stock provider that says where the nodes ran."""

from collections import Counter

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from tilewright.onnxruntime import PROVIDER, explain

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


class Model:
    def __init__(self, dtype=np.float32, opset=17, **inputs):
        self.dtype, self.opset, self.inputs = np.dtype(dtype), opset, inputs
        self.nodes, self.constants = [], []

    def __call__(self, kind, *inputs, **attributes):
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"c{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs, outputs, kernel=3, **attributes):
        shape = outputs, inputs // attributes.get("group", 1), kernel, kernel
        weights = normal(*shape, dtype=self.dtype) / self.dtype.type(kernel * shape[1] ** 0.5)
        if "auto_pad" not in attributes:
            attributes["pads"] = [kernel // 2] * 4
        return self("Conv", x, weights, normal(outputs, dtype=self.dtype), **attributes)

    def serialize(self, *outputs):
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(n, element, s) for n, s in self.inputs.items()]
        names = outputs or self.nodes[-1].output
        results = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "model", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()

    def check(self, *outputs, left=(), shapes=(None,), bound=None):
        """Runs on each set of input shapes. `left` are the operators that the host should keep."""
        model = self.serialize(*outputs)
        session, placements = explain(model)
        assert Counter(p.operator for p in placements if p.reason) == Counter(left), placements
        assert session.get_providers()[0] == PROVIDER
        plain = onnxruntime.SessionOptions()
        plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        stock = onnxruntime.InferenceSession(model, plain, ["CPUExecutionProvider"])
        bound = bound or (5e-3 if self.dtype == np.float16 else 2e-5)
        for given in shapes:
            feeds = {n: normal(*s, dtype=self.dtype) for n, s in (given or self.inputs).items()}
            for y, expected in zip(session.run(None, feeds), stock.run(None, feeds), strict=True):
                assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
                largest = np.abs(expected.astype(float)).max(initial=0)
                assert np.abs(y.astype(float) - expected).max(initial=0) <= bound * largest
        return session
