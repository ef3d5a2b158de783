"""Each row of the table of GPUs, and finding the row for the one that is installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from choreo.runtime import INCLUDE_DIR
from choreo.targets.cuda import ARCHITECTURES, architecture_for, common_architecture
from choreo.tools.errors import ToolError
from choreo.tools.options import Options

from .emulation import translated
from .programs import ROOT

_DRIVER = """
#include <stdlib.h>
int cuInit(unsigned flags) { return getenv("CAPABILITY") ? 0 : 100; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int capability = atoi(getenv("CAPABILITY"));
  *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : -1;
  return 0;
}
"""


def _cuda(name, arch):
    path = ROOT / name
    return translated(path.read_bytes(), path.name, Options(target="cuda", arch=arch))[0]


@pytest.mark.parametrize(
    "arch", [pytest.param(a, marks=[pytest.mark.slow] * (a != "sm_120")) for a in ARCHITECTURES]
)
def test_a_ring_builds(arch, nvcc, tmp_path):
    (tmp_path / "k.cu").write_bytes(_cuda("examples/flash_attention.co", arch))
    row = ARCHITECTURES[arch]
    command = [nvcc, "-std=c++17", row.nvcc_flag, f"-I{INCLUDE_DIR}", "-cubin", "--keep", "k.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    ptx = (tmp_path / "k.ptx").read_text()
    assert "mbarrier.arrive" in ptx
    assert ("cp.async.bulk.tensor" if row.has_tma else "cp.async.cg") in ptx
    assert ("wgmma.mma_async" if row.has_wgmma else "mma.sync") in ptx


def test_only_what_does_not_fit_is_refused():
    assert b"__global__" in _cuda("examples/ring_gemm.co", "sm_100")
    with pytest.raises(ToolError) as refusal:
        _cuda("examples/ring_gemm.co", "sm_86")
    assert "[scratchpad-overflow]" in refusal.value.output


@pytest.mark.parametrize(
    ("capability", "name"),
    [
        ((8, 7), "sm_86"),
        ((9, 0), "sm_90"),
        ((10, 3), "sm_100"),
        ((11, 0), "sm_100"),
        ((7, 5), None),
    ],
)
def test_a_gpu_takes_the_newest_row_that_it_can_run(capability, name):
    row = architecture_for(*capability)
    assert (row and row.name) == name


@pytest.mark.parametrize(
    ("capability", "flags", "wanted"),
    [("89", [], "sm_89"), ("89", ["--arch=sm_80"], "sm_80"), (None, [], "sm_80")],
)
def test_run_builds_for_the_installed_gpu(capability, flags, wanted, tmp_path):
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=_DRIVER, text=True, check=True)
    (nvcc := tmp_path / "nvcc").write_text('#!/bin/sh\necho "$@" >&2\nexit 1\n')
    nvcc.chmod(0o755)
    (tmp_path / "k.co").write_text("int main() {}\n")
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "NVCC": str(nvcc)}
    settings |= {"CAPABILITY": capability} if capability else {}
    command = [Path(sys.executable).with_name("choreo"), "run", "--target=cuda", *flags, "k.co"]
    ran = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert re.findall(r"-arch=(\w+)", ran.stderr) == [wanted]


@pytest.mark.parametrize(
    ("names", "common"),
    [
        ("90", "90"),
        ("80 90", "80"),
        ("86 90", "86"),
        ("90 100", "100"),
        ("80 120", "86"),
        ("90 120", "120"),
    ],
)
def test_one_translation_for_several_gpus(names, common):
    rows = [ARCHITECTURES[f"sm_{name}"] for name in names.split()]
    assert common_architecture(rows).name == f"sm_{common}"
