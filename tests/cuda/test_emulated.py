"""Kernels run on the stand-in for CUDA. docs/cuda.md has the method."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from choreo.passes import registry
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.ir_text import print_ir

from choreo_dialect import ops
from choreo_dialect.ops.gpu import MigrateOp, SyncOp
from choreo_dialect.traversal import erase, find

from .emulation import Emulator, translated
from .generated import run_batch
from .programs import ROOT, Program, runnable

_QUICK = (
    *("programs/copies", "programs/failures", "programs/host_and_device", "programs/team_code"),
    *(
        "core/collective_dma",
        "core/print_formats",
        "core/file_encoding",
        "core/host_macros",
        "examples/convolution",
    ),
    *("extended/atomic_operations", "extended/barriers_in_control_flow"),
)
_FITTING = [p for p in runnable() if str(p) != "core/wide_addresses"]  # it has a 5 GiB argument
benchmark = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/gpu/run.py")))
_DOUBLE_BUFFER = Program(ROOT / "examples/double_buffer.co")


@pytest.mark.parametrize(
    "program",
    [pytest.param(p, marks=[pytest.mark.slow] * (str(p) not in _QUICK)) for p in _FITTING],
    ids=str,
)
def test_program(program: Program, emulator: Emulator) -> None:
    program.verify(program.emulated(emulator))


@pytest.mark.slow
@pytest.mark.parametrize("program", _FITTING, ids=str)
def test_unoptimised_program(program: Program, emulator: Emulator) -> None:
    program.verify(program.emulated(emulator, optimize=False))


def test_generated_programs(emulator: Emulator) -> None:
    counts, problems = run_batch(range(200, 300), emulator)
    assert not problems, "\n".join(problems)
    for feature in ("co_async", "co_vectors", "co_warp", "co_any", "co_slice"):
        assert counts[feature], feature


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_more_generated_programs(first: int, emulator: Emulator) -> None:
    _, problems = run_batch(range(first, first + 100), emulator)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("kind", [SyncOp, ops.CompleteOp, MigrateOp], ids=lambda kind: kind.name)
def test_the_emulator_notices_a_missing(
    kind: type, emulator: Emulator, monkeypatch: pytest.MonkeyPatch
) -> None:
    def damage(self, function: ops.FuncOp, diagnostics) -> None:
        run(self, function, diagnostics)
        for op in find(function, kind):
            erase(op)

    run = registry.load("gpu-mirror").run
    monkeypatch.setattr(registry.load("gpu-mirror"), "run", damage)
    program = Program(ROOT / "examples/matmul.co")
    assert "wrong product" in program.emulated(emulator).stderr


def test_transfers_and_cuda_errors(emulator: Emulator) -> None:
    source = Path(__file__).with_name("host_side.co")
    flags = (
        "-DCHOREO_WORKSPACE_BYTES=2000000",
        "-DCHOREO_HEAP_BYTES=4096",
        "-DCHOREO_OUTPUT_BYTES=999",
    )
    ran = emulator.run(translated(source.read_bytes(), source.name)[0], *flags)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.splitlines()[-1] == "ok"


def test_benchmarks_check_their_results(emulator: Emulator) -> None:
    cuda, _ = translated(benchmark.KERNELS.read_bytes(), "kernels.co")
    ran = emulator.run(cuda, arguments=("72", "132", "1"))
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
def test_saved_ir_can_be_resumed(last: str, emulator: Emulator) -> None:
    def part_way(compilation: Compilation) -> bytes:
        pipeline = registry.PIPELINES["choreo-to-cuda"]
        compilation.run(pipeline[: pipeline.index(last) + 1])
        return print_ir(compilation.module).encode()

    options = _DOUBLE_BUFFER.options._replace(target="cuda")
    saved, _ = compile_with(_DOUBLE_BUFFER.path.read_bytes(), "f.co", options, part_way)
    _DOUBLE_BUFFER.verify(emulator.run(translated(saved, "f.mlir")[0]))


def test_transposes_have_no_bank_conflicts(emulator: Emulator) -> None:
    """Shared memory serves eight 16-byte accesses at once if they are in different banks."""
    program = b"""
    int main() {
      using namespace choreo::detail;
      const co_run squares[] = {{16, 4 * 64, 4}, {16, 4, 4 * 128}};  // of 4 x 4 floats
      for (int first = 0; first < 256; first += 8) {
        unsigned written = 0, read = 0;
        for (int lane = first; lane < first + 8; ++lane) {
          const auto at = co_impl::offsets_of<true>(lane, squares);
          written |= 15u << at.dst % 32, read |= 15u << at.src % 32;
        }
        std::printf("%x %x\\n", written, read);
      }
    }"""
    assert emulator.run(program).stdout == "ffffffff ffffffff\n" * 32
