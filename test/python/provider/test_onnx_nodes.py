"""The onnx package's node tests, with their weights as initializers."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from tilewright.onnxruntime import explain

OPERATORS = {
    *("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "Gemm"),
    *("GlobalAveragePool", "GlobalMaxPool", "MatMul", "MaxPool", "QLinearConv", "ReduceMax"),
    *("ReduceMean", "ReduceMin", "ReduceSum", "SpaceToDepth", "Transpose"),
}
RUNTIME_OPSET = 28  # The onnx package is ahead of it.
PAGE = Path(__file__).parents[3] / "docs/onnxruntime.md"


def node_tests():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        nodes = case.model.graph.node
        later = nodes[0].op_type == "Gemm" and case.data_sets[0][0][0].ndim != 2  # than the runtime
        if (
            not later
            and len(nodes) == 1
            and nodes[0].op_type in OPERATORS
            and "expanded" not in case.name
        ):
            yield case


def with_initializers(case):
    model, (inputs, _) = onnx.ModelProto(), case.data_sets[0]
    model.CopyFrom(case.model)
    for tensor, value in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), tensor.name))
    del model.graph.input[1:]
    model.opset_import[0].version = min(model.opset_import[0].version, RUNTIME_OPSET)
    model.ir_version = 10
    return model


def test_node_tests_pass_and_the_docs_list_those_left():
    claimed, left = 0, {}
    for case in node_tests():
        model, (inputs, outputs) = with_initializers(case), case.data_sets[0]
        session, placements = explain(model.SerializeToString())
        if reasons := [p.reason for p in placements if p.reason]:
            left[case.name.removeprefix("test_")] = reasons[0]
            continue
        claimed += 1
        results = session.run(None, {model.graph.input[0].name: inputs[0]})
        for result, expected in zip(results, outputs, strict=True):
            assert result.shape == expected.shape, case.name
            np.testing.assert_allclose(result, expected, case.rtol, 1e-6, err_msg=case.name)

    rows = re.findall(
        r"^\| (`.*`) \| (.*) \|$", PAGE.read_text().split("## Node tests")[1], re.MULTILINE
    )
    assert left == {name: reason for names, reason in rows for name in re.findall(r"\w+", names)}
    assert f"{claimed} of the {claimed + len(left)} " in PAGE.read_text()
