"""For a machine with a GPU: `make test-gpu`."""

import subprocess
from pathlib import Path

import pytest
from choreo.tools.toolchain import compile_cpp

from .programs import Program, runnable


@pytest.mark.gpu
@pytest.mark.parametrize("program", runnable(), ids=str)
def test_program(program: Program, tmp_path: Path) -> None:
    """Code for sm_80 also runs on later GPUs."""
    command = [str(tmp_path / "program")]
    compile_cpp(program.cuda(), program.build, command[0])
    program.verify(subprocess.run(command, capture_output=True, errors="replace", timeout=600))
