"""What a run of a skeleton has done, and the hazards that it has met."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect.algebra.poly import Atom

from .instructions import Action
from .ranges import Value
from .sites import Site

_COMPARISONS_FOR_A_STEP = 8

Counters = Mapping[Atom, Value] | None


class Step:
    """An action that was performed. `after` are the steps that happen directly before it."""

    __slots__ = ("action", "after", "agent", "counters", "generation", "number")

    def __init__(self, number: int, agent: int, action: Action, counters: Counters) -> None:
        self.number, self.agent, self.action, self.counters = number, agent, action, counters
        self.after: list[Step] = []
        self.generation = -1


def past_of(steps: Iterable[Step]) -> set[Step]:
    """The steps, and all that happens before them."""
    found = set(pending := list(steps))
    for step in pending:
        pending += [earlier for earlier in step.after if earlier not in found]
        found.update(step.after)
    return found


class Misuse(Enum):
    OVERTAKEN = auto()  # the next generation can complete before this wait has ended
    EARLY = auto()  # the generation before this trigger's may still be open
    UNTRIGGERED = auto()  # a copy is bound to a generation that never completes
    UNAWAITED = auto()


class Hazard(NamedTuple):
    misuse: Misuse
    steps: tuple[Step, ...]


class Access(NamedTuple):
    """`filled` are the overlapping writes of which one run, at least, came before this read."""

    step: Step
    site: Site
    filled: int


class Journal:
    """Gives a bit to each thing whose latest run an agent may or may not be ordered after.

    With `is_kept`, it also keeps the steps and their order, and which stages were ever filled.
    """

    def __init__(self, *, is_kept: bool) -> None:
        self.is_kept = is_kept
        self.count = 0
        self.steps: list[Step] = []
        self.latest: dict[int, Step] = {}
        """By agent."""
        self.arrivals: dict[tuple[int, int], list[Step]] = {}
        """By slot and generation, the triggers and binds."""
        self.waits: dict[tuple[int, int], Step] = {}
        """By slot and agent, the latest."""
        self.hazards: dict[object, Hazard] = {}
        self.accesses: dict[int, Access] = {}
        """By bit, the latest."""
        self.unordered: dict[tuple[int, int], tuple[Access, Access]] = {}
        self.rivals: dict[Site, int] = {}
        """The bits of the sites that a site must be ordered with."""
        self.fillers: dict[Site, int] = {}
        """The bits of the first runs of those that write."""
        self.first_runs: dict[int, Site] = {}
        self._bits: dict[object, int] = {}
        self._next_bit = 1
        self._sites: dict[SSAValue, dict[Site, list[int]]] = {}
        self._neighbours: dict[Site, list[Site]] = {}

    def step(self, agent: int, action: Action, counters: Counters) -> Step:
        self.count += 1
        step = Step(self.count, agent, action, counters)
        if self.is_kept:
            self.steps.append(step)
            if previous := self.latest.get(agent):
                step.after.append(previous)
            self.latest[agent] = step
        return step

    def note(self, misuse: Misuse, *steps: Step) -> None:
        self.hazards.setdefault((misuse, *(s.action.op for s in steps)), Hazard(misuse, steps))

    def bit(self, *key: object, width: int = 1) -> int:
        """`width` keeps the following bits free."""
        if key not in self._bits:
            self._bits[key] = self._next_bit
            self._next_bit <<= width
        return self._bits[key]

    def meet(self, site: Site) -> None:
        """Find the rivals of a site that has not run before."""
        known = self._sites.setdefault(site.touch.root, {})
        known[site] = [0, 0]
        self.count += len(known) // _COMPARISONS_FOR_A_STEP
        neighbours = self._neighbours[site] = list(filter(site.is_rival_of, known))
        self.rivals[site] = sum(known[other][0] for other in neighbours)
        self.fillers[site] = sum(known[other][1] for other in neighbours)
        for other in neighbours:
            self._neighbours[other] += [site] * (other is not site)

    def site_bit(self, site: Site, filled: int) -> int:
        if (site, filled) not in self._bits:
            self._announce(site, self.bit(site, filled), self.rivals, 0)
        return self._bits[site, filled]

    def first_run_bit(self, site: Site) -> int:
        """0, but for the first run of a write."""
        if not (self.is_kept and site.touch.writes) or (site,) in self._bits:
            return 0
        self._announce(site, bit := self.bit(site), self.fillers, 1)
        self.first_runs[bit] = site
        return bit

    def _announce(self, site: Site, bit: int, masks: dict[Site, int], column: int) -> None:
        self._sites[site.touch.root][site][column] |= bit
        for other in self._neighbours[site]:
            masks[other] |= bit


def bits_of(mask: int) -> Iterable[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit
