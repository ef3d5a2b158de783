"""Flags from the environment neither break the maths nor slow kernels down."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from choreo.runtime import INCLUDE_DIR
from choreo.targets.cuda import Cuda
from choreo.tools.compiler import Compiler

CONDA = "-march=nocona -mtune=haswell -ftree-vectorize -fPIC -O2 -pipe"
UNSAFE = [
    "-Ofast",
    "-ffast-math",
    "-funsafe-math-optimizations",
    "-ffinite-math-only",
    "-freciprocal-math",
]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (CONDA, "-ftree-vectorize -fPIC -pipe"),
        (f"{CONDA} -march=x86-64-v3 -O1", "-ftree-vectorize -fPIC -pipe -march=x86-64-v3 -O1"),
        ("-g -O2 -mtune=haswell -Xlinker -O2", "-g -mtune=haswell -Xlinker -O2"),
    ],
)
def test_baselines_are_dropped(given: str, kept: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CXXFLAGS", given)
    assert Compiler().user_flags == kept.split()


def test_fast_maths_is_undone_for_nvcc(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("NVCC", sys.executable)
    monkeypatch.setenv("NVCCFLAGS", "--use_fast_math -Xcompiler -fPIC,-Ofast")
    flags = Compiler(Cuda().toolchain).user_flags
    assert "--use_fast_math" not in flags
    assert {"-Xcompiler=-O3", "-Xcompiler=-fno-fast-math"} < set(flags)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flag", UNSAFE)
def test_generated_code_refuses_fast_maths_unless_it_is_undone(
    compiler: str, flag: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CXXFLAGS", flag)
    header = os.path.join(INCLUDE_DIR, "choreo/exact_floats.h")
    command = [compiler, "-fsyntax-only", "-include", header, "-xc++", os.devnull]
    assert b"add -fno-fast-math" in subprocess.run([*command, flag], capture_output=True).stderr
    done = subprocess.run([*command, *Compiler().user_flags], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert subprocess.run([*command, flag, "-fno-fast-math", "-w"]).returncode == 0


def test_a_library_built_with_fast_maths_is_exact_and_leaves_python_so(tmp_path: Path) -> None:
    (tmp_path / "flags").write_text("-Ofast -funsafe-math-optimizations")
    code = """
import math
from choreo import jit
k = jit.compile('''
__co__ f32 sine(f32 x) { return __sin(x); }
__co__ bool is_finite(f32 x) { return __isfinite(x); }
__co__ f16 narrowed(f64 x) { return x; }
''')
tiny = 5e-324
print(round(k.sine(1), 5), k.is_finite(math.nan), k.narrowed(1 + 2**-11 + 2**-40), tiny + tiny)
"""
    settings = {"CXXFLAGS": f"@{tmp_path}/flags", "CHOREO_CACHE_BYTES": "200000000"}
    environment = {**os.environ, **settings, "CHOREO_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "0.84147 False 1.0009765625 1e-323\n"
