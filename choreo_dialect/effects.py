"""The terms in which an op describes itself, and the questions that passes ask of any op.

A Choreo op answers through `ChoreoOp`'s members. An op of another dialect is judged by xDSL's
`MemoryEffect` traits. Whatever an op does not rule out, it is taken to do.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, Flag, auto
from typing import ClassVar, NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, get_effects

from .types import PointerType, is_spanned


class Kind(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()
    MAY_READ = auto()  # by a callee, through a pointer to const
    MAY_WRITE = auto()  # and may read: by a callee, or by an op that does not say


class Access(NamedTuple):
    """A memory access: to the element of `view` at `indices`, or without them to all of `view`."""

    op: Operation
    kind: Kind
    view: SSAValue
    indices: Sequence[SSAValue] | None = None
    limits: Sequence[SSAValue] = ()
    """If given, only elements whose indices are below these limits are accessed."""

    @property
    def writes(self) -> bool:
        return self.kind not in (Kind.READ, Kind.MAY_READ)

    @property
    def is_certain(self) -> bool:
        return self.kind not in (Kind.MAY_READ, Kind.MAY_WRITE)


class Effect(Flag):
    """What an op does besides its accesses."""

    NONE = 0
    DECLARES = auto()
    """Its result is a new object, so it may be dropped if unused, but never merged."""
    MAY_STOP = auto()
    """Control may not reach the next op, so later ops must not be hoisted above this one."""
    SYNCHRONIZES = auto()
    """It orders other threads or copies, so memory may change while it runs."""
    EXTERNAL = auto()
    """It can be observed outside the function's memory."""
    UNKNOWN = MAY_STOP | SYNCHRONIZES | EXTERNAL


class Executor(Enum):
    """Who runs an op that is inside a group or thread region."""

    THREAD = auto()
    """Each instance that reaches it."""
    PARTY = auto()
    """The instances that reach the op with the same operands run it once together, like a DMA."""
    GROUP = auto()
    """Each group runs it once, like a matrix product."""


class Described:
    """The interface of ops that describe themselves. The defaults assume the worst."""

    EFFECTS: ClassVar[Effect] = Effect.UNKNOWN
    EXECUTOR: ClassVar[Executor] = Executor.THREAD
    IS_CAST: ClassVar[bool] = False
    """Whether the result aliases the op's only operand."""

    def effects(self) -> Effect:
        """The op's effects. Override this if they depend on the op's properties."""
        return self.EFFECTS

    def accesses(self) -> Sequence[Access]:
        """Its own accesses, not those of the ops inside it."""
        assert isinstance(self, Operation)
        return _to_all_operands(self, Kind.MAY_WRITE)


def passed_memory(argument: SSAValue) -> SSAValue | None:
    """The view or pointer that `argument` passes, looking through casts."""
    while isinstance(cast := argument.owner, Operation) and getattr(cast, "IS_CAST", False):
        argument = cast.operands[0]
    return argument if is_spanned(argument.type) or isinstance(argument.type, PointerType) else None


def _to_all_operands(op: Operation, kind: Kind) -> list[Access]:
    return [Access(op, kind, view) for view in map(passed_memory, op.operands) if view is not None]


def accesses(op: Operation) -> Sequence[Access]:
    if isinstance(op, Described):
        return op.accesses()
    stated = get_effects(op)
    if stated is not None and all(effect.kind is MemoryEffectKind.READ for effect in stated):
        return _to_all_operands(op, Kind.MAY_READ) if stated else ()
    return _to_all_operands(op, Kind.MAY_WRITE)


def effects(op: Operation) -> Effect:
    if isinstance(op, Described):
        return op.effects()
    return Effect.UNKNOWN if get_effects(op) is None else Effect.NONE


def executor(op: Operation) -> Executor:
    return op.EXECUTOR if isinstance(op, Described) else Executor.THREAD


class DerivedEffects(MemoryEffect):
    """Exposes an op's accesses and effects to xDSL's own passes, such as `cse` and `dce`."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        if op.regions or effects(op) & Effect.UNKNOWN:
            return None
        found = {
            EffectInstance(kind, access.view)
            for access in accesses(op)
            for kind in (MemoryEffectKind.READ, MemoryEffectKind.WRITE)[: 1 + access.writes]
        }
        if Effect.DECLARES in effects(op):
            found.add(EffectInstance(MemoryEffectKind.ALLOC, op.results[0]))
        return found
