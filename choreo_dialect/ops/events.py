"""Events, by which the teams of a block wait for each other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)

from ..algebra.atoms import remainder
from ..algebra.formula import ge, lt
from ..algebra.poly import Poly
from ..attributes import Integers, Number, Word
from ..effects import Access, Effect, Kind
from ..obligations import MOOT, Obligation
from ..provenance import view_name
from ..types import BOOL, EVENT_SLOT, FUTURE, INDEX, EventType, SpannedType
from .base import ChoreoOp, PureOp, Shareable, flag, require
from .transfers import WaitLikeOp

if TYPE_CHECKING:
    from ..symbolic import Symbolic


@irdl_op_definition
class EventOp(Shareable):
    """Declare fresh event slots, one set for each block. A lone event is an array of one.

    `ready` makes generation 0 complete. `threshold` is the N of `event<N>`. `per` is as on
    `choreo.alloc`. Lowering sets `arrivals`, the weight of triggers that completes a generation of
    each slot, and on a CPU `threads`, how many count their waits. On a GPU its mbarriers are `in`
    a buffer, which for a `counted` event also has a count of the arrivals at each slot. With
    `cluster N`, a trigger counts in each block of its cluster, of which there are N or one.
    """

    name = "choreo.event"
    memory = opt_operand_def(SpannedType)
    counted = opt_prop_def(UnitAttr)
    ready = opt_prop_def(UnitAttr)
    threshold = opt_prop_def(Number)
    per = opt_prop_def(Word)
    arrivals = opt_prop_def(Integers)
    threads = opt_prop_def(Number)
    cluster = opt_prop_def(Number)
    result = result_def(EventType)
    assembly_format = (
        "(`ready` $ready^)? (`threshold` $threshold^)? (`per` $per^)? (`arrivals` $arrivals^)?"
        " (`threads` $threads^)? (`counted` $counted^)? (`cluster` $cluster^)?"
        " (`in` $memory^)? attr-dict `:` type($result)"
    )
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    def __init__(self, length: int, *, ready: bool = False, threshold: int | None = None) -> None:
        given = None if threshold is None else Number.of(threshold)
        super().__init__(
            operands=[None],
            result_types=[EventType(length)],
            properties={"ready": flag(ready), "threshold": given},
        )

    def touch(self, op: Operation, kind: Kind) -> list[Access]:
        """What `op` does to the event's memory, once it has some."""
        return [Access(op, kind, memory) for memory in self.operands]

    def accesses(self) -> Sequence[Access]:
        return self.touch(self, Kind.WRITE)

    @property
    def length(self) -> int:
        return self.result.type.data

    def verify_(self) -> None:
        self.require_level()
        require(self.length > 0, "expected at least one slot")
        require(not self.threshold or self.threshold.value > 0, "the threshold must be positive")
        require(
            not self.arrivals or len(self.arrivals.data) == self.length, "expected a count a slot"
        )


@irdl_op_definition
class EventSlotOp(PureOp):
    """`e[index]`, or with `ring` `e.at(index)`: the slot `index % length`.

    A wait on the latter skips ahead to generation `index / length`.
    """

    name = "choreo.event_slot"
    event = operand_def(EventType)
    index = operand_def(INDEX)
    ring = opt_prop_def(UnitAttr)
    result = result_def(EVENT_SLOT)
    assembly_format = "$event `[` $index `]` (`ring` $ring^)? attr-dict"

    def __init__(self, event: SSAValue, index: SSAValue, *, ring: bool = False) -> None:
        super().__init__(
            operands=[event, index], result_types=[EVENT_SLOT], properties={"ring": flag(ring)}
        )

    @property
    def declaration(self) -> EventOp:
        assert isinstance(self.event.owner, EventOp)
        return self.event.owner

    def position(self, meaning: Symbolic) -> Poly:
        """Which slot of the array it is."""
        index = meaning.poly(self.index)
        return remainder(index, self.declaration.length) if self.ring else index

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        index, length = meaning.poly(self.index), self.declaration.length
        message = ["there is no slot ", index, f" in {view_name(self.event)}, which has {length}"]
        yield Obligation(ge(index, 0), "out-of-bounds", message)
        yield MOOT if self.ring else Obligation(lt(index, length), "out-of-bounds", message)

    def verify_(self) -> None:
        require(isinstance(self.event.owner, EventOp), "expected a choreo.event")


def slot_of(slot: SSAValue) -> EventSlotOp:
    assert isinstance(slot.owner, EventSlotOp)
    return slot.owner


class SignalOp(ChoreoOp):
    """A trigger or wait, by each thread that reaches it. Group or block code acts for all.

    Lowering may add `for`, with the first thread and the number of threads that the op acts for.
    """

    slot = operand_def(EVENT_SLOT)
    threads = var_operand_def(INDEX)
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, slot: SSAValue, threads: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[slot, threads])

    def accesses(self) -> Sequence[Access]:
        return self.event.touch(self, Kind.READ if isinstance(self, AwaitOp) else Kind.WRITE)

    @property
    def event(self) -> EventOp:
        return slot_of(self.slot).declaration

    def verify_(self) -> None:
        require(isinstance(self.slot.owner, EventSlotOp), "expected a choreo.event_slot")
        require(len(self.threads) in (0, 2), "expected the first thread and their number")


@irdl_op_definition
class TriggerOp(SignalOp):
    """Arrive at the slot's next generation, which completes once all its triggerers arrive."""

    name = "choreo.trigger"
    assembly_format = "$slot (`for` $threads^)? attr-dict"


@irdl_op_definition
class AwaitOp(SignalOp):
    """Block until the next generation that this thread has not yet waited for is complete."""

    name = "choreo.await"
    assembly_format = "$slot (`for` $threads^)? attr-dict"


@irdl_op_definition
class BindOp(WaitLikeOp):
    """Make a generation wait for this copy: the one that the slot's next trigger arrives at.

    It counts as the wait for the future, but the data is ready only after a wait for the slot.
    """

    name = "choreo.bind"
    future = operand_def(FUTURE)  # again, as xDSL puts inherited operands last
    slot = operand_def(EVENT_SLOT)
    assembly_format = "$future `to` $slot attr-dict"

    def __init__(self, future: SSAValue, slot: SSAValue) -> None:
        super().__init__(operands=[future, slot])

    def verify_(self) -> None:
        require(isinstance(self.slot.owner, EventSlotOp), "expected a choreo.event_slot")


@irdl_op_definition
class ResetOp(ChoreoOp):
    """Reinitialise an event whose declaration has been hoisted out of a loop.

    All the event's users run this between two barriers, and `leads` is true for exactly one.
    """

    name = "choreo.reset"
    event = operand_def(EventType)
    leads = operand_def(BOOL)
    assembly_format = "$event `leads` $leads attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, event: SSAValue, leads: SSAValue) -> None:
        super().__init__(operands=[event, leads])

    def accesses(self) -> Sequence[Access]:
        assert isinstance(self.event.owner, EventOp)
        return self.event.owner.touch(self, Kind.WRITE)
