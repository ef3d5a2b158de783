"""What Python must know of a Choreo function. It is cached with the build, and needs no IR."""

import json
from typing import Any, NamedTuple

ENTRY = "co_jit_entry_{}"
SCOPE = "co_jit_scope_{}"
"""The C functions for the n-th function of a file: one calls it, one tells its namespace."""

Term = int | list[Any]
"""A formula in a function's arguments: a constant, or an operation and its operands."""


class Type(NamedTuple):
    """A buffer, or without `dims` a scalar. An extent is a constant, a name, or None for any."""

    element: str
    dims: tuple[int | str | None, ...] = ()

    def __str__(self) -> str:
        if not self.dims:
            return "int" if self.element == "s32" else self.element
        return f"{self.element} [{', '.join('?' if d is None else str(d) for d in self.dims)}]"


class Parameter(NamedTuple):
    name: str | None
    type: Type
    written: bool

    def __str__(self) -> str:
        return f"{self.type} {self.name}" if self.name else str(self.type)


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    results: tuple[Type, ...]
    """The element of a single one may also be "auto", where only C++ knows."""
    prints: bool
    extents: tuple[Term | None, ...] = ()
    """Those of all results, one after the other. None is one that only a run finds."""

    def __str__(self) -> str:
        results = ", ".join(map(str, self.results)) or "void"
        results = f"{{{results}}}" if len(self.results) > 1 else results
        return f"{results} {self.name}({', '.join(map(str, self.parameters))})"

    def is_like(self, other: "Signature") -> bool:
        """Whether a call that was checked against `other` suits this one too."""
        return (self.parameters, self.results) == (other.parameters, other.results)

    def label(self, position: int) -> str:
        """What a message calls a parameter."""
        name = self.parameters[position].name
        return f"`{name}`" if name else f"argument {position + 1}"


class TemplateSignature(NamedTuple):
    name: list[str]
    """After those of its namespaces."""
    parameters: list[tuple[str, str, str | int | None]]
    """Each has a name, the type of a number or else "", and perhaps a default."""
    patterns: list[tuple[str | None, str, list[str | None]]]
    """For each parameter of the function: its name, its type's, and the extents that are names."""


class Manifest(NamedTuple):
    signatures: list[Signature]
    refusals: list[str]
    """For each function, the errors for which it is left out of the library, if it is."""
    warnings: str
    templates: list[TemplateSignature]

    def encode(self) -> str:
        return json.dumps(self)

    @classmethod
    def decode(cls, text: str) -> "Manifest":
        functions, refusals, warnings, templates = json.loads(text)
        signatures = [
            Signature(
                name,
                tuple(Parameter(n, Type(e, tuple(d)), w) for n, (e, d), w in parameters),
                tuple(Type(element, tuple(dims)) for element, dims in results),
                prints,
                tuple(extents),
            )
            for name, parameters, results, prints, extents in functions
        ]
        return cls(signatures, refusals, warnings, [TemplateSignature(*t) for t in templates])
