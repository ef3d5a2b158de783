"""The proof for all sizes: every path through the skeleton, up to states that have been seen.

Trip counts are unknown, and large counters keep only their residue, so the states are finite
whenever no team runs ahead of another without bound.
"""

from __future__ import annotations

from typing import NamedTuple

from choreo_dialect.algebra.poly import Atom
from choreo_dialect.provenance import location_of

from .control import Control
from .instructions import Phase
from .journal import Journal
from .machine import Machine
from .precision import Precision
from .ranges import widened
from .sites import Site
from .skeleton import Skeleton
from .valuation import Valuation

_MOST_STEPS = 150_000
_STEPS_FOR_A_STATE = 10
_LONGEST_QUEUE = 600


class Proof(NamedTuple):
    obstacle: str | None
    """Why the events may hang or be misused. If None, they cannot."""
    unordered: list[tuple[Site, Site]]
    """Without an obstacle, all pairs of accesses but these are ordered, or apart."""


def prove(skeleton: Skeleton, *, counts_constants: bool = False) -> Proof:
    """With `counts_constants`, loops of a constant length are run in full."""
    if skeleton.may_diverge:
        return Proof("data may send the threads of a team different ways", [])
    rough = _attempt(skeleton, counts_constants, _Joined())
    if not (rough.obstacle or rough.unordered):
        return rough
    exact = _attempt(skeleton, counts_constants, _Exact())
    return rough if exact.obstacle and not rough.obstacle else exact


class _Exact:
    """Tells all states apart. Teams that never meet can know of each other in very many ways."""

    def __init__(self) -> None:
        self._seen: set[object] = set()

    def is_new(self, path: Control) -> bool:
        count = len(self._seen)
        self._seen.add((path.key(), path.machine.key()))
        return len(self._seen) > count


class _Joined:
    """States that differ only in what is known become one, in which the least is known."""

    def __init__(self) -> None:
        self._ignorance: dict[object, list[int]] = {}

    def is_new(self, path: Control) -> bool:
        earlier = self._ignorance.get(key := (path.key(), path.machine.outline()))
        self._ignorance[key] = path.machine.join(earlier)
        return self._ignorance[key] != earlier


def _attempt(skeleton: Skeleton, counts_constants: bool, states: _Exact | _Joined) -> Proof:
    journal = Journal(is_kept=False)
    obstacle = _explore(skeleton, journal, counts_constants, states)
    pairs = dict.fromkeys((a.site, b.site) for a, b in journal.unordered.values())
    return Proof(obstacle, [] if obstacle else list(pairs))


def _explore(
    skeleton: Skeleton, journal: Journal, counts_constants: bool, states: _Exact | _Joined
) -> str | None:
    precision = Precision(skeleton)
    summarised: set[Atom] = set(skeleton.variables)
    for clock in (clock for clock in skeleton.clocks if clock.is_long):
        if not (counts_constants and clock.length and clock.length.constant is not None):
            summarised |= {clock.done, clock.left}
    start = Valuation(skeleton.sizes), Machine(skeleton, journal)
    pending = [Control(skeleton, *start, is_rough=isinstance(states, _Joined))]
    while pending:
        path, journal.count = pending.pop(), journal.count + _STEPS_FOR_A_STATE
        cases, values, machine = path.advance(), path.values, path.machine
        if path.lost_at:
            return f"the slot at line {location_of(path.lost_at).line} cannot be followed"
        if journal.hazards:
            return "a slot may run ahead, or a copy may not be waited for"
        if journal.count > _MOST_STEPS or max(map(len, machine.queues)) > _LONGEST_QUEUE:
            return "its teams' loops cannot be run in step"
        if all(machine.queues):
            return "it may hang"
        if cases:
            pending += map(path.fork, reversed(cases))
        elif (move := path.tick()) is None:
            machine.end_scope(range(len(skeleton.slots)))
            if any(machine.queues) or journal.hazards:
                return "it may hang, or a copy may not be waited for"
        elif move.clock.is_long and move.phase is not Phase.LEAVE:
            for symbol in summarised.intersection(values.state):
                limits = precision.exact_below.get(symbol, 1), precision.period.get(symbol, 1)
                if (wider := widened(values.state[symbol], *limits)) != values.state[symbol]:
                    values.narrow(symbol, wider)
            if states.is_new(path):
                pending.append(path)
        else:
            pending.append(path)
    return None
