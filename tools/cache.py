"""Built programs, kept so that running one again needs neither translation nor the C++ compiler."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec

from .compiler import Compiler
from .errors import ToolError
from .store import Store, digest, stamp, stamps_since
from .toolchain import Build, compile_in


def cached_build(
    key: Sequence[bytes | str], build: Build, translate: Callable[[], tuple[bytes, str]]
) -> tuple[str, str]:
    """Returns the path of the built file, and the text that `translate` gave with the C++.

    `key` must cover all that `translate` depends on, other than this compiler itself.
    """
    compiler, store = Compiler(build.machine.toolchain), Store()
    folders = tuple(os.path.abspath(folder) for folder in build.include_dirs)
    settings = repr(build._replace(include_dirs=folders))
    name = digest([digest(key), settings, compiler.identity, compiler.flags_identity(), _version()])
    if entry := store.lookup(name):
        return entry.path, entry.text

    text, started_ns = "", 0

    def generate() -> bytes:
        nonlocal text, started_ns
        cpp, text = translate()
        started_ns = time.time_ns()
        return cpp

    try:
        with store.workspace() as folder:
            built = os.path.join(folder, "program.so" if build.shared else "program")
            headers = compile_in(folder, generate, build, built, compiler, store)
            searched = [*folders, *_folders_in(compiler.user_flags)]
            stamps = stamps_since(started_ns, [*headers, *_shadows(headers, searched)])
            # A header that has vanished would pass for one that must stay absent.
            complete = stamps and all(stamps[header] for header in headers)
            return store.publish(name, built, text, stamps if complete else None), text
    except OSError as error:
        raise ToolError(f"cannot build {build.source_name}: {error}") from None


def _version() -> str:
    """Changes with any file of this compiler, as an editable install keeps its version number."""
    root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    origins = {name: _origin(name) for name in ("choreo_dialect", "xdsl", "lark")}
    # In a checkout the root also holds tests and the like, which are no package of ours.
    names = (name for name in os.listdir(root) if name.isidentifier() and name != "__pycache__")
    folders = [os.path.join(root, name) for name in names if find_spec(f"choreo.{name}")]
    folders.append(os.path.dirname(origins["choreo_dialect"]))
    files = [*origins.values(), *(path for folder in folders for path in _files_under(folder))]
    return digest([sys.version, *(f"{path} {stamp(path)}" for path in sorted(files))])


def _origin(package: str) -> str:
    spec = find_spec(package)
    return (spec and spec.origin) or ""


def _files_under(root: str) -> Iterator[str]:
    for folder, children, names in os.walk(root):
        children[:] = [child for child in children if child != "__pycache__"]
        yield from (os.path.join(folder, name) for name in names if not name.startswith("."))


def _folders_in(flags: list[str]) -> Iterator[str]:
    """The include folders that CXXFLAGS and the environment add."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        for option in ("-I", "-iquote", "-isystem"):
            if flag.startswith(option):
                yield os.path.abspath(flag.removeprefix(option) or following)
    for variable in ("CPATH", "CPLUS_INCLUDE_PATH"):
        yield from map(
            os.path.abspath, filter(None, os.environ.get(variable, "").split(os.pathsep))
        )


def _shadows(headers: list[str], searched: list[str]) -> set[str]:
    """Absent paths where a new file could be found instead of one of the headers.

    The compiler does not say how a header was spelled, so every ending of its path counts.
    """
    own = [header for header in headers if header.startswith(tuple(f + os.sep for f in searched))]
    folders = {*searched, *map(os.path.dirname, own)}  # #include "..." also looks beside its file
    paths = [os.path.normpath(header).split(os.sep) for header in headers]
    endings = {tuple(parts[start:]) for parts in paths for start in range(1, len(parts))}
    absent: set[str] = set()
    for folder in folders:
        for ending in endings:
            path = folder
            for part in ending:
                path = os.path.join(path, part)
                if path in absent or not os.path.exists(path):
                    absent.add(path)
                    break
    return absent
