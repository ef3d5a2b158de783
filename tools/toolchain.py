"""Compiles generated C++ for the machine at hand."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

from choreo_dialect.files import replace_file

from ..runtime import INCLUDE_DIR
from ..targets import TARGETS
from ..targets.base import Target, Toolchain
from ..targets.cpu import Cpu
from ..targets.cuda import ARCHITECTURES, Cuda
from ..targets.dma import Dma
from .compiler import Compiler, Features, given_flags
from .dependencies import prerequisites, read_dependencies
from .errors import ToolError
from .options import Options
from .store import Entry, Store
from .user_flags import SOURCE_SUFFIXES, values_of


class Build(NamedTuple):
    source_name: str
    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()  # as after -D: "N=3"
    optimize: bool = True
    sanitize: bool = False
    shared: bool = False
    cuda_arch: str = ""  # "sm_80" builds with nvcc
    is_users: bool = False  # the user compiles it, with flags that are not tied to this machine
    plugins: tuple[str, ...] = ()
    plugins_toolchain: Toolchain | None = None  # for a plug-in's target

    @property
    def toolchain(self) -> Toolchain:
        return self.plugins_toolchain or self.machine.toolchain

    @property
    def machine(self) -> Target:
        return Cuda(self.cuda_arch) if self.cuda_arch else Cpu()

    def in_any_folder(self) -> "Build":
        return self._replace(include_dirs=tuple(map(os.path.abspath, self.include_dirs)))


def build_for(name: str, options: Options) -> Build:
    """How the C++ compiler is to treat what the source `name` translates to."""
    folders = (os.path.dirname(name) or ".", *options.include_dirs)
    defines = options.defines
    if isinstance(options.machine, Dma) and options.product != "source":
        defines += ("CHOREO_DMA_SIMULATOR",) * ("CHOREO_DMA_SIMULATOR" not in options.macros)
    return Build(
        *(name, folders, defines, options.optimize, options.sanitize),
        shared=options.product == "library",
        cuda_arch=options.arch if options.is_for_gpu else "",
        is_users=options.product == "source",
        plugins=options.plugins,
        plugins_toolchain=None if options.target in TARGETS else options.machine.toolchain,
    )


def own_folders(build: Build) -> tuple[str, ...]:
    """The source's folder, and those that the user names with `-I`."""
    return *build.include_dirs, *values_of("-I", given_flags(build.toolchain))


def compile_program(cpp: bytes, build: Build) -> tuple[bytes, list[str]]:
    """The built file's contents, and the headers that the compiler read."""
    compiler, store = Compiler(build.toolchain), Store()
    with store.workspace() as folder:
        built = os.path.join(folder, "program")
        headers = compile_in(folder, lambda: cpp, build, built, compiler, store)
        with open(built, "rb") as file:
            return file.read(), headers


def compile_cpp(cpp: bytes, build: Build, output: str) -> list[str]:
    """Replaces `output` in one step, and returns the headers that the compiler read."""
    try:
        program, headers = compile_program(cpp, build)
        replace_file(output, program, executable=True)
    except OSError as error:
        raise ToolError(f"cannot write {output}: {error.strerror}") from None
    return headers


def preprocessing_flags(folder: str, build: Build, compiler: Compiler, store: Store) -> list[str]:
    """The flags that give the preprocessor the same macros as in the real build."""
    if build.cuda_arch:
        flags = _cuda_flags(build, _links(folder, build), build.defines)
    else:
        flags = _flags(build, compiler.features(store))
        flags += (f"-I{path}" for path in build.in_any_folder().include_dirs)
        flags += (f"-D{define}" for define in build.defines)
    users = compiler.stated_flags if build.is_users else compiler.user_flags
    return [*flags, *_sources_and_rest(users)[1]]


def search_paths(folder: str, compiler: Compiler) -> str:
    """What the compiler says with `-v` of where it looks for headers and libraries."""
    empty = os.path.join(folder, "empty.cpp")
    open(empty, "w").close()
    flags = _sources_and_rest(compiler.user_flags)[1]
    return compiler.query(["-E", *compiler.for_host(["-v"]), *flags, empty])[1]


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
    from .precompiled import PrecompiledHeader

    if build.cuda_arch:
        return _compile_cuda(folder, generate, build, output, compiler)
    features = compiler.features(store)
    early, late = _early_and_late(build, compiler)
    flags = _flags(build, features) + [f"-D{define}" for define in early]
    source, rule = os.path.join(folder, "program.cpp"), os.path.join(folder, "rule")
    # Each source overwrites the dependency file, so ours comes last; libraries must follow it.
    sources, user_flags = _sources_and_rest(compiler.user_flags)
    folders = [f"-I{path}" for path in build.in_any_folder().include_dirs]

    def attempt(cpp: bytes, header: Entry | None) -> tuple[int, str]:
        arguments = [*flags, *folders]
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
        is_unusable = status and header and _blames(printed, header)
        if is_unusable:
            precompiled.discard()
        if is_unusable or (header and _warns_of_the_runtime(printed)):
            header = None
            status, printed = attempt(cpp, None)
        if status:
            raise ToolError(f"the C++ compiler failed on {build.source_name}", printed)
        sys.stderr.write(printed)
    read: list[str] = [*(header.inputs if header else []), *read_dependencies(rule)]
    if sources:
        listing = [*flags, *folders, *(f"-D{define}" for define in late), *user_flags, *sources]
        read += prerequisites(compiler.query(["-M", "-MT", "built", *listing])[0])
    return [path for path in dict.fromkeys(read) if not path.startswith(store.folder + os.sep)]


def _compile_cuda(
    folder: str, generate: Callable[[], bytes], build: Build, output: str, compiler: Compiler
) -> list[str]:
    if build.sanitize:
        raise ToolError("--sanitize is for the CPU; run a CUDA build under compute-sanitizer")
    early, late = _early_and_late(build, compiler)
    source, rule = os.path.join(folder, "program.cu"), os.path.join(folder, "rule")
    with open(source, "wb") as file:
        include = b'#include "choreo_cuda.h"\n'
        file.write(generate().replace(include, include + _definitions(late), 1))
    links = _links(folder, build)
    arguments = _cuda_flags(build, links, early)
    arguments += [*compiler.user_flags, source, "-MD", "-MT", "built", "-MF", rule, "-o", output]
    status, printed = compiler.run(arguments)
    for link, path in links.items():
        printed = printed.replace(link + os.sep, path + os.sep)
    if status:
        raise ToolError(f"nvcc failed on {build.source_name}", printed)
    sys.stderr.write(printed)
    read = dict.fromkeys(behind_link(folder, path) for path in read_dependencies(rule))
    return [path for path in read if not path.startswith(folder) and os.path.exists(path)]


def _links(folder: str, build: Build) -> dict[str, str]:
    """Symlinks to the include folders, as nvcc passes paths to a shell and splits at commas."""
    paths = (INCLUDE_DIR, *build.in_any_folder().include_dirs)
    links = {os.path.join(folder, f"include{number}"): path for number, path in enumerate(paths)}
    for link, path in links.items():
        os.symlink(path, link)
    return links


def behind_link(folder: str, path: str) -> str:
    """The path that a link made by `_links` stands for."""
    found = re.match(re.escape(os.path.join(folder, "include")) + r"\d+", path)
    return os.readlink(found[0]) + path[found.end() :] if found else path


def _cuda_flags(build: Build, folders: Iterable[str], defines: Iterable[str]) -> list[str]:
    architecture = ARCHITECTURES[build.cuda_arch].nvcc_flag
    flags = ["-std=c++17", architecture, "-lineinfo", "--expt-relaxed-constexpr"]
    flags.append("-diag-suppress=20208")  # of a `long double` in constexpr host code
    flags += ["-O3"] if build.optimize else ["-O0", "-g"]
    flags += ["-shared", "-Xcompiler=-fPIC,-fvisibility=hidden"] if build.shared else []
    flags += [f"-I{folder}" for folder in folders]
    return flags + ["-D" + define.replace(",", "\\,") for define in defines]


def _flags(build: Build, features: Features) -> list[str]:
    flags = ["-std=c++17", "-pipe", f"-I{INCLUDE_DIR}"]
    flags += [] if build.is_users else features.machine_flags
    # Neither changes a result, and loops with sqrt or comparisons do not vectorise without them.
    flags += ["-fno-math-errno", "-fno-trapping-math"]
    # A bare-metal compiler may know neither -fopenmp nor -pthread.
    flags += ["-fopenmp"] if features.openmp else ["-pthread"] * (not build.is_users)
    if build.sanitize:
        flags += ["-O1" if build.optimize else "-O0", "-g", "-fno-omit-frame-pointer"]
        flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DCHOREO_SANITIZE"]
    else:
        flags += ["-O3"] if build.optimize else ["-O0", "-g"]
    if build.shared:
        flags += ["-fPIC", "-fno-semantic-interposition", "-fvisibility=hidden"]
    return flags


def _sources_and_rest(flags: list[str]) -> tuple[list[str], list[str]]:
    sources = [flag for flag in flags if flag.endswith(SOURCE_SUFFIXES) and flag[0] != "-"]
    return sources, [flag for flag in flags if flag not in sources]


def _early_and_late(build: Build, compiler: Compiler) -> tuple[list[str], list[str]]:
    """Split the macros into `-D` flags, which CXXFLAGS can override, and later `#define`s."""
    mentioned = set(re.findall(r"(?:-[DU])?(\w+)", " ".join(compiler.all_flags)))
    early = [
        define
        for define in build.defines
        if _configures_headers(define) or re.split("[=(]", define)[0] in mentioned
    ]
    return early, [define for define in build.defines if define not in early]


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


def _warns_of_the_runtime(printed: str) -> bool:
    """g++ forgets the pragmas of a precompiled header, and with them what choreo.h silences."""
    return INCLUDE_DIR in printed and "[-W" in printed


def _blames(printed: str, header: Entry) -> bool:
    """Whether a build failed because the precompiled header was evicted, damaged or refused."""
    name = os.path.basename(header.path).removesuffix(".gch")
    return name in printed or re.search(r"\bPCH\b|precompiled header", printed) is not None
