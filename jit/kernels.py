"""The functions of one source, as attributes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from ..frontend.instance_names import instance_name
from .builds import Definition, Name, Source
from .function import Function, Overload
from .templates import Template


class Namespace:
    """`k.f` or `k["f"]` is a function, and `k.inner.f` or `k["inner::f"]` one in a namespace."""

    def __init__(self, title: str, functions: Mapping[Name, Function | Template]) -> None:
        self.__title, self.__functions = title, functions
        members: dict[str, object] = {}
        for name, function in functions.items():
            if len(self.__named(name[-1])) == 1:
                members[name[-1]] = function
        for inner in {name[0] for name in functions if len(name) > 1}:
            inside = {n[1:]: f for n, f in functions.items() if len(n) > 1 and n[0] == inner}
            members[inner] = Namespace(f"{inner} in {title}", inside)
        members.update((name[0], f) for name, f in functions.items() if len(name) == 1)
        vars(self).update(members)

    def __named(self, last: str) -> list[Name]:
        return [name for name in self.__functions if name[-1] == last]

    def __missing(self, name: str) -> str:
        if len(candidates := self.__named(name)) > 1:
            return f"`{name}` is ambiguous: {', '.join(map('.'.join, candidates))}"
        return f"{self.__title} has no Choreo function `{name}`; it has {', '.join(self) or 'none'}"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            name if name.startswith(("__", "_Namespace")) else self.__missing(name)
        )

    def __getitem__(self, name: str) -> Function | Template:
        found = self.__functions.get(tuple(name.split("::"))) or vars(self).get(name)
        if not isinstance(found, Function | Template):
            raise KeyError(self.__missing(name))
        return found

    def __iter__(self) -> Iterator[str]:
        return map("::".join, self.__functions)

    def __repr__(self) -> str:
        return f"<Choreo functions of {self.__title}: {', '.join(self)}>"


class Kernels(Namespace):
    """The texts are made when first asked for. A function of the same name hides one."""

    def __init__(self, source: Source, definitions: list[Definition]) -> None:
        overloads: dict[Name, list[Overload]] = {}
        templates = {tuple(each.name): Template(source, each) for each in source.templates}
        instances = tuple(instance_name(name[-1], [""]) for name in templates)
        for definition in (each for each in definitions if not each.name[-1].startswith(instances)):
            overloads.setdefault(definition.name, []).append(Overload(source, definition))
        functions = {name: Function(each) for name, each in overloads.items()}
        super().__init__(source.name, {**templates, **functions})
        self.__source = source

    @cached_property
    def ir(self) -> str:
        """The IR as read, before any pass."""
        from .translation import imported_ir, text_of

        return text_of(imported_ir, self.__source, self.__source.options)

    @cached_property
    def lowered_ir(self) -> str:
        """The IR after the last pass."""
        from .translation import lowered_ir, text_of

        return text_of(lowered_ir, self.__source, self.__source.options)

    @cached_property
    def cpp(self) -> str:
        """The C++, as `choreo-translate --to-cpp` prints it."""
        from .translation import cpp, text_of

        return text_of(cpp, self.__source, self.__source.options)

    @cached_property
    def cuda(self) -> str:
        """The CUDA C++ that calls with arrays on the first GPU run."""
        from .translation import cuda, text_of

        return text_of(cuda, self.__source, self.__source.gpu_options(0))
