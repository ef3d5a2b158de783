"""What a group of futures holds at one point of the program, and on which paths."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, conjuncts, is_small
from choreo_dialect.algebra.poly import Atom, Poly, Symbol, symbols_of

from .footprints import Placement

Places = tuple[Placement, ...]
_LARGEST_FORMULA = 60
_MOST_NEEDS = 24
_MOST_SUFFICES = 100


class Status(Enum):
    EMPTY = auto()
    SYNCHRONOUS = auto()
    IN_FLIGHT = auto()
    FOLLOWED = auto()  # by an `after`, which counts as its wait but allows another
    WAITED = auto()
    UNKNOWN = auto()  # after a statement with an error


class Copy(NamedTuple):
    op: ops.AsyncOp
    source: Places
    destination: Places
    age: int = 0
    """How many iterations ago it was issued, if its place depends on the iteration."""

    def __hash__(self) -> int:
        return hash((self.op, self.age))  # layouts are dear to hash, and seldom tell more

    @property
    def symbols(self) -> frozenset[Symbol]:
        places = self.source + self.destination
        return symbols_of(p.condition for p in places).union(*(p.layout.symbols for p in places))

    def map(self, change: Callable[[Placement], Placement]) -> Copy:
        return self._replace(
            source=tuple(map(change, self.source)), destination=tuple(map(change, self.destination))
        )


class Slot(NamedTuple):
    """`storage` stands for the future's own buffer; `behind` has what it waits for by `after`."""

    status: Status
    storage: SSAValue
    copy: Copy | None = None
    behind: tuple[Copy, ...] = ()

    @property
    def copies(self) -> tuple[Copy, ...]:
        return (self.copy, *self.behind) if self.copy else ()


class Holding(NamedTuple):
    """The futures' slots, and where each `choreo.future_data` in scope has found its data."""

    slots: tuple[Slot, ...]
    data: tuple[tuple[SSAValue, Places], ...] = ()

    @property
    def in_flight(self) -> list[Copy]:
        slots = (slot for slot in self.slots if slot.status is Status.IN_FLIGHT)
        return list(dict.fromkeys(copy for slot in slots for copy in slot.copies))

    def with_slot(self, index: int, slot: Slot) -> Holding:
        return self._replace(slots=(*self.slots[:index], slot, *self.slots[index + 1 :]))

    def without(self, complete: Iterable[Copy]) -> Holding:
        """Nothing waits any longer for copies that are complete."""
        done = set(complete)
        slots = (s._replace(behind=tuple(c for c in s.behind if c not in done)) for s in self.slots)
        return self._replace(slots=tuple(slots))

    def map(self, change: Callable[[Copy], Copy]) -> Holding:
        return self._replace(
            slots=tuple(
                s._replace(copy=s.copy and change(s.copy), behind=tuple(map(change, s.behind)))
                for s in self.slots
            )
        )


class State(NamedTuple):
    """The futures can only hold this if `needs` is true, and certainly do if `suffices` is."""

    holding: Holding
    needs: Formula = TRUE
    suffices: Formula = TRUE

    def given(self, condition: Formula) -> State:
        needs, suffices = self.needs & condition, self.suffices & condition
        if len(parts := conjuncts(needs)) > _MOST_NEEDS:  # such as deep in a chain of `else if`
            needs = all_of(parts[-_MOST_NEEDS:])
        return State(self.holding, needs, suffices if is_small(suffices, _MOST_SUFFICES) else FALSE)

    def substitute(self, values: Mapping[Atom, Poly]) -> State:
        def moved(place: Placement) -> Placement:
            return Placement(
                place.layout.substitute(values), place.condition.substitute(values), place.exact
            )

        holding = self.holding.map(lambda copy: copy.map(moved))
        return State(holding, self.needs.substitute(values), self.suffices.substitute(values))


def merged(states: Iterable[State]) -> list[State]:
    """One state for each distinct holding."""
    found: dict[Holding, State] = {}
    for state in states:
        if (other := found.get(state.holding)) is not None:
            common, needs = _either(other.needs, state.needs)
            suffices = _either(other.suffices, state.suffices)[1]
            state = State(state.holding, needs or common, suffices or other.suffices)
        found[state.holding] = state
    return list(found.values())


def _either(a: Formula, b: Formula) -> tuple[Formula, Formula | None]:
    """What the two have in common, and their disjunction unless that is too large."""
    in_both = set(conjuncts(a)).intersection(conjuncts(b))
    common = all_of(part for part in conjuncts(a) if part in in_both)
    x, y = (all_of(part for part in conjuncts(f) if part not in in_both) for f in (a, b))
    either = common if x == ~y or y == ~x else common & (x | y)
    return common, either if is_small(either, _LARGEST_FORMULA) else None
