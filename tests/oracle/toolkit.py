"""Finds NVIDIA's tools: on PATH, in CUDA_HOME, or in the wheels of this Python environment."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

_WRAPPER = Path(__file__).with_name("nvcc").resolve()


class MissingToolError(Exception):
    pass


def find_tool(name: str) -> Path:
    """`nvcc`, `cuobjdump` or `nvdisasm`; never the oracle's own `nvcc`."""
    wheels = Path(sysconfig.get_path("purelib"), "nvidia")
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    for folder in (*os.get_exec_path(), toolkit / "bin", *sorted(wheels.glob("cu*/bin"))):
        found = shutil.which(name, path=folder)
        if found and Path(found).resolve() != _WRAPPER:
            return Path(found)
    raise MissingToolError(f"cannot find {name}: install the CUDA toolkit, or see .ci/run")


def sass_of(binary: Path) -> str:
    """The machine code in an executable, object or cubin that ptxas has made."""
    path = os.pathsep.join([str(find_tool("nvdisasm").parent), *os.get_exec_path()])
    command = [find_tool("cuobjdump"), "-sass", binary]
    return subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
