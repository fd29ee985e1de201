"""Installs the package in each way that the docs offer, and runs the examples' tests on that."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.check_call([ROOT / "scripts/build-wheel", folder])
    return next(folder.glob("*.whl"))


def repository(_):
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    return f"git+{ROOT.as_uri()}@{commit}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_install(tmp_path, monkeypatch, source):
    monkeypatch.setenv("CMAKE_ARGS", "-Dconda_client=OFF")  # pip alone must give the provider.
    site = tmp_path / "site"

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source(tmp_path))
    assert (site / "tilewright/_core.pyi").stat().st_size > 0
    tests = ROOT / "test/python"
    names = "test_examples.py", "provider/test_graphs.py", "litert/test_delegate.py"
    report = python("-m", "pytest", *(tests / name for name in names))
    assert "skipped" not in report

    loaded = python("-c", "import tilewright; print(open('/proc/self/maps').read())").split()
    names = ["tilewright/_core", *["libcpuinfo", "libpthreadpool"] * (source is wheel)]
    for name in names:
        assert {path.startswith(str(site)) for path in loaded if f"/{name}" in path} == {True}
