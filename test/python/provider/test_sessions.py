"""The provider as a part of its host: options, errors, memory, threads and logs."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from models import ANY_IMAGE, Model, kernels, normal, residual_network, stock
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from tilewright import isa
from tilewright.onnxruntime import PROVIDER, add_provider, explain

MEASURES = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer changes times and memory"
)


def session_for(model, options=None):
    options = options or onnxruntime.SessionOptions()
    add_provider(options, force=True)
    return onnxruntime.InferenceSession(model, options)


def in_new_process(code):
    """What the code prints. It can use this module's names."""
    program = [sys.executable, "-c", f"from test_sessions import *\n{code}"]
    paths = [Path(path).absolute() for path in (Path(__file__).parent, *sys.path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    return subprocess.check_output(program, env=environment, text=True)


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def test_the_fast_precision_is_an_option():
    m = Model(x=[1, 128, 16, 16])
    m.conv(m("Relu", m.conv("x", 128, 256, 1)), 256, 128)
    feeds = m.feeds()
    (expected,) = stock(m.serialize()).run(None, feeds)

    def error(precision):
        (y,) = explain(m.serialize(), precision=precision)[0].run(None, feeds)
        return np.linalg.norm(y - expected) / np.linalg.norm(expected)

    assert error("full") < 1e-5
    assert (1e-5 if isa() not in ("portable", "sse4.1") else 0) < error("fast") < 1.5e-3
    with pytest.raises(ValueError, match="must be 'full' or 'fast'"):
        error("half")


def test_two_added_lines_put_the_nodes_on_tilewright():
    m = residual_network()
    assert kernels(lambda options: session_for(m.serialize(), options), m.feeds()) == [PROVIDER]


def with_stale_shapes(m, shape):
    """The model with shapes inferred for its inputs, and then another shape for the first."""
    model = onnx.shape_inference.infer_shapes(m.proto())
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", 1, shape))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model.SerializeToString()


@pytest.mark.parametrize("kind", ["Conv", "AveragePool"])
def test_padding_is_not_fixed_from_stale_shapes(kind):
    m = Model(x=(1, 1, 5, 5))
    x = m("Conv", "x", np.ones((1, 1, 1, 1), np.float32))
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "SAME_LOWER"}
    if kind == "Conv":
        m("Conv", x, np.ones((1, 1, 2, 2), np.float32), **window)
    else:
        m("Mul", m("AveragePool", x, count_include_pad=1, **window), np.float32(4))
    session = session_for(with_stale_shapes(m, [1, 1, "h", "w"]))
    assert (
        session.run(None, {"x": np.ones((1, 1, 4, 4), np.float32)})[0].ravel().tolist() == [4] * 4
    )


def test_a_shuffle_is_not_fixed_from_stale_shapes():
    m = Model(x=(1, 12, 2, 2))
    x = m("Reshape", m("MaxPool", "x", kernel_shape=[1, 1]), np.int64([1, -1, 4, 2, 2]))
    x = m("Reshape", m("Transpose", x, perm=[0, 2, 1, 3, 4]), np.int64([1, -1, 2, 2]))
    m("MaxPool", x, kernel_shape=[1, 1])
    x = normal(1, 24, 2, 2)
    (y,) = session_for(with_stale_shapes(m, [1, "c", 2, 2])).run(None, {"x": x})
    assert np.array_equal(y, x.reshape(6, 4, 2, 2).swapaxes(0, 1).reshape(x.shape))


@pytest.mark.parametrize("shape", [(3, 2, 4, 4), (2, 6, 4, 4)])
def test_the_batch_and_channels_of_a_resize_are_not_trusted(shape):
    m = Model(x=(2, 3, 4, 4))
    m("Resize", m("Neg", "x"), "", "", np.int64([2, 3, 8, 8]))
    session = session_for(with_stale_shapes(m, ["n", "c", 4, 4]))
    assert session.run(None, m.feeds())[0].shape == (2, 3, 8, 8)
    with pytest.raises(InvalidArgument, match="Resize"):
        session.run(None, {"x": normal(*shape)})


def test_a_model_that_the_host_has_optimized(tmp_path):
    m, options = Model(x=(2, 8, 9, 9)), onnxruntime.SessionOptions()
    x = m("LeakyRelu", m.conv(m("Relu", m.conv("x", 8, 8)), 8, 8), alpha=0.3)
    x = m("Clip", m.conv(m("HardSigmoid", m.conv(x, 8, 8)), 8, 8), *np.float32([-0.1, 0.4]))
    x = m("Mul", m("MatMul", x, m("Transpose", x, perm=[0, 1, 3, 2])), np.float32(0.25))
    x = m("LeakyRelu", m("Gemm", m("Flatten", x), normal(648, 6), normal(6)), alpha=0.2)
    m("HardSigmoid", m("Gemm", x, normal(6, 6) / 50), alpha=0.3, beta=0.4)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = path = str(tmp_path / "saved.onnx")
    feeds = m.feeds()
    expected = stock(m.serialize(), options).run(None, feeds)
    session, placements = explain(path)
    assert {p.operator for p in placements} >= {"FusedConv", "FusedGemm", "FusedMatMul"}
    assert {p.reason for p in placements} == {None}
    np.testing.assert_allclose(session.run(None, feeds), expected, atol=1e-5)


def test_an_image_too_small_is_an_error_and_the_provider_stays():
    m = Model(x=ANY_IMAGE)
    m.conv("x", 8, 8, 5, auto_pad="VALID")
    session = session_for(m.serialize())
    with pytest.raises(InvalidArgument, match="output height"):
        session.run(None, {"x": normal(1, 8, 4, 7)})
    assert session.get_providers()[0] == PROVIDER
    assert session.run(None, {"x": normal(1, 8, 5, 7)})[0].shape == (1, 8, 1, 3)


def mib_kept_after_a_large_image(arena):
    m, options = Model(x=["n", 1, "h", "w"]), onnxruntime.SessionOptions()
    wide = m.conv("x", 1, 64, 1)
    m("Add", m("GlobalMaxPool", wide), m("GlobalAveragePool", wide))
    options.enable_cpu_mem_arena, shrinking = arena, onnxruntime.RunOptions()
    if arena:
        shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session, before = session_for(m.serialize(), options), resident_mib()
    for side in 8, 700, 8:
        session.run(None, {"x": normal(1, 1, side, side)}, shrinking)
    return resident_mib() - before


@MEASURES
@pytest.mark.parametrize("arena", [False, True])
def test_the_workspace_is_returned_as_the_hosts_memory_is(arena):
    assert float(in_new_process(f"print(mib_kept_after_a_large_image({arena}))")) < 30


def mib_for_shared_weights():
    m, x = Model(x=(1, 256, 16, 16)), "x"
    weights = m.constant(normal(256, 256, 3, 3) / 48)
    for _ in range(24):
        x = m("Conv", x, weights, normal(256), pads=[1] * 4)
    model, before = m.serialize(), resident_mib()
    session = session_for(model)
    session.run(None, m.feeds())
    return resident_mib() - before


@MEASURES
def test_shared_weights_are_held_once():
    assert float(in_new_process("print(mib_for_shared_weights())")) < 50


@MEASURES
def test_other_threads_run_while_a_shape_is_planned():
    # Only the large image takes an algorithm whose weights are transformed as it is planned.
    m, options = Model(x=["n", 256, "h", "w"]), onnxruntime.SessionOptions()
    x = "x"
    for _ in range(12):
        x = m.conv(x, 256, 256)
    options.intra_op_num_threads = 1
    session = session_for(m.serialize(), options)
    empty, large = ({"x": normal(batch, 256, side, side)} for batch, side in ((0, 1), (1, 12)))
    session.run(None, empty)
    first_run = threading.Thread(target=session.run, args=(None, large))
    times = [time.perf_counter()]
    first_run.start()
    while first_run.is_alive():
        session.run(None, empty)
        times.append(time.perf_counter())
    assert np.diff(times).max() < 0.5 * (times[-1] - times[0])


@MEASURES
def test_a_small_result_added_to_a_large_image_is_computed_once():
    m = Model(x=["n", 64, "h", "w"], y=["n", 16, "a", "b"])
    m("Add", m.conv("x", 64, 16), "y")
    feeds = {"x": normal(1, 64, 1, 1), "y": normal(1, 16, 256, 256)}

    def seconds(session):
        start = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - start

    sessions = session_for(m.serialize()), stock(m.serialize())
    ours, hosts = (min(seconds(session) for _ in range(20)) for session in sessions)
    assert ours < 5 * hosts  # The margin is for busy machines.


def test_explaining_twice_with_the_same_options():
    options, first, second = onnxruntime.SessionOptions(), residual_network(), Model(x=(2, 2))
    second("Atan", "x")
    add_provider(options)
    placements = [explain(m.serialize(), options)[1] for m in (first, second, first)]
    assert placements[0] == placements[2]
    assert [p.operator for p in placements[1]] == ["Atan"]
    report = Path(options.get_session_config_entry(f"ep.{PROVIDER.lower()}.report"))
    del options
    assert not report.exists()


def use_across_unregistering():
    m = residual_network()
    feeds, earlier = m.feeds(), session_for(m.serialize())
    onnxruntime.unregister_execution_provider_library(PROVIDER)
    (expected,) = earlier.run(None, feeds)
    del earlier
    later = session_for(m.serialize())
    assert np.array_equal(later.run(None, feeds)[0], expected)
    return later.get_providers()[0]


def test_use_after_unregistering_the_library():
    assert in_new_process("print(use_across_unregistering())").strip() == PROVIDER


def test_a_run_that_is_told_to_terminate():
    m, run_options = residual_network(), onnxruntime.RunOptions()
    run_options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session_for(m.serialize()).run(None, m.feeds(), run_options)


def test_weights_that_the_options_replace():
    m, options = Model(x=(1, 1, 1, 1)), onnxruntime.SessionOptions()
    ones = np.ones((1, 1, 1, 1), np.float32)
    m("Conv", "x", ones)
    onnx.external_data_helper.set_external_data(m.constants[0], "absent")
    m.constants[0].ClearField("raw_data")
    weights = onnxruntime.OrtValue.ortvalue_from_numpy(3 * ones)
    options.add_external_initializers([m.constants[0].name], [weights])
    session, (placement,) = explain(m.serialize(), options, force=True)
    assert placement.reason is None
    assert session.run(None, {"x": ones})[0].item() == 3


@pytest.mark.parametrize("form", ["optimized", "context"])
def test_a_session_that_saves_its_model(tmp_path, form):
    m, options, path = residual_network(), onnxruntime.SessionOptions(), tmp_path / "saved.onnx"
    if form == "optimized":
        options.optimized_model_filepath = str(path)
    else:
        options.add_session_config_entry("ep.context_enable", "1")
        options.add_session_config_entry("ep.context_file_path", str(path))
    with pytest.warns(UserWarning, match="without Tilewright"):
        session, placements = explain(m.serialize(), options)
    assert all("saves its model" in p.reason for p in placements)
    feeds = m.feeds()
    saved = stock(path if form == "optimized" else m.serialize())
    np.testing.assert_allclose(session.run(None, feeds), saved.run(None, feeds), atol=1e-3)


def test_nothing_is_logged_when_the_host_keeps_a_node(capfd):
    m = Model(x=(1, 8, 6, 6))
    m("Atan", m.conv("x", 8, 8))
    session_for(m.serialize()).run(None, m.feeds())
    assert capfd.readouterr() == ("", "")


def test_a_session_without_the_cpu_provider():
    m, options = Model(x=(2, 2)), onnxruntime.SessionOptions()
    m("Relu", "x")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    assert [p.reason for p in explain(m.serialize(), options)[1]] == [None]
