"""Plug-ins in the cache, in the JIT, in CMake, and installed as the example is."""

import shutil
import sys
from pathlib import Path

import choreo.jit
import numpy
import pytest
from plugins.samples import BUMP, HOOKED_BUMP, HUNDRED, MAIN

ROOT = Path(__file__).parents[2]
IMPORTED = "python -X importtime $(which choreo) run -O0 k.co {} 2>&1 | grep -c xdsl || true"


def test_the_cache_follows_an_installed_plugin_and_its_modules(write, sh, monkeypatch, tmp_path):
    write("k.co", HUNDRED + MAIN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert sh("choreo run -O0 k.co") == "100"
    assert sh(IMPORTED.format("")) == "0\n"
    write("site/bump-1.dist-info/entry_points.txt", "[xdsl.universe]\nbump = bump:PLUGIN\n")
    write("site/bump/__init__.py", HOOKED_BUMP.replace("from amounts", "from .amounts"))
    for amount in (1, 2):
        write("site/bump/amounts.py", f"AMOUNT = {amount}")
        assert sh("choreo run -O0 k.co") == f"10{amount}"
    assert sh(IMPORTED.format("")) == "0\n"


def test_the_jit_follows_edits_within_a_process(write):
    def result(**options):
        return choreo.jit.compile(HUNDRED, plugins=["p.py"], optimize=False, **options).f()

    write("p.py", BUMP), write("amounts.py", "AMOUNT = 1")
    assert result(add_passes="bump") == 101
    write("amounts.py", "AMOUNT = 2")
    assert result(add_passes="bump") == 102
    write("p.py", "oops")
    with pytest.raises(choreo.jit.CompileError, match=r"p\.py:1: NameError"):
        result(add_passes="bump")


def test_the_jit_builds_for_a_plugins_target():
    source = "__co__ void f(f32 [N] x) { call relu(x, N); }"
    plugin, x = ROOT / "examples/plugin/choreo_npu", numpy.array([-1, 2, -3, 4], "f")
    kernels = choreo.jit.compile(source, plugins=plugin, target="npu", optimize=False)
    kernels.f(x)
    assert x.tolist() == [0, 2, 0, 4]
    with pytest.raises(choreo.jit.CheckError, match="a multiple of 4 elements, not 3"):
        kernels.f(x[:3])


PROJECT = """cmake_minimum_required(VERSION 3.21)
project(p CXX)
find_package(Choreo REQUIRED)
add_executable(app)
choreo_target_sources(app k.co PLUGINS "my plugins/p.py"
                      OPTIONS "--add-passes=bump after choreo-tune")
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_translates_again_when_a_module_changes(write, sh):
    write("CMakeLists.txt", PROJECT), write("k.co", HUNDRED + MAIN), write("my plugins/p.py", BUMP)
    sh('cmake -S . -B build -DChoreo_DIR="$(choreo-translate --cmake-dir)"')
    for amount in (1, 2):
        write("my plugins/amounts.py", f"AMOUNT = {amount}")
        assert "Translating" in sh("cmake --build build")
        assert sh("build/app") == f"10{amount}"
    assert "Translating" not in sh("cmake --build build")


def test_the_example_installs_and_passes_its_suite(sh, monkeypatch, tmp_path):
    shutil.copytree(ROOT / "examples/plugin", "plugin")
    offline = "--no-index --no-deps --no-build-isolation"
    sh(f"{sys.executable} -m pip install {offline} --target site ./plugin")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert "Passed: 3" in sh("lit -v -j1 plugin/test")
    line = "choreo-translate --import-choreo plugin/test/run.co | xdsl-opt -p npu-select"
    assert "npu.relu" in sh(line)
