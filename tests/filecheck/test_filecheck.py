"""Runs each lit test as a pytest test. `lit -v tests/filecheck` runs them by themselves."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
TESTS = sorted(path for suffix in ("co", "mlir", "test") for path in FOLDER.rglob(f"*.{suffix}"))


@pytest.mark.parametrize("path", TESTS, ids=lambda path: str(path.relative_to(FOLDER)))
def test_lit(path):
    lit = Path(sys.executable).with_name("lit")
    done = subprocess.run([lit, "-v", "-j1", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
