"""The skeleton of a block: for each agent, a flat list of instructions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula
from choreo_dialect.algebra.poly import Poly, Role, Symbol

from .sites import Site, Touch

SHORT_LOOP = 8
"""A loop of at most so many trips is never summarised."""


class Clock:
    """The loops of all agents that have the same trip count, give or take a constant.

    They run in step, so that one unknown serves them all. `done + left` is always `length`.
    """

    def __init__(self, length: Poly | None) -> None:
        self.length = length
        self.most = float("inf") if length is None else length.interval[1]
        self.is_long = self.most > SHORT_LOOP
        self.done = Symbol("done", (0, float("inf")), Role.UNKNOWN)
        self.left = Symbol("left", role=Role.UNKNOWN)
        self.signals = False
        """Whether one of the loops waits or triggers."""


class Verb(Enum):
    WAIT = auto()
    TRIGGER = auto()
    BIND = auto()
    RESET = auto()
    MEET = auto()
    END = auto()  # the meeting at the end of a region
    TOUCH = auto()
    ISSUE = auto()  # of a future, whose touches follow
    FINISH = auto()
    ROTATE = auto()
    LOSE = auto()  # the agent's path depends on data from here on


class Action(NamedTuple):
    """What an agent asks of the machine. Slots are numbered through all events of the block."""

    verb: Verb
    op: Operation
    party: tuple[int, ...] = ()
    futures: tuple[SSAValue, ...] = ()
    slot: int = -1
    skips_to: int = 0
    site: Site | None = None


class Label:
    pc = -1


@dataclass(eq=False, slots=True)
class Assign:
    """Without a value, the symbol becomes unknown."""

    symbol: Symbol
    value: Poly | None


@dataclass(eq=False, slots=True)
class Branch:
    """Go on if the condition holds. A run that cannot tell may go to `unknown`."""

    op: Operation
    condition: Formula
    otherwise: Label
    unknown: Label | None = None


@dataclass(eq=False, slots=True)
class Enumerate:
    """Take each value of a short loop's length as a case: `min(n, 3)` says something about `n`."""

    value: Poly


@dataclass(eq=False, slots=True)
class Jump:
    target: Label


@dataclass(eq=False, slots=True)
class Do:
    action: Action


@dataclass(eq=False, slots=True)
class OnSlot:
    """`ordinal` is the `o` of a `wait e.at(o)`."""

    action: Action
    event: ops.EventOp
    position: Poly
    ordinal: Poly | None = None


@dataclass(eq=False, slots=True)
class OnMemory:
    action: Action
    touch: Touch


class Phase(Enum):
    ENTER = auto()
    NEXT = auto()
    LEAVE = auto()


@dataclass(eq=False, slots=True)
class Tick:
    """The agent stays here until the clock's other loops are ready, and then goes to `target`."""

    phase: Phase
    clock: Clock
    target: Label


Instruction = Assign | Branch | Enumerate | Jump | Do | OnSlot | OnMemory | Tick


def polys_read(instruction: Instruction) -> Iterator[Poly]:
    match instruction:
        case Assign(value=Poly() as value) | Enumerate(value=value):
            yield value
        case Branch():
            yield from instruction.condition.polys()
        case OnSlot():
            yield from filter(None, (instruction.position, instruction.ordinal))
        case OnMemory():
            yield from (atom.poly for atom in instruction.touch.parts)
        case Tick(phase=Phase.ENTER) if instruction.clock.length is not None:
            yield instruction.clock.length
        case _:
            pass


class Program(NamedTuple):
    code: list[Instruction]
    clocks: list[tuple[Clock, ...]]
    """For each instruction and for the end, the clocks of the loops that it is in."""
    counters: dict[Symbol, Poly]
    """The loop variables of the source, for messages."""
