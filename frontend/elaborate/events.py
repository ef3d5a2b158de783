"""Events: their declarations, their slots, `trigger` and `wait`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops

from .. import syntax
from .context import Part, named
from .errors import Rejected
from .scalars import Scalars
from .spelling import spell, unparenthesized
from .values import POISON, Event, Future, Value

_MOST_SLOTS = 4096
_HIGHEST_THRESHOLD = 2**20 - 1


@dataclass(eq=False, repr=False)
class Events(Part):
    scalars: Scalars

    def declaration(self, node: syntax.DeclareEvents) -> None:
        pending = [declarator.name for declarator in node.declarators]
        try:
            threshold = self._threshold(node)
            for declarator in node.declarators:
                self.names.declare(declarator.name, self._event(declarator, threshold))
                del pending[0]
        finally:
            for name in pending:
                self.names.declare(name, POISON)

    def _threshold(self, node: syntax.DeclareEvents) -> int | None:
        if node.storage in ("global", "local"):
            self.errors.unsupported(node, f"`{node.storage} event`")
            raise Rejected
        if not self.context.levels:
            message = "an event belongs to a block, so it is declared inside `parallel`"
            self.errors.reject(node, "misplaced", message)
        if node.threshold is None:
            return None
        threshold = self.scalars.constant(node.threshold, "the count of an event")
        if not 0 < threshold <= _HIGHEST_THRESHOLD:
            message = f"the count of an event is from 1 to {_HIGHEST_THRESHOLD}, not {threshold}"
            self.errors.reject(node.threshold, "invalid-value", message)
        return threshold

    def _event(self, node: syntax.Declarator, threshold: int | None) -> Event:
        if len(node.array) > 1:
            self.errors.unsupported(node, "an array of events with several dimensions")
            raise Rejected
        length = 1
        for written in node.array:
            length = self.scalars.constant(written, "the length of an array of events")
            if not 0 < length <= _MOST_SLOTS:
                message = f"an array of events has 1 to {_MOST_SLOTS} slots, not {length}"
                self.errors.reject(written, "invalid-shape" if length < 1 else "limit", message)
        op = ops.EventOp(length, ready=node.value is not None, threshold=threshold)
        ssa = named(self.context.locate(node).insert(op).result, node.name)
        return Event(ssa, length, is_array=bool(node.array))

    def _slots_or_value(self, node: syntax.Expr) -> list[SSAValue] | Value:
        """The slots of `e`, `e[i]` or `e.at(o)`; of any other expression, its value."""
        match node := unparenthesized(node):
            case syntax.Brackets(base=syntax.Name() as base) if event := self._named(base):
                if not event.is_array:
                    self.errors.reject(node, "type-mismatch", f"{spell(base)} is not an array")
                return [self._slot(node, event, self._only_index(node, node.items))]
            case syntax.Member(base=syntax.Name() as base, name="at") if event := self._named(base):
                use = self._only_index(node, [*(node.arguments or ()), *(node.strides or ())])
                return [self._slot(node, event, use, ring=True)]
            case _:
                value = self.context.value(node)
                if not isinstance(value, Event):
                    return value
                return [self._slot(node, value, self.ir.index(i)) for i in range(value.length)]

    def _named(self, name: syntax.Name) -> Event | None:
        found = self.names.find(name.text)
        if found and isinstance(found.value, Event):
            found.mention(name)
            return found.value
        return None

    def _only_index(self, node: syntax.Expr, indices: list[syntax.Expr]) -> SSAValue:
        if len(indices) != 1:
            message = f"a slot of an event takes one index, but is given {len(indices)}"
            self.errors.reject(node, "rank-mismatch", message)
        return self.scalars.index(indices[0])

    def _slot(
        self, node: syntax.Expr, event: Event, index: SSAValue, *, ring: bool = False
    ) -> SSAValue:
        op = ops.EventSlotOp(event.ssa, index, ring=ring)
        return self.context.locate(node).insert(op).result

    def slots(self, node: syntax.Expr) -> list[SSAValue]:
        found = self._slots_or_value(node)
        if not isinstance(found, list):
            self.errors.expected("an event", found, node)
        return found

    def one_slot(self, node: syntax.Expr) -> SSAValue:
        """The slot that copies are bound to."""
        slot, *others = self.slots(node)
        if others:
            message = f"a copy is bound to one slot, but {spell(node)} has {len(others) + 1}"
            self.errors.reject(node, "type-mismatch", message)
        return slot

    def bind(self, node: syntax.Node, future: SSAValue, slot: SSAValue) -> None:
        self.context.locate(node).insert(ops.BindOp(future, slot))

    def trigger(self, node: syntax.Trigger) -> None:
        if node.after and len(node.slots) > 1:
            message = "copies are bound to one slot, so `trigger .. after` takes only one"
            self.errors.reject(node.slots[1], "type-mismatch", message)
        if node.after:
            slots = [self.one_slot(node.slots[0])]
        else:
            slots = [slot for listed in node.slots for slot in self.slots(listed)]
        for copy, future in [(copy, self.copy_future(copy)) for copy in node.after]:
            self.bind(copy, future, slots[0])
        for slot in slots:
            self.context.locate(node).insert(ops.TriggerOp(slot))

    def copy_future(self, node: syntax.Expr) -> SSAValue:
        """What may follow `after`."""
        value = self.context.value(node)
        if not isinstance(value, Future) or value.data is None:
            self.errors.expected(
                "a future of a copy" if isinstance(value, Future) else "a future", value, node
            )
        return value.handle

    def wait(self, node: syntax.Command) -> None:
        for argument in node.arguments:
            found = self._slots_or_value(argument)
            if isinstance(found, list):
                for slot in found:
                    self.context.locate(argument).insert(ops.AwaitOp(slot))
            elif isinstance(found, Future):
                self.context.locate(argument).add(ops.WaitOp, (found.handle,))
            else:
                self.errors.expected("a future or an event", found, argument)
