"""What a name or an expression can denote."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Attribute, BlockArgument, SSAValue

from choreo_dialect.types import ALIASES, INT, SCALARS, Spanned, scalar, spanned

from .. import syntax
from .accumulators import Accumulator


class Scalar(NamedTuple):
    ssa: SSAValue


class Variable(NamedTuple):
    """An assignable scalar: a buffer of rank 0."""

    buffer: SSAValue


class Tuple(NamedTuple):
    ssa: SSAValue
    is_shape: bool


class Bounded(NamedTuple):
    """A bounded integer, or with several components a bounded tuple, and its type as a number."""

    components: tuple[SSAValue, ...]
    type: Attribute = INT


class Twins:
    """The `with` components that `where` ties into one variable, and their current loop."""

    def __init__(self) -> None:
        self.running: tuple[Component, SSAValue] | None = None


class Component:
    def __init__(self, declared: SSAValue) -> None:
        self.declared = declared
        self.twins = Twins()


class WithVariable(NamedTuple):
    components: tuple[Component, ...]


class View(NamedTuple):
    """A buffer or view. The first `array_rank` dimensions index an array of buffers."""

    ssa: SSAValue
    array_rank: int = 0


class Contents:
    """What is known of the destinations of a future that is assigned again or swapped."""

    def __init__(self) -> None:
        self.assigned: list[Spanned] = []
        self.group = [self]

    def join(self, other: Contents) -> None:
        if other.group is not self.group:
            merged = self.group + other.group
            for member in merged:
                member.group = merged

    @property
    def types(self) -> list[Spanned]:
        return [type for member in self.group for type in member.assigned]

    @property
    def common_type(self) -> Spanned | None:
        types = self.types
        if len({(type.element, type.rank) for type in types}) != 1:
            return None
        axes = zip(*(type.dims for type in types), strict=True)
        return types[0]._replace(dims=tuple(d[0] if len(set(d)) == 1 else None for d in axes))


class Future(NamedTuple):
    """`data` is the destination if there is only ever one, and None for a product."""

    handle: SSAValue
    data: SSAValue | Contents | Selection | None


class Selection(NamedTuple):
    position: SSAValue
    options: tuple[Future, ...]


class Event(NamedTuple):
    ssa: SSAValue
    length: int
    is_array: bool


class Fragment(NamedTuple):
    """An accumulator, a loaded value or a `frag`. `array_rank` dimensions index an array."""

    ssa: SSAValue
    facts: Accumulator
    array_rank: int = 0
    is_part: bool = False
    """Whether it is a view of the fragment, which can only be read."""


class Stream(NamedTuple):
    parameter: BlockArgument


class Poison:
    """The result of an error that has been reported."""


POISON = Poison()
Value = Scalar | Tuple | Bounded | View | Future | Event | Fragment | Stream | Poison
Binding = Value | Variable | WithVariable


def named_type(name: str) -> Attribute | None:
    info = SCALARS.get(ALIASES.get(name, name))
    return info and info.type


def type_name(type: Attribute) -> str:
    return info.name if (info := scalar(type)) else "value from C++"


def describe(value: Binding) -> str:
    """For messages: "but `x` is a future"."""
    match value:
        case Scalar():
            return (
                "a plain int"
                if value.ssa.type == INT
                else f"a scalar ({type_name(value.ssa.type)})"
            )
        case Variable():
            return f"a scalar ({type_name(spanned(value.buffer).element)})"
        case Tuple():
            return "a shape" if value.is_shape else "a tuple"
        case Bounded() | WithVariable():
            return "a bounded " + ("integer" if len(value.components) == 1 else "tuple")
        case View():
            return "an array of buffers" if value.array_rank else "a buffer"
        case Event():
            return "an array of events" if value.is_array else "an event"
        case Fragment() if value.array_rank:
            return "an array of accumulators"
        case Fragment() if value.is_part:
            return "a part of a fragment"
        case Fragment() if isinstance(value.facts.shape.settled.node, syntax.Type):
            return "a fragment"
        case Stream():
            return "a stream"
        case Fragment():
            return "an accumulator" if value.facts.accumulates else "a loaded value"
        case Future(data=None):
            return "the future of a product"
        case _:
            return "a future"
