"""Runs the lit suite as one pytest test. `lit -v tests/filecheck` runs it by itself."""

import subprocess
import sys
from pathlib import Path


def test_lit():
    lit = Path(sys.executable).with_name("lit")
    done = subprocess.run([lit, "-sv", Path(__file__).parent], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
