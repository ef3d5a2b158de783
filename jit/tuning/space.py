"""What is tuned: a function, and the macros, template values and options to try it with."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, cast

from ...tools.dependencies import choreo_includes, included_files
from ...tools.toolchain import build_for
from .. import compile
from ..errors import ArgumentError
from ..function import Function
from ..settings import Settings, options_from

Candidate = dict[str, Any]
Space = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
OPTIONS = ("pipeline", "stages", "persistent", "band", "multicast")
"""The names in a space that are options of the compiler."""

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<([^>]*)>")
_DECLARED = re.compile(r"\w\s+(\w+)\s*(?:=[^,]*)?(?:,|$)")


def candidates_in(space: Space, where: Callable[[Candidate], object] | None) -> list[Candidate]:
    if isinstance(space, Mapping):
        axes = cast(Mapping[str, object], space)
        combinations = product(*map(_as_list, axes.values()))
        listed = [dict(zip(axes, values, strict=True)) for values in combinations]
    else:
        given = _as_list(space)
        if not all(isinstance(each, Mapping) for each in given):
            raise TypeError(
                "a space is a dict of lists, such as {'N': [8, 16]}, or a list of dicts"
            )
        listed = list(map(dict[str, Any], given))
    for name, value in (pair for candidate in listed for pair in candidate.items()):
        if not str(name).isidentifier():
            raise ValueError(f"{name!r} is not the name of a macro, template parameter or option")
        if not isinstance(value, int | float | str | None):
            raise TypeError(f"a value of {name} must be a number or a string, not {value!r}")
    kept = {repr(each): each for each in listed if where is None or where(dict(each))}
    if not kept:
        raise ValueError("the space has no candidate" + " that `where` accepts" * bool(listed))
    return list(kept.values())


def _as_list(values: Any) -> list[Any]:
    """A single value is a list of one, and NumPy's numbers become Python's."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    is_single = isinstance(values, str) or not hasattr(values, "__iter__")
    return [values] if is_single else list(values)


def spelled(candidate: Candidate) -> str:
    return " ".join(f"{name}={value}" for name, value in candidate.items()) or "the defaults"


class Recipe(NamedTuple):
    """All that any process needs to build one candidate."""

    data: bytes
    name: str
    function: str
    settings: Settings
    template_values: Candidate
    is_reference: bool = False
    """Then it takes only those of the values that it has parameters for."""

    def kernel(self, arguments: Sequence[object], named: Mapping[str, object]) -> Function:
        """The arguments only serve to deduce a template's types and extents."""
        found = compile(self.data, name=self.name, **self.settings)[self.function]
        own = () if isinstance(found, Function) else found.parameters
        if not self.is_reference and (others := self.template_values.keys() - own):
            raise ArgumentError(f"`{min(others)}` is another template's parameter, not this one's")
        if isinstance(found, Function):
            return found
        values = {name: value for name, value in self.template_values.items() if name in own}
        return found.instance(*arguments, **named, **values)


class Subject:
    """A function of a source file, with the options that all its candidates share."""

    def __init__(self, data: bytes, name: str, function: str, settings: Settings) -> None:
        self.data, self.function = data, function
        # Tuning starts at a call, when the process may be in another folder.
        self.name = os.path.abspath(name)
        options = options_from(settings)
        folders = tuple(map(os.path.abspath, options.include_dirs))
        self.options = options._replace(include_dirs=folders)
        self.settings = settings.copy()
        for listed in ("defines", "include_dirs", "warnings", "plugins", "add_passes"):
            self.settings[listed] = getattr(self.options, listed)
        if "machine" in settings:
            self.settings["machine"] = os.path.abspath(settings["machine"])
        searched = build_for(self.name, self.options).include_dirs
        self.headers = sorted(included_files(data, searched) | choreo_includes(data, searched))
        text = b"\n".join([data, *map(_contents, self.headers)]).decode(errors="replace")
        self._code = _COMMENT.sub(" ", text)
        # No macro can have such a name: it would replace the parameter in its own declaration.
        heads = _TEMPLATE_HEAD.findall(self._code)
        self.template_names = {name for head in heads for name in _DECLARED.findall(head)}

    def recipe(self, candidate: Candidate) -> Recipe:
        options = {name: value for name, value in candidate.items() if name in OPTIONS}
        rest = {name: value for name, value in candidate.items() if name not in OPTIONS}
        values = {name: value for name, value in rest.items() if name in self.template_names}
        macros = {name: value for name, value in rest.items() if name not in values}
        fixed = (each for each in self.options.defines if each.partition("=")[0] not in macros)
        defines = (*fixed, *options_from({"defines": macros}).defines)
        settings = cast(Settings, {**self.settings, **options, "defines": defines})
        return Recipe(self.data, self.name, self.function, settings, values)

    def validate(self, candidates: Sequence[Candidate]) -> None:
        """Raises for an option that is out of range, and warns of a name that looks misspelt."""
        for candidate in candidates:
            options_from(self.recipe(candidate).settings)
        words = {*re.findall(r"\w+", " ".join([self._code, *self.options.defines])), *OPTIONS}
        for name in sorted({name for candidate in candidates for name in candidate} - words):
            if not name.startswith("CHOREO_"):  # The runtime's headers read these.
                file = os.path.basename(self.name)
                warnings.warn(f"`{name}` is tuned, but {file} never uses it", stacklevel=4)


def _contents(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:  # If the file needs it, the build says so.
        return b""
