import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
from models import Model
from tilewright.onnxruntime import library_path

BUILD = Path(__file__).parents[3] / "build/release"


def test_a_program_loads_the_provider_by_its_path(tmp_path):
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    example = BUILD / "integrations/onnxruntime/libonnxruntime_example.a"
    program = tmp_path / "example"
    subprocess.check_call(["c++", example, runtime, f"-Wl,-rpath,{tmp_path}", "-o", program])

    model = Model(x=(1, 2, 1, 4))
    model("Conv", "x", np.ones((1, 2, 3, 3), np.float32), pads=[1] * 4)
    (tmp_path / "model.onnx").write_bytes(model.serialize())
    printed = subprocess.check_output([program, library_path(), tmp_path / "model.onnx"], text=True)
    assert printed.split() == ["4", "6", "6", "4"]
