"""The oracle runs the PTX that nvcc makes of our programs. docs/testing.md has the method."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from choreo.passes import registry
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.ir_text import print_ir
from choreo.tools.toolchain import compile_cpp
from oracle.build import FAULT_STATUS, NVCC, run

from choreo_dialect import ops
from choreo_dialect.ops.gpu import MigrateOp, SyncOp
from choreo_dialect.traversal import erase, find

from . import plain_generator
from .emulation import translated
from .generated import run_batch
from .programs import ROOT, Program, runnable

_QUICK = (
    *("programs/copies", "programs/failures", "programs/host_and_device", "programs/team_code"),
    *("programs/outside_effects", "core/collective_dma", "core/host_macros"),
    *("programs/ring_failures", "examples/flash_attention", "tensor/ring_older"),
    *("tensor/tma_ragged", "tensor/warp_layouts", "tensor/sparse_forms", "tensor/fragment_forms"),
    *("extended/atomic_operations", "extended/barriers_in_control_flow"),
)
benchmark = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/gpu/run.py")))
_DOUBLE_BUFFER = Program(ROOT / "examples/double_buffer.co")
_SEEDS = (0, 1)


@pytest.fixture
def executable(nvcc: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Where to build. It also makes Choreo build for the oracle."""
    monkeypatch.setenv("NVCC", str(NVCC))
    return tmp_path / "program"


def _verify(program: Program, executable: Path, arch: str, *, optimize: bool) -> None:
    build = program.build._replace(cuda_arch=arch, optimize=optimize)
    compile_cpp(program.cuda(arch=arch, optimize=optimize), build, str(executable))
    for seed in _SEEDS:
        program.verify(run(executable, seed=seed))


@pytest.mark.parametrize(
    "program",
    [pytest.param(p, marks=[pytest.mark.slow] * (str(p) not in _QUICK)) for p in runnable()],
    ids=str,
)
def test_program(program: Program, executable: Path) -> None:
    _verify(program, executable, "sm_90", optimize=True)


@pytest.mark.slow
@pytest.mark.parametrize("program", runnable(), ids=str)
def test_unoptimised_program(program: Program, executable: Path) -> None:
    _verify(program, executable, "sm_80", optimize=False)


@pytest.mark.parametrize("optimize", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_callees_get_real_threads(optimize: bool, executable: Path) -> None:
    program = Program(Path(__file__).with_name("real_threads.co"))
    cuda = program.cuda(target="cuda", arch="sm_90", optimize=optimize)
    compile_cpp(cuda, program.build._replace(cuda_arch="sm_90"), str(executable))
    program.verify(run(executable))


@pytest.mark.slow
def test_a_ring_that_fills_shared_memory(executable: Path) -> None:
    program = Program(ROOT / "tests/programs/tensor/awkward_rings.co")
    cuda = program.cuda(arch="sm_90", defines=("STAGES=4",))
    build = program.build._replace(cuda_arch="sm_90", defines=("STAGES=4",))
    compile_cpp(cuda, build, str(executable))
    program.verify(run(executable))


def test_generated_programs(nvcc: str) -> None:
    counts, problems = run_batch(range(200, 300))
    assert not problems, "\n".join(problems)
    for feature in ("co_async", "co_vectors", "co_warp", "co_any", "co_slice"):
        assert counts[feature], feature


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_more_generated_programs(first: int, nvcc: str) -> None:
    _, problems = run_batch(range(first, first + 100))
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    "seeds",
    [
        range(25),
        *(pytest.param(range(n, n + 100), marks=pytest.mark.slow) for n in (100, 200, 300)),
    ],
    ids=str,
)
def test_generated_programs_as_python_calls_them(seeds: range, nvcc: str) -> None:
    counts, problems = run_batch(seeds, ordered=True)
    assert counts["co_call.co_buffer"] and not problems, "\n".join(problems)


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(18, 360, 18))]
)
def test_generated_plain_kernels(first: int, nvcc: str) -> None:
    counts, problems = plain_generator.run_batch(range(first, first + 18))
    assert not problems, "\n".join(problems)
    for name in ("collapse-loops", "tile-threads", "spread-loops", "tile-registers"):
        assert counts[f"choreo-gpu-{name}"], name


def test_choreo_run(executable: Path) -> None:
    command = [Path(sys.executable).with_name("choreo"), "run", "--target=cuda", "--arch=sm_90"]
    ran = subprocess.run([*command, _DOUBLE_BUFFER.path], capture_output=True, text=True)
    _DOUBLE_BUFFER.verify(ran)


@pytest.mark.parametrize("kind", [SyncOp, ops.CompleteOp, MigrateOp], ids=lambda kind: kind.name)
def test_the_oracle_notices_a_missing(
    kind: type, executable: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def damage(self, function: ops.FuncOp, *rest) -> None:
        mirror(self, function, *rest)
        for op in find(function, kind):
            erase(op)

    mirror = registry.load("gpu-mirror").run
    monkeypatch.setattr(registry.load("gpu-mirror"), "run", damage)
    program = Program(ROOT / "examples/matmul.co")
    compile_cpp(program.cuda(), program.build, str(executable))
    ran = run(executable)
    assert ran.returncode == FAULT_STATUS or "wrong product" in ran.stderr


@pytest.mark.slow
def test_benchmarks_check_their_results(executable: Path) -> None:
    program = Program(benchmark.KERNELS)
    compile_cpp(program.cuda(), program.build, str(executable))
    ran = run(executable, 72, 132, 1)
    assert ran.returncode == 0, ran.stderr
    assert list(benchmark.parse_times(ran.stdout)) == [
        *("cudaMemcpy", "copy", "transpose", "softmax", "sgemm")
    ]


def test_benchmark_table() -> None:
    ours = {"cudaMemcpy": 0.008, "copy": 0.010, "sgemm": 0.002}
    assert benchmark.table(ours, {"sgemm": 0.001}, side=1000, inner=1000).splitlines()[2:] == [
        "| cudaMemcpy | 8.000 | 1 GB/s | 1.00 |  |",
        "| copy | 10.000 | 1 GB/s | 0.80 (below 0.9) |  |",
        "| sgemm | 2.000 | 1000 GFLOP/s |  | 0.50x |",
    ]


@pytest.mark.parametrize("last", ["gpu-privatize", "gpu-plan-memory"])
def test_saved_ir_can_be_resumed(last: str, executable: Path) -> None:
    def part_way(compilation: Compilation) -> bytes:
        pipeline = registry.PIPELINES["choreo-to-cuda"]
        compilation.run(pipeline[: pipeline.index(last) + 1])
        return print_ir(compilation.module).encode()

    options = _DOUBLE_BUFFER.options._replace(target="cuda")
    saved, _ = compile_with(_DOUBLE_BUFFER.path.read_bytes(), "f.co", options, part_way)
    compile_cpp(translated(saved, "f.mlir")[0], _DOUBLE_BUFFER.build, str(executable))
    _DOUBLE_BUFFER.verify(run(executable))
