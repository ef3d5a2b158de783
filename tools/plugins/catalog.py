"""Every dialect, pass and target by name: Choreo's, xDSL's and those of the plug-ins."""

import inspect
import os
from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes
from xdsl.universe import XDSL_UNIVERSE, Universe
from xdsl.utils.target import Target as XdslTarget

from ...passes import registry
from ...targets import TARGETS, Target
from ..errors import ToolError
from ..store import Stamps
from ..universe import UNIVERSE
from . import importing
from .emitter import emitter_for
from .faults import blaming
from .installed import SKIP, EntryPoint, installed
from .plugin import Plugin

T = TypeVar("T")

_TARGET_MEMBERS = ("title", "flag", "optimizations", "lowerings")


class Table(Generic[T]):
    """Things of one kind, each imported when it is first asked for."""

    def __init__(self, kind: str, accept: Callable[[Any], T]) -> None:
        self.kind, self._accept = kind, accept
        self.makers: dict[str, Callable[[], T]] = {}
        self.owners: dict[str, str] = {}
        self._given: dict[str, Callable[[], Any]] = {}

    def reserve(self, owner: str, names: Iterable[str]) -> None:
        for name in names:
            if name in self.owners:
                both = f"{self.owners[name]} and {owner} both define the {self.kind} '{name}'"
                raise ToolError(f"{both}; rename one")
            self.owners[name] = owner

    def add(self, owner: str, makers: dict[str, Callable[[], Any]]) -> None:
        """One thing may come twice: from a plug-in that is installed and named, or imported."""
        new = {name: maker for name, maker in makers.items() if not self._has(name, maker)}
        self.reserve(owner, new)
        self._given |= new
        self.makers |= {name: cache(partial(self._make, name, new[name])) for name in new}

    def _has(self, name: str, maker: Callable[[], Any]) -> bool:
        return name in self._given and self._given[name]() is maker()

    def _make(self, name: str, maker: Callable[[], Any]) -> T:
        with blaming(f"cannot load the {self.kind} '{name}' of {self.owners[name]}"):
            made = maker()
            accepted = self._accept(made)
            if made.name != name:
                raise ValueError(f"it calls itself '{made.name}'")
            return accepted


class Catalog:
    def __init__(self, paths: tuple[str, ...], entry_points: tuple[EntryPoint, ...]) -> None:
        self.dialects = Table("dialect", _as_dialect)
        self.passes = Table("pass", _as_pass)
        self.targets = Table("target", _as_target)
        self.added_passes: list[str] = []
        self._sources: list[importing.Sources] = []
        self._registrations = {each.file: each.stamp for each in entry_points}
        self.dialects.reserve("Choreo", ["choreo"])
        self.dialects.add("xDSL", get_all_dialects())
        self.passes.add("Choreo", dict(registry.PASSES))
        self.passes.reserve("Choreo", registry.PIPELINES)
        self.passes.add("xDSL", get_all_passes())
        self.targets.add("Choreo", Plugin(targets=TARGETS.values()).all_targets)
        for path in paths:
            self._load_file(path)
        named = list(self._sources)
        for each in entry_points:
            if not any(sources.replaces(each.module) for sources in named):
                self._load_installed(each)

    @property
    def is_outdated(self) -> bool:
        return any(sources.is_outdated for sources in self._sources)

    def target(self, name: str) -> type[Target]:
        if name not in self.targets.makers:
            known = ", ".join(self.targets.makers)
            raise ToolError(f"there is no target '{name}'; the targets are {known}")
        return self.targets.makers[name]()

    def stamps(self) -> Stamps:
        """The files of the plug-ins that have been read so far, as they were then."""
        read = (item for sources in self._sources for item in sources.stamps().items())
        return self._registrations | dict(read)

    def _load_installed(self, entry: EntryPoint) -> None:
        owner = f"the installed plug-in {entry.name}"
        try:
            with blaming(f"cannot load {owner}"):
                module, sources = importing.import_installed(entry.module)
                found = reduce(getattr, filter(None, entry.attribute.split(".")), module)
            if not isinstance(found, Universe):
                raise ToolError(f"{owner} is neither a `Plugin` nor an xDSL `Universe`")
            self._add(owner, [found], sources)
        except ToolError as error:
            raise ToolError(f"{error}; {SKIP}={entry.name} skips it", error.output) from None

    def _load_file(self, path: str) -> None:
        owner = f"the plug-in {path}"
        if not os.path.isfile(os.path.join(path, "__init__.py") if os.path.isdir(path) else path):
            reason = "it has no __init__.py" if os.path.isdir(path) else "there is no such file"
            raise ToolError(f"cannot load {owner}: {reason}")
        with blaming(f"cannot load the plug-in {os.path.basename(path)}"):
            module, sources = importing.import_file(path)
            universes = _declared_in(module) or _defined_in(module)
        if not universes:
            raise ToolError(f"{owner} defines no `Plugin`, `Universe`, dialect, pass or target")
        self._add(owner, universes, sources)

    def _add(self, owner: str, universes: Iterable[Universe], sources: importing.Sources) -> None:
        self._sources.append(sources)
        with blaming(f"cannot load {owner}"):
            for universe in universes:
                self.dialects.add(owner, universe.all_dialects)
                self.passes.add(owner, universe.all_passes)
                self.targets.add(owner, universe.all_targets)
                self.added_passes += universe.add_passes if isinstance(universe, Plugin) else ()


def _declared_in(module: ModuleType) -> list[Universe]:
    found = (value for value in vars(module).values() if isinstance(value, Universe))
    return [each for each in found if each not in (XDSL_UNIVERSE, UNIVERSE)]


def _defined_in(module: ModuleType) -> list[Universe]:
    """All that a module without a `Plugin` has at its top level, and is not the compiler's own."""

    def is_new(kind: type) -> bool:
        return kind.__module__.partition(".")[0] not in importing.COMPILER

    values = list({id(value): value for value in vars(module).values()}.values())
    classes = [each for each in values if isinstance(each, type) and "name" in vars(each)]
    dialects = (each for each in values if isinstance(each, Dialect))
    plugin = Plugin(
        dialects=(
            each for each in dialects if any(map(is_new, (*each.operations, *each.attributes)))
        ),
        passes=(each for each in classes if issubclass(each, ModulePass) and is_new(each)),
        targets=(
            each for each in classes if issubclass(each, Target | XdslTarget) and is_new(each)
        ),
    )
    return [plugin] if plugin.all_dialects or plugin.all_passes or plugin.all_targets else []


def _as_dialect(made: object) -> Dialect:
    if not isinstance(made, Dialect):
        raise TypeError(f"{made!r} is no xDSL Dialect")
    return made


def _as_class(made: object, base: type[T]) -> type[T]:
    if not (isinstance(made, type) and issubclass(made, base)):
        raise TypeError(f"{made!r} is no subclass of {base.__name__}")
    if inspect.isabstract(made):
        missing = cast(frozenset[str], vars(made)["__abstractmethods__"])
        raise TypeError(f"{made.__name__} lacks {', '.join(sorted(missing))}")
    return made


def _as_pass(made: object) -> type[ModulePass]:
    return _as_class(made, ModulePass)


def _as_target(made: object) -> type[Target]:
    if isinstance(made, type) and issubclass(made, XdslTarget):
        return emitter_for(_as_class(made, XdslTarget))
    target = _as_class(cast(object, made), Target)
    if missing := [member for member in _TARGET_MEMBERS if not hasattr(target, member)]:
        raise TypeError(f"{target.__name__} lacks {', '.join(missing)}")
    return target


_catalogs: dict[object, Catalog] = {}


def catalog_for(paths: tuple[str, ...]) -> Catalog:
    """With the installed plug-ins, and those in the files `paths`."""
    key = tuple(map(os.path.abspath, paths)), tuple(installed())
    if key not in _catalogs or _catalogs[key].is_outdated:
        _catalogs[key] = Catalog(*key)
    return _catalogs[key]
