"""Runs a PTX kernel on NumPy arrays. It needs no nvcc for each kernel, so it takes milliseconds."""

import re
from collections.abc import Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

import numpy as np

from .build import FAULT_STATUS, HERE, build, run

_UNSIGNED_MAP_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}  # CUtensorMapDataType, by size


class TensorMap(NamedTuple):
    array: np.ndarray
    box: Sequence[int]  # in the order of the array's axes
    swizzle: int = 0  # CUtensorMapSwizzle: rows of 16 << swizzle bytes


Argument = int | np.ndarray | TensorMap

# For kernels that tests write: `%rd0` is the buffer, `%rd1` the map, `%r0` the thread's number,
# and `%r1` the start of shared memory.
_TEMPLATE = """
.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry snippet(.param .u64 buffer, .param .align 64 .b8 map[128]) DIRECTIVES {
.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<64>; .reg .b64 %rd<64>;
ld.param.u64 %rd0, [buffer]; mov.b64 %rd1, map; cvta.param.u64 %rd1, %rd1;
mov.u32 %r0, %tid.x; mov.u32 %r1, memory;
BODY
ret;
}
"""


def snippet(body: str, directives: str = "") -> str:
    return _TEMPLATE.replace("DIRECTIVES", directives).replace("BODY", body)


def fault_of(ran: CompletedProcess[str]) -> str:
    assert ran.returncode == FAULT_STATUS, f"status {ran.returncode}: {ran.stderr}"
    return ran.stderr


class Launcher:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = build(HERE / "programs/launch_ptx.cu", folder / "launch_ptx")

    def launch(
        self,
        ptx: str,
        arguments: Sequence[Argument],
        *,
        blocks: tuple[int, int] = (1, 1),
        threads: int = 32,
        shared: int = 16384,
        seed: int = 0,
    ) -> CompletedProcess[str]:
        """Updates the arrays, which must be contiguous, if the kernel ends well."""
        source = self.folder / "kernel.ptx"
        source.write_text(ptx)
        words: list[object] = [source, re.findall(r"\.entry (\w+)", ptx)[0]]
        words += [*blocks, threads, shared]
        files: dict[Path, np.ndarray] = {}
        for argument in arguments:
            if isinstance(argument, int):
                words += ["number", argument]
                continue
            path = self.folder / f"buffer{len(files)}"
            array = files[path] = argument.array if isinstance(argument, TensorMap) else argument
            path.write_bytes(array.tobytes())
            if not isinstance(argument, TensorMap):
                words += ["pointer", path]
                continue
            words += [
                "map",
                path,
                _UNSIGNED_MAP_TYPES[array.itemsize],
                argument.swizzle,
                array.ndim,
            ]
            for axis in reversed(range(array.ndim)):
                words += [array.shape[axis], array.strides[axis], argument.box[axis]]
        ran = run(self.program, *words, seed=seed)
        for path, array in files.items():
            array[...] = np.frombuffer(path.read_bytes(), array.dtype).reshape(array.shape)
        return ran

    def run_snippet(
        self,
        body: str,
        buffer: np.ndarray | None = None,
        tensor: TensorMap | None = None,
        *,
        directives: str = "",
        **shape,
    ) -> CompletedProcess[str]:
        buffer = np.zeros(256, np.uint32) if buffer is None else buffer
        tensor = tensor or TensorMap(np.ones((16, 16), np.uint32), (8, 8))
        return self.launch(snippet(body, directives), [buffer, tensor], **shape)
