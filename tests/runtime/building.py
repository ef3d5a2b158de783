"""Builds and runs C++ against the runtime's headers."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from choreo.runtime import INCLUDE_DIR

STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wshadow", "-Werror", f"-I{INCLUDE_DIR}"]
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}


def compile_with(command: str, *arguments: str | Path) -> str:
    compiler, *flags = command.split()
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    done = subprocess.run([compiler, *STRICT, *flags, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)


def expect_ok(*command: str | Path) -> None:
    done = run(*command)
    assert (done.stdout, done.stderr, done.returncode) == ("ok\n", "", 0)


def compile_with_nvcc(source: Path, program: Path) -> None:
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    flags = ["-x=cu", "-std=c++17", "-arch=sm_80", "--expt-relaxed-constexpr", f"-I{INCLUDE_DIR}"]
    flags.append("-diag-suppress=20208")  # of a `long double` in constexpr host code
    done = run("nvcc", *flags, source, "-o", program)
    assert (done.returncode, done.stderr) == (0, "")
