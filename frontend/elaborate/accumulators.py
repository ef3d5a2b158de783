"""An accumulator's type and shape, which come from the statements that name it, later ones too."""

from __future__ import annotations

from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from xdsl.ir import Attribute

from choreo_dialect.types import F32

from .. import syntax

_T = TypeVar("_T")
_ANY_SHAPE = (64, 8)
"""For an accumulator that nothing gives a shape: the smallest that every group can hold."""


class Weight(IntEnum):
    """Which kind of statement decides, from the strongest to the weakest."""

    STATED = 0
    PRODUCT = 1
    STORE = 2
    USE = 3
    DEFAULT = 4


class Claim(NamedTuple, Generic[_T]):
    value: _T
    weight: Weight = Weight.DEFAULT
    node: syntax.Node | None = None


class Inferred(Generic[_T]):
    """One attempt at building the function uses `settled`, which the one before has found."""

    def __init__(self, default: _T) -> None:
        self.settled = self._strongest = self._default = Claim(default)

    @property
    def value(self) -> _T:
        return self.settled.value

    def claim(self, value: _T, weight: Weight, node: syntax.Node) -> None:
        if weight < self._strongest.weight:
            self._strongest = Claim(value, weight, node)

    def declare(self, value: _T, node: syntax.Node) -> None:
        """The declaration says it, so no second attempt is needed."""
        self.settled = self._strongest = Claim(value, Weight.STATED, node)

    def settle(self) -> bool:
        """End an attempt. Tells whether the value has changed."""
        assumed, self.settled, self._strongest = self.settled, self._strongest, self._default
        return assumed.value != self.settled.value or assumed.node is not self.settled.node


class Accumulator:
    """Also describes a `frag`, and a loaded value, which is an accumulator once it is added to."""

    def __init__(self) -> None:
        self.element = Inferred[Attribute](F32)
        self.shape = Inferred[tuple[int, ...]](_ANY_SHAPE)
        self.accumulates = False
        self.as_metadata: tuple[int, int] | None = None
        """The most rows and columns that a sparse product takes from this loaded value."""
