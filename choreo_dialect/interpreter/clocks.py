"""Happens-before, as vector clocks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

Vector = Mapping["Agent", int]
"""The last tick of each agent that is known. Clocks share these, so none is ever changed."""


class Agent:
    """Whatever accesses memory or orders accesses: an instance, a copy, a generation."""

    def __init__(self, ends: dict[Agent, int] | None = None) -> None:
        self.ends: dict[Agent, int] = {} if ends is None else ends
        """Ticks of other agents that come after all that this one does."""


class Stamp(NamedTuple):
    """What an agent hands on at a trigger or a barrier."""

    agent: Agent
    tick: int
    known: Vector


def merged(stamps: Iterable[Stamp]) -> Vector:
    vector: dict[Agent, int] = {}
    seen: set[int] = set()
    for agent, tick, known in stamps:
        if id(known) not in seen:
            seen.add(id(known))
            _raise_to(vector, known)
        vector[agent] = max(tick, vector.get(agent, tick))
    return vector


def joined(first: Vector, second: Vector) -> Vector:
    vector = dict(first)
    _raise_to(vector, second)
    return vector


def _raise_to(vector: dict[Agent, int], other: Vector) -> None:
    for agent, tick in other.items():
        if vector.get(agent, -1) < tick:
            vector[agent] = tick


class Clock(Agent):
    """An agent that runs statements. Its tick advances whenever it hands on a stamp."""

    def __init__(self, known: Vector, ends: dict[Agent, int] | None = None) -> None:
        super().__init__(ends)
        self.known, self.tick = known, 0

    def knows(self, agent: Agent, tick: int) -> bool:
        """Whether what `agent` did at `tick` happens before now."""
        if agent is self or self.known.get(agent, -1) >= tick or self in agent.ends:
            return True
        return any(self.knows(*end) for end in agent.ends.items())

    def stamp(self) -> Stamp:
        self.tick += 1
        return Stamp(self, self.tick - 1, self.known)

    def outlive(self, agent: Agent) -> None:
        """All that `agent` does comes before now."""
        agent.ends.setdefault(self, self.tick)


class Fork:
    """Clocks that start together, unordered, and that their parent then waits for."""

    def __init__(self, parent: Clock) -> None:
        self._parent = parent
        self._known = {**parent.known, parent: parent.tick}
        self._ends: dict[Agent, int] = {}
        self._children: list[Clock] = []

    def child(self) -> Clock:
        self._children.append(Clock(self._known, self._ends))
        return self._children[-1]

    def join(self) -> None:
        parent = self._parent
        parent.tick += 1
        self._ends[parent] = parent.tick
        learnt = [Stamp(parent, 0, c.known) for c in self._children if c.known is not self._known]
        if learnt:
            # An agent whose end is known needs no entry, which keeps vectors short in long loops.
            vector = parent.known = merged(learnt)
            parent.known = {
                agent: tick
                for agent, tick in vector.items()
                if agent is not parent and not any(parent.knows(*end) for end in agent.ends.items())
            }
