"""A factor of a contraction, as a function of the axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from choreo_dialect.algebra.formula import Formula
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.layout import Polys
from choreo_dialect.types import element_type

from .nest import inequalities


class Element(NamedTuple):
    buffer: SSAValue
    offset: Poly


class Expression(NamedTuple):
    """The pure op that gives `value`, with these for its operands."""

    value: SSAValue
    inputs: tuple[Operand, ...]


class Negation(NamedTuple):
    """For a product that is subtracted."""

    type: Attribute
    inputs: tuple[Operand]


class Operand(NamedTuple):
    """Its source, or 0 if a condition is negative. A negative guard skips the term.

    A source that is a value comes from outside the nest.
    """

    source: Element | Expression | Negation | SSAValue
    conditions: Polys = ()
    guards: Polys = ()

    @property
    def type(self) -> Attribute:
        match source := self.source:
            case Element():
                return element_type(source.buffer)
            case Expression():
                return source.value.type
            case _:
                return source.type

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.source.inputs if isinstance(self.source, Expression | Negation) else ()

    def elements(self) -> Iterator[Element]:
        if isinstance(self.source, Element):
            yield self.source
        for each in self.inputs:
            yield from each.elements()

    @property
    def offset(self) -> Poly:
        """Of the element that varies with the most."""
        offsets = (element.offset for element in self.elements())
        return max(offsets, key=lambda offset: len(offset.terms), default=ZERO)

    @property
    def forms(self) -> Polys:
        """All that varies with the axes."""
        inner = (form for each in self.inputs for form in each.forms)
        return self.offset, *self.guards, *self.conditions, *inner

    def changed(self, change: Callable[[Poly], Poly]) -> Operand:
        source = self.source
        if isinstance(source, Element):
            source = source._replace(offset=change(source.offset))
        elif isinstance(source, Expression | Negation):
            source = source._replace(inputs=tuple(each.changed(change) for each in source.inputs))
        return Operand(source, tuple(map(change, self.conditions)), tuple(map(change, self.guards)))

    def only_if(self, conditions: Sequence[Formula]) -> Operand:
        both = dict.fromkeys((*self.conditions, *inequalities(conditions)))
        return self._replace(conditions=tuple(both))
