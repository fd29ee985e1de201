"""Builds the C example outside the checkout, in each way that the docs offer."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASE = ROOT / "build/release"

OWN_DEPENDENCIES = """
file(WRITE "${PROJECT_BINARY_DIR}/own.c" "typedef int own;")
foreach(name cpuinfo pthreadpool)
  add_library(${name} STATIC "${PROJECT_BINARY_DIR}/own.c")
  target_link_libraries(${name} PUBLIC -l${name})
endforeach()
"""
FETCH = f"""
include(FetchContent)
FetchContent_Declare(tilewright GIT_REPOSITORY "{ROOT.as_uri()}" GIT_TAG @commit@)
FetchContent_MakeAvailable(tilewright)
"""


def run(*command, **environment):
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    run("cmake", "--install", RELEASE, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def old_compiler(tmp_path_factory):
    """Knows no vector ISA, which also makes these builds short."""
    refusal = 'case " $*" in *\\ -mavx*|*\\ -msse4*) exit 1 ;; esac'
    return script(tmp_path_factory.mktemp("compiler") / "old-c++", f'{refusal}\nexec c++ "$@" -O0')


def build_example(folder, finding, *options, **environment):
    shutil.copy(ROOT / "examples/conv.c", folder)
    (folder / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(user C)
set(CMAKE_C_STANDARD 99)
{finding.replace("@commit@", run("git", "-C", ROOT, "rev-parse", "HEAD"))}
foreach(library tilewright tilewright_static)
  add_executable(with_${{library}} conv.c)
  target_link_libraries(with_${{library}} PRIVATE tilewright::${{library}})
endforeach()
""")
    build = folder / "build"
    run("cmake", "-G", "Ninja", "-S", folder, "-B", build, *options, **environment)
    run("cmake", "--build", build, **environment)
    assert run(build / "with_tilewright") == run(build / "with_tilewright_static") == "2 3 3 2"
    return (build / "CMakeCache.txt").read_text()


def test_find_package(prefix, tmp_path):
    build_example(
        tmp_path, "find_package(tilewright 0.2 REQUIRED)", f"-DCMAKE_PREFIX_PATH={prefix}"
    )


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, tmp_path, static):
    (libraries,) = prefix.glob("lib*")
    query = ["pkg-config", "--cflags", "--libs", "tilewright", *["--static"] * static]
    flags = run(*query, PKG_CONFIG_PATH=str(libraries / "pkgconfig"))
    if static:
        flags = flags.replace("-ltilewright", "-l:libtilewright.a")
    program = tmp_path / "conv"
    strict = "-std=c99", "-pedantic", "-Wall", "-Werror"
    run("cc", *strict, ROOT / "examples/conv.c", "-o", program, *flags.split())
    assert run(program, LD_LIBRARY_PATH=str(libraries)) == "2 3 3 2"
    assert ("libtilewright.so.0" in run("readelf", "-d", program)) != static


@pytest.mark.parametrize("parent", ["", OWN_DEPENDENCIES], ids=["plain", "own dependencies"])
def test_fetch_content(tmp_path, old_compiler, parent):
    cache = build_example(tmp_path, parent + FETCH, CXX=old_compiler)
    assert "TILEWRIGHT_BUILDS_avx2:INTERNAL=\n" in cache
    assert ("cpuinfo_LIBRARY" in cache) == (not parent)


def test_the_source_archive_needs_no_python(tmp_path, old_compiler):
    run("cmake", "--build", RELEASE, "--target", "tilewright_source_archive")
    shutil.unpack_archive(max(RELEASE.glob("tilewright-*.tar.gz")), tmp_path)
    (source,) = tmp_path.glob("tilewright-*")
    shutil.rmtree(source / "scripts")
    cache = build_example(tmp_path, f"add_subdirectory({source.name})", CXX=old_compiler)
    assert "Python" not in cache.replace("Build the Python module", "")


def test_the_stripped_library_is_small(tmp_path):
    run("strip", "-o", tmp_path / "stripped", RELEASE / "libtilewright.so")
    assert (tmp_path / "stripped").stat().st_size < 4_000_000
