"""The machine code of the tensor-core kernels, and their benchmark on the oracle."""

import importlib
import re
import subprocess

import pytest
from choreo.runtime import INCLUDE_DIR
from choreo.tools.options import Options
from oracle.build import HOPPER, build, run
from oracle.needs import need
from oracle.toolkit import sass_of

from .emulation import translated
from .programs import ROOT

_HOPPER = Options(target="cuda", arch="sm_90", pipeline=True)


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        return importlib.import_module("benchmarks.gpu.tensor")


@pytest.fixture(scope="module")
def cuda_file(benchmark, tmp_path_factory):
    path = tmp_path_factory.mktemp("hopper") / "tensor.cu"
    plain = (ROOT / "benchmarks/tensor_kernels/gemm_plain.co").read_bytes()
    paired = translated(
        plain.replace(b"plain", b"paired"), "p.co", _HOPPER._replace(multicast=True)
    )
    whole = translated(benchmark.source(heads=2).encode(), "tensor.co", _HOPPER)
    path.write_bytes(whole[0] + paired[0].replace(b"co_kernels_1", b"co_kernels_9"))
    return path


@pytest.fixture(scope="module")
def compiled(nvcc, cuda_file):
    """The instructions of each kernel, and what ptxas says of them."""
    need("cuobjdump")
    cubin = cuda_file.with_suffix(".cubin")
    flags = ["-std=c++17", HOPPER, f"-I{INCLUDE_DIR}", "-cubin", "-Xptxas=-v", "-o", cubin]
    done = subprocess.run([nvcc, *flags, cuda_file], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = {
        re.search(r"\dco_([a-z]\w+?)_1E", text.split("co_kernels_")[1])[1]: re.findall(
            r"^\s+/\*\w{4,}\*/\s+(?:@!?U?P\d )?(.*?) ?;", text, re.M
        )
        for text in sass_of(cubin).split("Function : ")[1:]
    }
    return kernels, done.stderr


def test_nothing_spills_or_is_serialised(compiled):
    kernels, report = compiled
    assert sorted(kernels) == ["attention", "gemm", "gemm_fp8_scaled", "gemm_paired", "gemm_plain"]
    assert re.findall(r"(\d+) bytes (?:stack frame|spill)", report) == ["0"] * 15, report
    assert "C75" not in report, report
    assert "Used 168 registers" in report  # attention hands out exactly these, and would hang


@pytest.mark.parametrize("kernel", ["gemm", "gemm_plain", "gemm_paired"])
def test_the_main_loop_of_gemm(kernel, compiled):
    code = compiled[0][kernel]
    products = [n for n, line in enumerate(code) if "GMMA" in line]
    notable = re.compile(r"SYNCS\.\w+|WARPGROUP\S+(?: gsb0, \w+)?|HGMMA\.\w+|gsb0$")
    first = max(n for n in range(products[0]) if "TRYWAIT" in code[n])
    last = next(n for n in range(products[-1], len(code)) if "SYNCS.ARRIVE" in code[n])
    assert [word for line in code[first : last + 1] for word in notable.findall(line)] == [
        *("SYNCS.PHASECHK", "WARPGROUP.ARRIVE", *["HGMMA.64x256x16"] * 4, "gsb0"),
        *("WARPGROUP.DEPBAR.LE gsb0, 0x1", "SYNCS.ARRIVE"),
    ]
    moves = re.compile(r"R2UR|(IMAD\.)?MOV")
    assert not [line for line in code[first : products[-1]] if line.startswith("R2UR")]
    assert not [line for line in code[products[0] : products[-1]] if moves.match(line)]


@pytest.mark.parametrize(
    ("kernel", "instructions"),
    [
        ("gemm", ["UTMALDG", "UTMASTG", "STSM"]),
        ("gemm_plain", ["UTMALDG", "STG.E.128"]),
        ("gemm_paired", ["UTMALDG.2D.MULTICAST", "UCGABAR_WAIT"]),
        ("gemm_fp8_scaled", ["UTMALDG", "QGMMA.64x128x32"]),
        ("attention", ["USETMAXREG", "HGMMA.64x128x16", "MUFU.EX2"]),
    ],
)
def test_instructions(kernel, instructions, compiled):
    for instruction in instructions:
        assert any(line.startswith(instruction) for line in compiled[0][kernel]), instruction


def test_no_fence_for_global_memory_follows_a_persistent_block_s_stores(compiled):
    code = compiled[0]["gemm_plain"]
    first = next(n for n, line in enumerate(code) if "GMMA" in line)
    assert not [line for line in code[first:] if line.startswith(("MEMBAR", "FENCE", "CALL"))]


@pytest.mark.slow
def test_the_benchmark_checks_its_results(nvcc, benchmark, cuda_file):
    program = build(cuda_file, cuda_file.with_suffix(""), f"-I{INCLUDE_DIR}")
    jobs = ["gemm:256", "gemm_plain:256", "gemm_fp8_scaled:256", "attention:384"]
    ran = run(program, 1, *jobs)
    assert ran.returncode == 0, ran.stderr
    assert list(benchmark.parse_times(ran.stdout)) == jobs


def test_benchmark_table(benchmark):
    ours = {"gemm:1000": 2e-5, "gemm:1000 --band=0": 1e-5, "attention:1000": 1e-5}
    assert benchmark.table(ours, {"gemm:1000": 1e-5}, heads=2).splitlines()[2:] == [
        "| gemm | 1000 | 0.020 | 100 | 0.50 (below 0.95) |",
        "| gemm --band=0 | 1000 | 0.010 | 200 | 1.00 |",
        "| attention | 1000 | 0.010 | 51 |  |",
    ]
