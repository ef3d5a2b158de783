"""What the oracle cannot do: ASan and UBSan on device code, and CUDA calls that fail."""

import re
from pathlib import Path

import pytest

from .emulation import Emulator, translated
from .generated import run_batch
from .programs import Program, runnable

_QUICK = (
    "programs/copies",
    "programs/team_code",
    "programs/memory_use",
    "programs/outside_effects",
)
_NEEDS_PTX = re.compile(r"\bmma\.|\bfrag\b|\btrigger\b")
_FITTING = [
    program
    for program in runnable()
    if not _NEEDS_PTX.search(program.text) and str(program) != "core/wide_addresses"  # of 5 GiB
]


@pytest.mark.parametrize(
    "program",
    [pytest.param(p, marks=[pytest.mark.slow] * (str(p) not in _QUICK)) for p in _FITTING],
    ids=str,
)
def test_program_under_sanitizers(program: Program, emulator: Emulator) -> None:
    program.verify(program.emulated(emulator))


@pytest.mark.parametrize("first", range(0, 1000, 100))
@pytest.mark.slow
def test_generated_programs_under_sanitizers(first: int, emulator: Emulator) -> None:
    counts, problems = run_batch(range(first, first + 100), emulator)
    assert counts["programs"] and not problems, "\n".join(problems)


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


def test_devices_streams_and_launch_costs(emulator: Emulator) -> None:
    source = Path(__file__).with_name("launches.co")
    ran = emulator.run(
        translated(source.read_bytes(), source.name)[0], "-DCHOREO_HEAP_BYTES=2000000"
    )
    assert (ran.returncode, ran.stderr, ran.stdout) == (0, "", "ok\n")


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
