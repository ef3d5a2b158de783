"""The programs that run on a CPU, with what their comments say must happen."""

import re
import shlex
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from choreo.tools.errors import ToolError
from choreo.tools.options import ArgumentParser, Options, add_options, options_from
from choreo.tools.toolchain import Build, build_for

from .emulation import Emulator, marked_as_device, translated

ROOT = Path(__file__).parents[2]
_HOST_ONLY = {
    "core/mdspan_parameter": "its callee compares a pointer with the host's",
    "language/calls_and_functions": "its callee throws",
}


class Program(NamedTuple):
    path: Path

    def __str__(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def text(self) -> str:
        return self.path.read_text(errors="replace")

    @property
    def options(self) -> Options:
        parser = ArgumentParser("test", None)
        add_options(parser)
        flags = shlex.split(" ".join(re.findall(r"^// flags: (.*)", self.text, re.M)))
        if self.path == ROOT / "examples/matmul.co":
            flags.append("-DSIZE=128")  # small enough to emulate
        return options_from(parser.parse_args(flags))

    def cuda(self, **options: object) -> bytes:
        """With the functions that its kernels call marked as device code."""
        source, settings = self.path.read_bytes(), self.options._replace(**options)
        try:
            return translated(source, str(self.path), settings)[0]
        except ToolError as error:
            refused = re.findall(r"(\w+)` is host code", error.output)
        return translated(marked_as_device(source, refused), str(self.path), settings)[0]

    def emulated(self, emulator: Emulator, **options: object) -> CompletedProcess[str]:
        defines = (f"-D{define}" for define in self.options.defines)
        return emulator.run(self.cuda(**options), f"-I{self.path.parent}", *defines)

    @property
    def build(self) -> Build:
        """One program calls a `__co_device__` function from `main` too."""
        defines = (*self.options.defines, "__co_device__=__co_any__")
        return build_for(str(self.path), self.options._replace(target="cuda", defines=defines))

    def marks(self, kind: str) -> set[str]:
        return set(re.findall(rf"// {kind}: ([a-z-]+)\s*$", self.text, re.M))

    def verify(self, ran: CompletedProcess[str]) -> None:
        def reported(severity: str) -> set[str]:
            return set(re.findall(rf":\d+:\d+: {severity}: .*\[([a-z-]+)\]", ran.stderr))

        failures = self.marks("runtime")
        assert reported("runtime error") == failures, ran.stderr
        assert reported("warning") <= self.marks("warning")
        assert bool(ran.returncode) == bool(failures), ran.stderr
        wanted = re.findall(r"^// stdout: ?(.*)", self.text, re.M) or ["ok"]
        assert failures or ran.stdout.splitlines()[: len(wanted)] == wanted


def runnable() -> list[Program]:
    folders = [
        *(ROOT / "tests/programs").iterdir(),
        ROOT / "examples",
        Path(__file__).with_name("programs"),
    ]
    programs = [Program(path) for folder in sorted(folders) for path in sorted(folder.glob("*.co"))]
    return [
        program
        for program in programs
        if "int main(" in program.text
        and not program.marks("(?:error|fault)")
        and str(program) not in _HOST_ONLY
    ]
