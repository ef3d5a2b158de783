"""Compiles generated C++ for the machine at hand."""

import os
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from ..runtime import INCLUDE_DIR
from ..targets.base import Target
from ..targets.cpu import Cpu
from ..targets.cuda import ARCHITECTURES, Cuda
from .compiler import Compiler, Features
from .errors import ToolError
from .options import Options
from .store import Entry, Store

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")


class Build(NamedTuple):
    source_name: str
    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()  # as after -D: "N=3"
    optimize: bool = True
    sanitize: bool = False
    shared: bool = False
    cuda_arch: str = ""  # "sm_80" builds with nvcc

    @property
    def machine(self) -> Target:
        return Cuda(self.cuda_arch) if self.cuda_arch else Cpu()


def build_for(name: str, options: Options, *, shared: bool = False) -> Build:
    """How the C++ compiler is to treat what the source `name` translates to."""
    folders = (os.path.dirname(name) or ".", *options.include_dirs)
    build = Build(name, folders, options.defines, options.optimize, options.sanitize, shared)
    return build._replace(cuda_arch=options.arch if options.target == "cuda" else "")


def compile_cpp(cpp: bytes, build: Build, output: str) -> list[str]:
    """Replaces `output` in one step, and returns the headers that the compiler read."""
    import shutil
    import tempfile

    compiler, store = Compiler(build.machine.toolchain), Store()
    try:
        with store.workspace() as folder:
            built = os.path.join(folder, "program")
            headers = compile_in(folder, lambda: cpp, build, built, compiler, store)
            if os.path.exists(output) and not os.path.isfile(output):  # such as /dev/null
                with open(built, "rb") as source, open(output, "wb") as target:
                    shutil.copyfileobj(source, target)
                return headers
            beside = os.path.dirname(os.path.abspath(output))
            with tempfile.TemporaryDirectory(prefix=".choreo-", dir=beside) as staging:
                os.replace(shutil.move(built, staging), output)
    except OSError as error:
        raise ToolError(f"cannot write {output}: {error.strerror}") from None
    return headers


def compile_in(
    folder: str,
    generate: Callable[[], bytes],
    build: Build,
    output: str,
    compiler: Compiler,
    store: Store,
) -> list[str]:
    """Compiles what `generate` returns, with temporary files in `folder`; returns the headers read.

    The source comes from a function so that a first build can precompile choreo.h meanwhile.
    """
    from .precompiled import PrecompiledHeader, read_dependencies

    if build.cuda_arch:
        return _compile_cuda(folder, generate, build, output, compiler)
    features = compiler.features(store)
    early = [define for define in build.defines if _configures_headers(define)]
    late = [define for define in build.defines if define not in early]
    flags = _flags(build, features) + [f"-D{define}" for define in early]
    source, rule = os.path.join(folder, "program.cpp"), os.path.join(folder, "rule")
    # Each source rewrites the rule, so ours comes last; libraries must follow it.
    sources = [flag for flag in compiler.user_flags if flag.endswith(SOURCE_SUFFIXES)]
    user_flags = [flag for flag in compiler.user_flags if flag not in sources]

    def attempt(cpp: bytes, header: Entry | None) -> tuple[int, str]:
        arguments = [*flags, *(f"-I{os.path.abspath(path)}" for path in build.include_dirs)]
        if header:
            cpp = _definitions(late) + cpp
            # g++ adds the suffix itself.
            stem = header.path.removesuffix(".gch")
            arguments += ["-include-pch", header.path] if features.clang else ["-include", stem]
        else:
            arguments += [f"-D{define}" for define in late]
        with open(source, "wb") as file:
            file.write(cpp)
        arguments += [*sources, source, "-MD", "-MT", "built", "-MF", rule, "-o", output]
        return compiler.run([*arguments, *(["-shared"] if build.shared else []), *user_flags])

    precompiled = PrecompiledHeader(compiler, flags, store)
    comes_first = not sources and not any(
        f.startswith(("-include", "-imacros")) for f in user_flags
    )
    with precompiled.prepared_meanwhile(comes_first):
        cpp = generate()
        header = precompiled.entry if comes_first and _starts_with_runtime(cpp) else None
        status, printed = attempt(cpp, header)
        if status and header and _blames(printed, header):
            precompiled.discard()
            header = None
            status, printed = attempt(cpp, None)
        if status:
            raise ToolError(f"the C++ compiler failed on {build.source_name}", printed)
        sys.stderr.write(printed)
    read: list[str] = [*(header.inputs if header else []), *read_dependencies(rule)]
    return [path for path in dict.fromkeys(read) if not path.startswith(store.folder + os.sep)]


def _compile_cuda(
    folder: str, generate: Callable[[], bytes], build: Build, output: str, compiler: Compiler
) -> list[str]:
    from .precompiled import read_dependencies

    if build.sanitize:
        raise ToolError("--sanitize is for the CPU; run a CUDA build under compute-sanitizer")
    early = [define for define in build.defines if _configures_headers(define)]
    late = [define for define in build.defines if define not in early]
    source, rule = os.path.join(folder, "program.cu"), os.path.join(folder, "rule")
    with open(source, "wb") as file:
        include = b'#include "choreo_cuda.h"\n'
        file.write(generate().replace(include, include + _definitions(late), 1))
    # nvcc hands paths to a shell and splits them at commas, so it only gets names of our own.
    links = {
        os.path.join(folder, f"include{number}"): os.path.abspath(path)
        for number, path in enumerate((INCLUDE_DIR, *build.include_dirs))
    }
    for link, path in links.items():
        os.symlink(path, link)
    architecture = ARCHITECTURES[build.cuda_arch].nvcc_flag
    arguments = ["-std=c++17", architecture, "-lineinfo", "--expt-relaxed-constexpr"]
    arguments.append("-diag-suppress=20208")  # of a `long double` in constexpr host code
    arguments += ["-O3"] if build.optimize else ["-O0", "-g"]
    arguments += ["-shared", "-Xcompiler=-fPIC,-fvisibility=hidden"] if build.shared else []
    arguments += [f"-I{link}" for link in links]
    arguments += ["-D" + define.replace(",", "\\,") for define in early]
    arguments += [*compiler.user_flags, source, "-MD", "-MT", "built", "-MF", rule, "-o", output]
    status, printed = compiler.run(arguments)
    for link, path in links.items():
        printed = printed.replace(link + os.sep, path + os.sep)
    if status:
        raise ToolError(f"nvcc failed on {build.source_name}", printed)
    sys.stderr.write(printed)
    read = (os.path.realpath(path) for path in read_dependencies(rule))
    own = os.path.realpath(folder) + os.sep
    return [
        path for path in dict.fromkeys(read) if not path.startswith(own) and os.path.exists(path)
    ]


def _flags(build: Build, features: Features) -> list[str]:
    flags = ["-std=c++17", "-pipe", f"-I{INCLUDE_DIR}", *features.machine_flags]
    # Neither changes a result, and loops with sqrt or comparisons do not vectorise without them.
    flags += ["-fno-math-errno", "-fno-trapping-math"]
    flags.append("-fopenmp" if features.openmp else "-pthread")
    if build.sanitize:
        flags += ["-O1" if build.optimize else "-O0", "-g", "-fno-omit-frame-pointer"]
        flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DCHOREO_SANITIZE"]
    else:
        flags += ["-O3"] if build.optimize else ["-O0", "-g"]
    if build.shared:
        flags += ["-fPIC", "-fno-semantic-interposition", "-fvisibility=hidden"]
    return flags


def _configures_headers(define: str) -> bool:
    """Whether a macro must be defined before choreo.h, which ignores all others."""
    ordinary = re.fullmatch(r"[A-Za-z]\w*(\([\w, .]*\))?(=[^\n\r]*)?", define)
    # In a #define line, unlike in -D, these would reach into the next line.
    spills = define.rstrip().endswith("\\") or "/*" in define
    return not ordinary or spills or define.startswith(("CHOREO_", "NDEBUG"))


def _definitions(defines: list[str]) -> bytes:
    lines = [f"#define {d.replace('=', ' ', 1) if '=' in d else d + ' 1'}\n" for d in defines]
    return os.fsencode("".join(['#line 1 "<command-line>"\n', *lines, '#line 1 "program.cpp"\n']))


def _starts_with_runtime(cpp: bytes) -> bool:
    return re.match(rb'(\s|//.*\n|#line .*\n)*#include "choreo\.h"', cpp) is not None


def _blames(printed: str, header: Entry) -> bool:
    """Whether a build failed because the precompiled header was evicted, damaged or refused."""
    name = os.path.basename(header.path).removesuffix(".gch")
    return name in printed or re.search(r"\bPCH\b|precompiled header", printed) is not None
