"""A Choreo template as a Python callable, which builds each instance when it is first called."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy

from choreo_dialect.scalar_table import ROWS

from ..frontend.instance_names import instance_name
from .builds import Source
from .elements import numpy_name
from .errors import ArgumentError
from .function import Function, Overload
from .signatures import TemplateSignature

_ELEMENTS = {
    word: name for name in reversed(ROWS) if name != "tf32" for word in (name, numpy_name(name))
} | {"tf32": "tf32"}
_PYTHON_NUMBERS: dict[type, str] = {bool: "bool", int: "s32", float: "f32"}


class Template:
    """Types and extents are deduced from the arrays. Keywords give the other `parameters`."""

    def __init__(self, source: Source, signature: TemplateSignature) -> None:
        self._source, self._signature = source, signature
        self._instances: dict[tuple[str | int, ...], Function] = {}
        self.parameters = tuple(name for name, _, _ in signature.parameters)
        self.__name__ = signature.name[-1]

    def __repr__(self) -> str:
        return f"<Choreo template {self.__name__}<{', '.join(self.parameters)}>>"

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        function = self.instance(*arguments, **named)
        return function(*arguments, **{k: v for k, v in named.items() if k not in self.parameters})

    def instance(self, /, *arguments: Any, **named: Any) -> Function:
        """The function that this call would run. Arguments that tell nothing may be left out."""
        deduced = dict(reversed(list(self._deductions(arguments, named))))
        values = tuple(
            self._value(name, type, named.get(name, deduced.get(name, default)))
            for name, type, default in self._signature.parameters
        )
        if values not in self._instances:
            self._instances[values] = self._build(values)
        return self._instances[values]

    def _deductions(
        self, arguments: Sequence[object], named: Mapping[str, object]
    ) -> Iterator[tuple[str | None, object]]:
        """Arrays come first, so that `scale(x, 2)` takes its type from `x`."""
        scalars: list[tuple[str, object]] = []
        for position, (name, word, dims) in enumerate(self._signature.patterns):
            given: object = named.get(name or "")
            given = arguments[position] if position < len(arguments) else given
            if dims and hasattr(given, "dtype"):
                yield word, getattr(given, "dtype")  # noqa: B009
                yield from zip(dims, getattr(given, "shape", ()), strict=False)
            elif found := getattr(given, "dtype", None) or _PYTHON_NUMBERS.get(type(given)):
                scalars.append((word, found))
        yield from scalars

    def _value(self, name: str, type: str, given: Any) -> str | int:
        if given is None:
            message = f"the arguments do not tell `{name}`; give it as a keyword"
        elif type and isinstance(given, Integral):
            return int(given)
        elif not type and (element := _element(given)):
            return element
        else:
            message = (
                f"`{name}` must be {'an integer' if type else 'an element type'}, not {given!r}"
            )
        raise ArgumentError(f"{self.__name__}(): {message}", name)

    def _build(self, values: Sequence[str | int]) -> Function:
        symbol = instance_name(self.__name__, values)
        spelling = f"{self.__name__}<{', '.join(map(str, values))}>"
        source = self._source.with_instance(spelling, symbol)
        wanted = (*self._signature.name[:-1], symbol)
        found = [each for each in source.load() if each.name == wanted]
        if not found:
            raise ArgumentError(f"{self.__name__}(): there is no instance {spelling}")
        signature = found[0].signature._replace(name=spelling)
        return Function([Overload(source, found[0]._replace(signature=signature))])


def _element(given: Any) -> str | None:
    """Of a name, or of a type of NumPy or PyTorch."""
    word = numpy.dtype(given).name if isinstance(given, type) else str(given)
    return _ELEMENTS.get(word.removeprefix("torch."))
