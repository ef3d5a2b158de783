"""Ordinary CUDA C++ on the oracle, and the tools around it."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from .build import HERE, HOPPER, NVCC, build, run
from .launching import fault_of
from .needs import need
from .toolkit import sass_of

_PROGRAMS = HERE / "programs"
pytestmark = pytest.mark.usefixtures("nvcc")


@pytest.mark.parametrize("target", [HOPPER, pytest.param("-arch=sm_80", marks=pytest.mark.slow)])
def test_arithmetic_agrees_with_the_host(target: str, tmp_path: Path) -> None:
    flags = (target, "-fmad=false", "-Xcompiler=-ffp-contract=off,-fwrapv")
    ran = run(build(_PROGRAMS / "arithmetic.cu", tmp_path / "program", *flags))
    assert (ran.stdout, ran.stderr) == ("done\n", "")


def test_threads(tmp_path: Path) -> None:
    program = build(_PROGRAMS / "threads.cu", tmp_path / "program")
    for seed in range(4):
        ran = run(program, seed=seed)
        assert (ran.stdout, ran.stderr) == (" 2.50 text -1099511627776 c  ff%\ndone\n", "")


def test_runtime(tmp_path: Path) -> None:
    program = build(_PROGRAMS / "runtime.cu", tmp_path / "program")
    ran = run(program)
    assert ran.stdout == "sm_90 has 227 KiB\ndone\n"
    assert "Assertion `holds` failed" in ran.stderr
    assert run(program, "device_pointer").returncode == -signal.SIGSEGV
    assert "in no live allocation" in fault_of(run(program, "freed"))
    assert re.search(
        r"not device memory\n  at `ld.global.* runtime.cu:\d+\)\n  in thread 0 of block ",
        fault_of(run(program, "host_pointer")),
    )


@pytest.mark.parametrize("keeps_ptxas", [False, True])
def test_the_wrapper_stands_in_for_nvcc(keeps_ptxas: bool, tmp_path: Path) -> None:
    need("cuobjdump")
    program, rule = tmp_path / "program", tmp_path / "rule"
    command = [NVCC, "-arch", "sm_80", _PROGRAMS / "runtime.cu", "-MD", "-MF", rule, "-o", program]
    subprocess.run(command, check=True, env=os.environ | {"ORACLE_PTXAS": str(int(keeps_ptxas))})
    assert run(program).stdout == "sm_80 has 163 KiB\ndone\n"
    assert ("BAR.SYNC" in sass_of(program)) == keeps_ptxas
    assert "scheduler.cpp" in rule.read_text()
