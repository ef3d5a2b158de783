"""`choreo run --sanitize` shows what called C++ does wrong, every time."""

import subprocess
import sys
from pathlib import Path

import pytest

_SOURCE = Path(__file__).with_name("hidden_faults.co")


def _run(case: str) -> subprocess.CompletedProcess[str]:
    command = [Path(sys.executable).with_name("choreo"), "run", "--sanitize", _SOURCE, "--", case]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    ("case", "report", "line"),
    [
        ("overrun_local", "heap-buffer-overflow", "call fill(tile, 5);\n    call show"),
        ("overrun_staged", "heap-buffer-overflow", "call fill(tile, 5);\n  dma.copy"),
        ("dangling", "heap-use-after-free", "call show_kept();"),
        ("overflow", "signed integer overflow", "int plus("),
    ],
)
def test_the_run_stops_and_names_the_choreo_line(case: str, report: str, line: str) -> None:
    done = _run(case)
    number = _SOURCE.read_text().partition(line)[0].count("\n") + 1
    assert done.returncode != 0
    assert report in done.stderr
    assert f"hidden_faults.co:{number}" in done.stderr


@pytest.mark.parametrize(
    ("case", "printed"),
    [
        ("read_in_flight", ["3", "1"]),
        ("write_in_flight", ["9"]),
        ("unwritten", ["5", "nan"]),
        ("half_written", ["nan"]),
        ("failed_check", ["caught"]),
    ],
)
def test_copies_land_at_their_wait_and_fresh_buffers_hold_poison(
    case: str, printed: list[str]
) -> None:
    done = _run(case)
    assert done.returncode == 0, done.stderr
    assert done.stdout.replace("-nan", "nan").split() == printed
