"""Built programs, kept so that running one again needs neither translation nor the C++ compiler."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec

from .compiler import Compiler
from .dependencies import choreo_includes, include_folders, libraries, watch, with_flags
from .errors import ToolError
from .plugins.installed import installed
from .store import Stamps, Store, digest, stamp
from .toolchain import Build, compile_in, own_folders, search_paths


def cached_build(
    key: Sequence[bytes | str], build: Build, translate: Callable[[], tuple[bytes, str]]
) -> tuple[str, str]:
    """Returns the path of the built file, and the text that `translate` gave with the C++.

    `key` must cover every input of `translate` except this compiler and plug-ins. The `bytes` items
    of `key` are source text, whose included files are watched for changes.
    """
    compiler, store = Compiler(build.toolchain), Store()
    settings = repr((build.in_any_folder(), installed()))
    name = digest(
        [
            digest(key),
            settings,
            compiler.identity,
            compiler.flags_identity(),
            toolchain_version(),
        ]
    )
    if entry := store.lookup(name):
        return entry.path, entry.text

    cpp, text, started_ns = b"", "", time.time_ns()
    plugin_files: Stamps = {}

    def generate() -> bytes:
        nonlocal cpp, text
        from .plugins.catalog import catalog_for

        catalog = catalog_for(build.plugins)
        cpp, text = translate()
        plugin_files.update(catalog.stamps())
        return cpp

    try:
        with store.workspace() as folder:
            built = os.path.join(folder, "program.so" if build.shared else "program")
            headers = compile_in(folder, generate, build, built, compiler, store)
            verbose = search_paths(folder, compiler)
            searched = [*build.in_any_folder().include_dirs, *include_folders(verbose)]
            linked = libraries(compiler.all_flags, verbose)
            source = b"\n".join(part for part in key if isinstance(part, bytes))
            stamps = watch(
                started_ns,
                with_flags(cpp, [*build.defines, *compiler.all_flags]),
                headers,
                searched,
                [*linked, *choreo_includes(source, own_folders(build))],
            )
            stamps = None if stamps is None else stamps | plugin_files
            return store.publish(name, built, text, stamps), text
    except OSError as error:
        raise ToolError(f"cannot build {build.source_name}: {error}") from None


def toolchain_version() -> str:
    """A digest of this compiler's files. An editable install changes but keeps its version."""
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
