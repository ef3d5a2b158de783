"""Builds generated CUDA with g++ against the stand-in in emulator/, under ASan and UBSan."""

import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

from choreo.runtime import INCLUDE_DIR
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.options import Options

_EMULATOR = Path(__file__).with_name("emulator")
_FLAGS = [
    *("-std=c++17", "-O0", "-ffp-contract=off", f"-I{INCLUDE_DIR}", f"-I{_EMULATOR}"),
    *("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wall", "-Wextra"),
]


def translated(source: bytes, name: str, options: Options = Options()) -> tuple[bytes, str]:  # noqa: B008
    """The CUDA, and the warnings."""
    return compile_with(source, name, options, Compilation.to_cuda)


def marked_as_device(source: bytes, names: Iterable[str]) -> bytes:
    """Lets kernels call some of the C++ functions that the source defines."""
    for name in {name.encode() for name in names}:
        definition = rb'^((?:template <.*> |extern "C" )?)(?!__)(\w[\w *&]* \**%s\(.*\{)' % name
        source = re.sub(definition, rb"\1__co_any__ \2", source, flags=re.M)
    return source


def _gxx(*arguments: object) -> None:
    done = subprocess.run(["g++", *map(str, arguments)], capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr[:4000]


class Emulator:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scheduler, self.header = folder / "emulator.o", folder / "runtime.h"
        source = _EMULATOR / "emulator.cpp"
        _gxx("-std=c++17", "-O1", "-fcf-protection=none", "-c", source, "-o", self.scheduler)
        self.header.write_text('#include "choreo_cuda.h"\n')
        _gxx(*_FLAGS, "-x", "c++-header", self.header, "-o", f"{self.header}.gch")

    @property
    def cxxflags(self) -> str:
        """What makes an ordinary sanitized build an emulated one."""
        return shlex.join([f"-I{_EMULATOR}", "-include", "choreo_cuda.h", str(self.scheduler)])

    def build(self, cuda: bytes, *flags: str) -> Path:
        source, program = self.folder / "program.cpp", self.folder / "program"
        source.write_bytes(cuda)
        _gxx(*_FLAGS, *flags, "-include", self.header, source, self.scheduler, "-o", program)
        return program

    def run(
        self, cuda: bytes, *flags: str, arguments: tuple[str, ...] = ()
    ) -> subprocess.CompletedProcess[str]:
        command = [self.build(cuda, *flags), *arguments]
        return subprocess.run(command, capture_output=True, errors="replace", timeout=600)
