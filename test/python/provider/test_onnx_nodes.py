"""The onnx package's node tests, with their weights as initializers."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
from models import as_written, stock
from onnx.backend.test.case.node import collect_testcases
from tilewright.onnxruntime import explain

OPERATORS = {
    *("Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat", "Conv"),
    *("ConvTranspose", "Cos", "DepthToSpace", "DequantizeLinear", "Div", "Erf", "Exp", "Flatten"),
    *("Gelu", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "HardSigmoid", "HardSwish", "Identity"),
    *("LeakyRelu", "Log", "MatMul", "Max", "MaxPool", "Min", "Mul", "Neg", "PRelu", "Pow"),
    *("QLinearConv", "QuantizeLinear", "Reciprocal", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("ReduceSum", "Relu", "Reshape", "Resize", "Sigmoid", "Sin", "Slice", "SpaceToDepth", "Split"),
    *("Sqrt", "Squeeze", "Sub", "Sum", "Swish", "Tanh", "Transpose", "Unsqueeze"),
    *("Dropout", "Expand", "Gather", "Mean", "Pad", "ReduceL2", "ReduceSumSquare", "Tile"),
    *("GroupNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization"),
    *("Attention", "IsNaN", "LogSoftmax", "Softmax", "Upsample", "Where"),
}
RUNTIME_OPSET, QUANTIZATION_OPSET = 28, 25  # The onnx package is ahead of the host's kernels.
# For each reason, the tests that are left to the host.
LEFT = json.loads(Path(__file__).with_name("node_tests_left.json").read_text())
# This test divides by what ceil_mode adds past the padding. The host and PyTorch do not.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# A test with a tensor of any other type tells nothing more, and the host may not even load it.
TYPES = {
    getattr(onnx.TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT32", "INT64", "BOOL")
}


def node_tests():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        if len(graph.node) != 1 or graph.node[0].op_type not in OPERATORS:
            continue
        types = {tensor.type.tensor_type.elem_type for tensor in (*graph.input, *graph.output)}
        later = graph.node[0].op_type == "Gemm" and case.data_sets[0][0][0].ndim != 2
        if types <= TYPES and not later and "expanded" not in case.name:
            yield case


def array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def with_initializers(case):
    model, (inputs, _) = onnx.ModelProto(), case.data_sets[0]
    model.CopyFrom(case.model)
    for tensor, value in zip(model.graph.input[1:], inputs[1:], strict=True):
        # The host loads constant axes only in 64 bits.
        constant = array(value).astype(np.int64) if tensor.name == "axes" else array(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(constant, tensor.name))
    del model.graph.input[1:]
    latest = QUANTIZATION_OPSET if "quantizelinear" in case.name else RUNTIME_OPSET
    model.opset_import[0].version = min(model.opset_import[0].version, latest)
    model.ir_version = 10
    # The library does not give a norm's moments, which every test asks for.
    if model.graph.node[0].op_type == "LayerNormalization":
        del model.graph.node[0].output[1:], model.graph.output[1:]
    return model


def test_node_tests_pass_or_are_listed_as_left():
    taken, left = set(), {}
    for case in node_tests():
        model, (inputs, outputs) = with_initializers(case), case.data_sets[0]
        session, (placement, *others) = explain(model.SerializeToString(), as_written(), force=True)
        # The host spells out a node that it has no kernel for, and only the result is then checked.
        if placement.reason and not others:
            left.setdefault(placement.reason, []).append(case.name.removeprefix("test_"))
            continue
        taken |= set() if others else {placement.operator}
        feeds = {model.graph.input[0].name: array(inputs[0])}
        results = session.run(None, feeds)
        if case.name == COUNTS_OVERHANG:
            outputs = stock(model.SerializeToString(), as_written()).run(None, feeds)
        for result, expected in zip(results, map(array, outputs[: len(results)]), strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype), case.name
            np.testing.assert_allclose(result, expected, case.rtol, 1e-6, err_msg=case.name)

    assert {reason: sorted(names) for reason, names in left.items()} == LEFT
    assert taken == OPERATORS
