"""The user's C++ compiler: where it is, what identifies it, and what it can do."""

import os
import re
import shlex
from collections.abc import Mapping
from itertools import dropwhile
from typing import NamedTuple

from ..targets.base import Toolchain
from ..targets.cpu import Cpu
from .errors import ToolError
from .forks import while_waiting
from .store import Store, digest, stamp
from .user_flags import (
    restoring_exact_maths,
    unwrapped,
    without_baselines,
    without_fast_maths,
)

_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
ENVIRONMENT = (
    *_PATHS,
    "LD_RUN_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SDKROOT",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
)
CPU_FIELDS = re.compile(r"^(?:vendor_id|cpu family|model|flags|Features|CPU |isa).*", re.M)


class Features(NamedTuple):
    clang: bool
    machine_flags: list[str]
    openmp: bool


class Compiler:
    """Reads CXX and CXXFLAGS, or NVCC and NVCCFLAGS. The constructor starts no process."""

    def __init__(self, toolchain: Toolchain | None = None) -> None:
        language, variable, package, usual = toolchain or Cpu().toolchain
        self.command = _words(variable) or [next(filter(_find, usual), usual[0])]
        self.is_nvcc = variable == "NVCC"
        self.stated_flags = _words(f"{variable}FLAGS")
        self.all_flags = given_flags(toolchain or Cpu().toolchain)
        kept = without_fast_maths(without_baselines(self.stated_flags))
        undoing = restoring_exact_maths(list(unwrapped([*self.command, *kept])))
        self.user_flags = [*kept, *self.for_host(undoing)]
        """What Choreo's own builds take from CXXFLAGS."""
        if not _find(self.command[0]):
            advice = f"install {package}, or set {variable}"
            raise ToolError(f"cannot find the {language} compiler {self.command[0]!r}: {advice}")
        programs = [_find(word) for word in self.command]
        self.identity = digest(
            [
                *self.command,
                *(f"{program} {stamp(program)}" for program in programs),
                *(os.environ.get(name, "") for name in ENVIRONMENT),
                _processor(),
            ]
        )

    def flags_identity(self) -> str:
        """A digest of the flags, the files they name and, for relative paths, the directory."""
        relative = any(re.match(r"(-[IL]|-i[a-z]+|@|)[^-/]", flag) for flag in self.all_flags)
        paths = (os.environ[name].split(os.pathsep) for name in _PATHS if os.environ.get(name))
        relative |= any(not os.path.isabs(path) for several in paths for path in several)
        files = (stamp(flag.removeprefix("@")) for flag in self.all_flags)
        return digest([*self.all_flags, *files, os.getcwd() if relative else ""])

    def for_host(self, flags: list[str]) -> list[str]:
        """The flags, spelled so that they reach the C++ compiler behind nvcc."""
        return [f"-Xcompiler={flag}" for flag in flags] if self.is_nvcc else flags

    def run(self, arguments: list[str]) -> tuple[int, str]:
        """Returns the exit status, and everything printed."""
        status, printed, log = self._communicate(arguments, self._environment())
        return status, (printed + log).decode(errors="replace")

    def query(self, arguments: list[str]) -> tuple[str, str]:
        """Returns the output and the messages, which are in English so that they can be parsed."""
        _, printed, log = self._communicate(arguments, {**os.environ, "LC_ALL": "C"})
        return printed.decode(errors="surrogateescape"), os.fsdecode(log)

    def _environment(self) -> Mapping[str, str]:
        """nvcc seeks its libraries in `lib64`, but NVIDIA's wheels have them in `lib`."""
        folder = os.path.join(os.path.dirname(os.path.dirname(_find(self.command[0]))), "lib")
        if not (self.is_nvcc and os.path.isfile(os.path.join(folder, "libcudart_static.a"))):
            return os.environ
        folders = filter(None, (os.environ.get("LIBRARY_PATH"), folder))
        return {**os.environ, "LIBRARY_PATH": os.pathsep.join(folders)}

    def _communicate(
        self, arguments: list[str], environment: Mapping[str, str]
    ) -> tuple[int, bytes, bytes]:
        from subprocess import DEVNULL, PIPE, Popen

        command = [*self.command, *arguments]
        try:
            process = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=environment)
        except OSError as error:
            raise ToolError(f"cannot run {self.command[0]!r}: {error.strerror}") from None
        with process, while_waiting():
            try:
                printed, log = process.communicate()
            finally:
                process.kill()
        return process.returncode, printed, log

    def features(self, store: Store) -> Features:
        key = digest(["features", self.identity])
        if entry := store.lookup(key):
            family, *flags = entry.text.split()
            return Features(family == "clang", flags, openmp=True)

        native, macros = self._native_target()
        clang = "#define __clang__ " in macros
        if "#define __AVX512VBMI2__ " in macros:  # Earlier processors slow down for wide vectors.
            native.append("-mprefer-vector-width=512")
            if "#define __znver3__ " in macros:
                # A Zen that g++ does not know. Zen 3's costs make it reload shared FMA operands.
                native.append("-mtune=generic")
        with store.workspace() as folder:
            source, program = os.path.join(folder, "openmp.cpp"), os.path.join(folder, "openmp")
            with open(source, "w", encoding="ascii") as file:
                file.write("#include <omp.h>\nint main() { return omp_get_thread_num(); }\n")
            openmp = self.run(["-fopenmp", source, "-o", program])[0] == 0
            if openmp:  # If not, ask again next time: the user may well install it.
                text = " ".join(["clang" if clang else "gcc", *native])
                store.publish(key, source, text, {})
        return Features(clang, native, openmp)

    def _native_target(self) -> tuple[list[str], str]:
        """The flags that select this processor, and the macros predefined under them."""
        for flags in (["-march=native"], ["-mcpu=native"], []):
            status, macros = self.run([*flags, "-dM", "-E", "-x", "c++", os.devnull])
            if status == 0:
                return flags, macros
        return [], ""


def given_flags(toolchain: Toolchain) -> list[str]:
    """Every flag that the environment gives this compiler, however it is wrapped."""
    variable = toolchain.variable
    added = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS") if variable == "NVCC" else ()
    flags = [flag for name in (f"{variable}FLAGS", *added) for flag in _words(name)]
    in_command = dropwhile(lambda word: not word.startswith(("-", "@")), _words(variable))
    return list(unwrapped([*in_command, *flags]))


def _words(variable: str) -> list[str]:
    text = os.environ.get(variable, "")
    if (
        variable in ("CXX", "NVCC") and os.sep in text and os.path.isfile(text)
    ):  # a path with spaces
        return [text]
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ToolError(f"cannot read {variable}: {str(error).lower()}") from None


def _find(program: str) -> str:
    """The file that a command runs, or "". Importing shutil would slow down every cached run."""
    for folder in [""] if os.sep in program else os.get_exec_path():
        path = os.path.join(folder, program)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return os.path.realpath(path)
    return ""


def _processor() -> str:
    """Tells apart machines that share a cache folder but not an instruction set."""
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
            first = file.read(8192).partition("\n\n")[0]
    except OSError:
        first = ""
    system = os.uname()
    return system.machine + ("\n".join(CPU_FIELDS.findall(first)) or system.nodename)
