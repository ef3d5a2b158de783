"""Tracing a stored value back to the integers that decide it."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly, Role
from choreo_dialect.types import is_integer

from .dependence import Dependence
from .effects import Access
from .footprints import Footprint
from .values import ValueFlow, is_data

_MOST_VALUES = 400


class Traces(NamedTuple):
    """If two writes differ in one of these, their values may differ.

    `direct` ones are in terms of the write's own iteration; `stored` ones came through memory
    from some other.
    """

    direct: list[Poly]
    stored: list[Poly]


class Tracer:
    def __init__(self, flow: ValueFlow, dependence: Dependence, level: int) -> None:
        self.flow, self.dependence, self.level = flow, dependence, level

    def traces(self, access: Access, footprint: Footprint) -> Traces:
        self._found = Traces([], [])
        self._seen: set[SSAValue] = set()
        op = access.op
        if (
            isinstance(op, ops.DmaOp)
            and (source := self._copied_element(op, footprint)) is not None
        ):
            self._found.direct.append(source)
        else:
            self._write(op, self._found.direct)
        return Traces(*([poly for poly in polys if _is_plain(poly)] for polys in self._found))

    def _private_writes(self, view: SSAValue) -> list[Operation]:
        roots = (r for r in self.flow.aliases.roots(view) if self.dependence.owners(r) & self.level)
        return [a.op for root in roots for a in self.flow.accesses.get(root, ()) if a.writes]

    def _copied_element(self, op: ops.DmaOp, footprint: Footprint) -> Poly | None:
        """Where the element comes from, if it has only been copied, whole tile by whole tile."""
        while op.is_plain and len(footprint.indices) == len(self.flow.layout(op.source).sizes):
            writes = self._private_writes(op.source)
            if not writes:
                return self.flow.layout(op.source).address(footprint.indices)
            earlier = writes[0]
            if (
                len(writes) > 1
                or not isinstance(earlier, ops.DmaOp)
                or earlier.destination is not op.source
            ):
                break
            if (
                self.flow.structure.position[earlier] >= self.flow.structure.position[op]
                or earlier.parent is not op.parent
            ):
                break
            op = earlier
        return None

    def _write(self, op: Operation, into: list[Poly]) -> None:
        if isinstance(op, ops.StoreOp | ops.FillOp):
            self._value(op.value, into)
        elif isinstance(op, ops.DmaOp):
            self._memory(op.source, self.flow.layout(op.source).start, into)
            for value in op.pad_operands:
                self._value(value, into)

    def _memory(self, view: SSAValue, offset: Poly, into: list[Poly]) -> None:
        into.append(offset)
        if view not in self._seen:
            self._seen.add(view)
            for write in self._private_writes(view):
                self._write(write, self._found.stored)

    def _value(self, value: SSAValue, into: list[Poly]) -> None:
        if value in self._seen or len(self._seen) > _MOST_VALUES:
            return
        self._seen.add(value)
        op = value.owner
        if is_integer(value.type) and _is_plain(poly := self.flow.poly(value)):
            into.append(poly)
        elif isinstance(op, ops.LoadOp):
            self._memory(
                op.view, self.flow.layout(op.view).address(self.flow.polys(op.indices)), into
            )
        elif isinstance(op, ops.IfOp):
            for operand in (op.condition, *op.outcomes):
                self._value(operand, into)
        elif isinstance(
            op, ops.BinaryOp | ops.UnaryOp | ops.CastOp | ops.CompareOp | ops.ChooseOp | ops.MathOp
        ):
            for operand in op.operands:
                self._value(operand, into)


def _is_plain(poly: Poly) -> bool:
    """Whether counters and scalar arguments alone decide `poly`."""
    return all(s.role in (Role.COUNTER, Role.ARGUMENT) and not is_data(s) for s in poly.symbols)
