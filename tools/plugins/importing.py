"""Importing a plug-in, with a record of the files that it is made of.

They are compiled from source: Python takes bytecode for current if the source has the same size
and was written in the same second, and a build from such code would be cached as the new one.
"""

import builtins
import os
import sys
import time
from collections.abc import Iterator, Sequence
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from traceback import walk_stack
from types import CodeType, ModuleType
from typing import Any

from ..store import Stamps, stamp, stamps_since

COMPILER = ("choreo", "choreo_dialect", "xdsl", "lark")
_STARTED_NS = time.time_ns()


class Sources:
    """The modules of one plug-in: its own package, and those beside it."""

    def __init__(self, top_name: str, folder: str) -> None:
        self.top_name, self.folder = top_name, folder
        self.read: Stamps = {}
        """Each file, as it was when it was read."""
        self.modules: dict[str, ModuleType] = {}
        self.is_loading = self.is_outdated = False

    def has(self, name: str, file: str) -> bool:
        top, path = name.partition(".")[0], os.path.join(self.folder, *name.split("."))
        is_shared = os.path.basename(self.folder) in ("site-packages", "dist-packages")
        is_near = top == self.top_name or not (is_shared or top in COMPILER)
        return is_near and file in (path + ".py", os.path.join(path, "__init__.py"))

    def replaces(self, installed: str) -> bool:
        """Whether it is another copy of the package that has this module."""
        top = installed.partition(".")[0]
        return top == self.top_name and top in self.modules and _folder_of(top) != self.folder

    def stamps(self) -> Stamps:
        """Also of the modules that the program had imported, which may be older than their file."""
        stamps: Stamps = {}
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if type(module) is ModuleType else None
            if file and file not in self.read and self.has(name, file):
                files = _with_data(file)
                stamps |= stamps_since(_STARTED_NS, files) or dict.fromkeys(files, "outdated")
        return stamps | self.read

    def load(self, name: str, file: str | None = None) -> ModuleType:
        """The module `name`, which is found as usual unless its `file` is given."""
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        invalidate_caches()
        self.is_loading = True
        try:
            if file is None:
                self._claim(self.top_name)
                return import_module(name)
            spec = spec_from_file_location(name, file, loader=_Loader(name, file, self))
            assert spec and spec.loader
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
        except BaseException:
            self.unload()
            raise
        finally:
            self.is_loading = False

    def import_statement(self, name: str, *rest: Any, **keywords: Any) -> ModuleType:
        self._claim(name.partition(".")[0])
        return __import__(name, *rest, **keywords)

    def unload(self, top: str | None = None) -> None:
        """Takes its modules, or those under one name, out of `sys.modules`."""
        for name, module in self.modules.items():
            if top in (None, name.partition(".")[0]) and sys.modules.get(name) is module:
                del sys.modules[name]
        self.modules = self.modules if top else {}

    def _claim(self, top: str) -> None:
        """Two plug-ins may each have a `helpers.py`, and each must get its own."""
        rivals = [s for s in _loaded.values() if top in s.modules and s.folder != self.folder]
        if rivals and PathFinder.find_spec(top, [self.folder]):
            for rival in rivals:
                rival.unload(top)
            sys.modules.update(
                (n, m) for n, m in self.modules.items() if n.partition(".")[0] == top
            )


_loaded: dict[tuple[str, str], Sources] = {}


def import_file(path: str) -> tuple[ModuleType, Sources]:
    """A module or a package. One inside a package is imported as a part of it."""
    file = os.path.join(path, "__init__.py") if os.path.isdir(path) else path
    folder, stem = os.path.split(os.path.splitext(file)[0])
    parts = [] if stem == "__init__" else [stem]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    sources, name = _sources(parts[0], folder), ".".join(parts)
    if len(parts) > 1 or stem == "__init__":
        if (module := sources.load(name)).__file__ != file:
            raise ImportError(f"another package has its name: {module.__file__}")
        return module, sources
    # A lone file may be called `test.py` or `math.py`, and must not replace that module.
    names = (name if n == 0 else f"choreo_plugin_{n}" for n in count())
    name = next(each for each in names if _file_of(each) in (None, file))
    return sys.modules.get(name) or sources.load(name, file), sources


def import_installed(name: str) -> tuple[ModuleType, Sources]:
    top = name.partition(".")[0]
    sources = _sources(top, _folder_of(top))
    return sources.load(name), sources


def forget_changed() -> None:
    """For a process that lives on while a plug-in is edited. Call it between compilations."""
    changed = {
        sources.folder
        for sources in _loaded.values()
        if any(stamp(path) != then for path, then in sources.read.items())
    }
    for key in [key for key, sources in _loaded.items() if sources.folder in changed]:
        sources = _loaded.pop(key)
        sources.unload()
        sources.is_outdated = True


def is_in_plugin(file: str) -> bool:
    return any(file in sources.read for sources in _loaded.values())


def _sources(top_name: str, folder: str) -> Sources:
    return _loaded.setdefault((top_name, folder), Sources(top_name, folder))


def _folder_of(top: str) -> str:
    """The folder in which Python finds a package or a module."""
    spec = _usual_spec(top, None)
    places = list(spec.submodule_search_locations or [spec.origin or ""]) if spec else [""]
    return os.path.dirname(places[0])


def _file_of(name: str) -> str | None:
    """Where the module of this name is or would be from; None if the name is free."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) or ""
    spec = _usual_spec(name, None)
    return spec.origin if spec else None if name.isidentifier() else ""


def _with_data(file: str) -> list[str]:
    """A package's code may read any file in its folder."""
    folder, name = os.path.split(file)
    names = os.listdir(folder) if name == "__init__.py" else [name]
    paths = (os.path.join(folder, name) for name in names if not name.startswith("."))
    return list(filter(os.path.isfile, paths))


def _usual_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    others = (finder for finder in sys.meta_path if finder is not _Finder)
    return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)


def _importers() -> Iterator[Sources]:
    """The plug-ins on whose behalf a module is being imported, innermost first."""
    yield from (sources for sources in _loaded.values() if sources.is_loading)
    for frame, _ in walk_stack(None):
        yield from (each for each in _loaded.values() if frame.f_code.co_filename in each.read)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (sources := next(_importers(), None)):
            return None
        beside = None if path else PathFinder.find_spec(name, [sources.folder])
        is_own = beside and sources.has(name, beside.origin or "")
        # The compiler may import from the standard library while a plug-in is running.
        comes_first = is_own and name not in sys.stdlib_module_names
        spec = beside if comes_first else _usual_spec(name, path) or beside
        if spec and spec.origin and sources.has(name, spec.origin):
            spec.loader = _Loader(name, spec.origin, sources)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, sources: Sources) -> None:
        super().__init__(name, path)
        self.sources = sources

    def exec_module(self, module: ModuleType) -> None:
        self.sources.modules[self.name] = module
        vars(module)["__builtins__"] = vars(builtins) | {
            "__import__": self.sources.import_statement
        }
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        self.sources.read |= {file: stamp(file) for file in _with_data(self.path)}
        return self.source_to_code(self.get_data(self.path), self.path)
