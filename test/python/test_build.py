"""What the release build makes, beside the Python module."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tilewright as tw

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/release"


def symbols(*arguments):
    lines = subprocess.check_output(["nm", "--defined-only", *arguments], text=True).splitlines()
    return [line.split()[1:] for line in lines]


def test_the_library_exports_its_header_and_nothing_else():
    declared = re.findall(
        r"TW_API [^(\n]*\b(tw_\w+)\(", (ROOT / "include/tilewright.h").read_text()
    )
    assert {name for _, name in symbols("-D", BUILD / "libtilewright.so")} == set(declared)


def test_no_object_shares_code_that_was_compiled_for_one_isa():
    objects = [o for o in BUILD.glob("CMakeFiles/**/generated/*.o") if "kernel_table" not in o.name]
    assert objects
    for path in objects:
        assert [name for kind, name in symbols(path) if kind in "TW"] == [], path


def test_the_isa_does_not_come_from_a_hosts_cpuinfo(tmp_path):
    """PyTorch exports its own cpuinfo, whose struct of features has another layout."""
    source = tmp_path / "host.c"
    source.write_text("char cpuinfo_isa[256]; _Bool cpuinfo_initialize(void) { return 0; }")
    subprocess.check_call(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "host.so"])
    program = f"""
import ctypes
ctypes.CDLL("{tmp_path}/host.so", ctypes.RTLD_GLOBAL)
import tilewright
library = ctypes.CDLL("{BUILD}/libtilewright.so")
library.tw_isa.restype = ctypes.c_char_p
print(tilewright.isa(), library.tw_isa().decode())"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == [tw.isa()] * 2
    for binary in BUILD.glob("**/*tilewright*.so"):
        assert "cpuinfo_isa" not in subprocess.check_output(["nm", "-D", binary], text=True)


def profile(arguments):
    command = [BUILD / "tw-profile", "--seconds", "0", *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_profile_of_a_network():
    report = json.loads(profile("resnet18 --warm --threads 2 --json").stdout)
    layers = report["layers"]
    assert len(layers) == 23
    operations = sum(layer["direct_flops"] * layer["seconds"] for layer in layers)
    assert operations == pytest.approx(2 * 1.814e9, rel=1e-3)
    assert all(layer["share_of_limit"] > 0 for layer in layers)
    assert layers[3]["name"] == "layer1.0.conv2 + add + relu"
    assert report["seconds"] > 0
    assert report["difference_from_direct"] < 1e-4


@pytest.mark.parametrize("flags", ["--type f16", "--type s8", "--algorithm winograd-2x2"])
def test_profile_of_a_network_with_other_settings(flags):
    layers = json.loads(profile(f"resnet18 --warm --json {flags}").stdout)["layers"]
    assert (layers[-1]["share_of_limit"] is None) == (flags == "--type s8")
    assert layers[2]["algorithm"] == "winograd-2x2" or "--type" in flags


def test_profile_simulates_more_threads():
    one, many = json.loads(profile("resnet18 --simulate 1 16 --warm --json").stdout)["simulations"]
    assert one["balance"] == pytest.approx(1)
    assert many["threads"] == 16
    assert 1 / 16 < many["balance"] <= 1
    losses = [step["lost_seconds"] for step in many["worst_steps"]]
    assert len(losses) == 5
    assert losses == sorted(losses, reverse=True)


def test_profile_prints_the_nodes_of_a_network():
    nodes = {node["name"]: node for node in json.loads(profile("unet --nodes").stdout)}
    assert nodes["up1.concat"]["sources"] == ["down1.conv2.relu", "up1.shuffle"]
    assert nodes["up1.conv1"]["input"] == [1, 256, 256, 64]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("elementwise --function multiply_add --input 9x33 --right 33", "multiply_add"),
        ("elementwise --function cast --input 99 --output-type f16", "cast"),
        ("elementwise --function sigmoid --input 99 --type s8", "sigmoid"),
        ("fully-connected --input 9x8 --outputs 7 --activation log", "fully-connected + log"),
        ("conv --input 1x9x9x8 --outputs 7 --kernel 3 --residual --relu", "conv + add + relu"),
    ],
)
def test_profile_of_functions(arguments, name):
    (layer,) = json.loads(profile(f"{arguments} --warm --json").stdout)["layers"]
    assert layer["name"] == name


def test_profile_of_one_operator():
    flags = "conv --input 1x20x20x16 --outputs 16 --kernel 3 --same --algorithm winograd-4x2"
    table = profile(f"{flags} --isa portable").stdout
    assert re.search(r"conv +1x20x20x16 to 16 k3x3 +winograd-4x2 +\w+_portable", table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "A network or an operator"),
        ("alexnet", "alexnet"),
        ("resnet18 --threads 0", "--threads"),
        ("resnet18 --simulate 0", "--simulate"),
        ("resnet18 --isa avx9", "must be one of"),
        ("resnet18 --algorithm fft", "fft"),
        ("conv --input 1x2x2x1 --outputs 1 --kernel 3", "output height"),
        ("conv --input 1x-2x2x1 --outputs 1 --kernel 3", "--input"),
        ("conv --input 1x8x8x1 --outputs 1 --kernel 3 --padding 1x1", "--padding"),
        ("conv --input 1x8x8x1 --outputs 1 --kernel 3 --activation add", "--activation"),
        ("elementwise --function relu --input 4 --right 4", "takes one input"),
        ("elementwise --function add --input 4 --right 3", "broadcast"),
    ],
)
def test_profile_refusals(arguments, message):
    result = profile(arguments)
    assert result.returncode > 0
    assert message in result.stderr
    assert result.stdout == ""
