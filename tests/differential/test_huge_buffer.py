import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-O0", "-O2", "--pipeline=2"])
def test_more_than_2_to_the_31_elements(flag: str) -> None:
    """Needs 4.3 GB."""
    source = Path(__file__).with_name("huge_buffer.co")
    done = subprocess.run(
        [Path(sys.executable).with_name("choreo"), "run", flag, source],
        env={**os.environ, "CXXFLAGS": "-O3"},  # the checks in `main` are too slow without
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    names = ("tiled", "incremented", "transposed", "flat", "last")
    assert done.stdout.splitlines() == [f"{name}: 0 wrong" for name in names]
