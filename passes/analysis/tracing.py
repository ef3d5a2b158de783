"""Tracing a stored value back to the integers that decide it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol
from choreo_dialect.effects import Access, Kind
from choreo_dialect.materialize import source_of
from choreo_dialect.types import is_integer

from .footprints import Footprint, Placement, element_of, elements_view, footprints
from .uniformity import Dependence
from .values import ValueFlow
from .witness import is_data

_MOST_STEPS = 400
_ARITHMETIC = (ops.BinaryOp, ops.UnaryOp, ops.CastOp, ops.CompareOp, ops.ChooseOp, ops.MathOp)

Binding = Mapping[Atom, Poly] | None
"""The iteration of an earlier write that made the element being traced, if that is known."""


class Trace(NamedTuple):
    """Two writes with the same `recipe` and equal `exact` store equal values, `loose` aside.

    `exact` is in terms of the write's own element and iteration. `loose` came through private
    memory from an iteration that could not be worked out.
    """

    recipe: list[object]
    exact: list[Poly]
    loose: list[Poly]


class Tracer:
    def __init__(self, flow: ValueFlow, dependence: Dependence, level: int) -> None:
        self.flow, self.dependence, self.level = flow, dependence, level

    def trace(self, write: Access, footprint: Footprint) -> Trace:
        self._found = Trace([], [], [])
        self._seen: set[object] = {write.op}
        self._write(write, footprint, {})
        if (
            isinstance(op := write.op, ops.DmaOp) and op.amounts
        ):  # one's border meets another's data
            self._note(self.flow.layout(op.source).start, {})
        return self._found

    def _note(self, poly: Poly, binding: Binding) -> None:
        if binding is not None and _is_plain(bound := poly.substitute(binding)):
            self._found.exact.append(bound)
        elif binding is None and _is_plain(poly):
            self._found.loose.append(poly)

    def _is_new(self, step: object) -> bool:
        is_new = step not in self._seen and len(self._seen) < _MOST_STEPS
        self._seen.add(step)
        return is_new

    def _write(self, write: Access, footprint: Footprint, binding: Binding) -> None:
        op = write.op
        if isinstance(op, ops.StoreOp | ops.FillOp):
            self._value(op.value, binding)
        elif isinstance(op, ops.DmaOp):
            indices = None
            if footprint.exact and not op.amounts and elements_view(write) is write.view:
                indices = [
                    index for _, index in sorted(zip(op.order, footprint.indices, strict=True))
                ]
            self._read(Access(op, Kind.READ, op.source), indices, binding if indices else None)
            for value in op.pad_operands:
                self._value(value, binding)

    def _read(self, read: Access, indices: Sequence[Poly] | None, binding: Binding) -> None:
        flow = self.flow
        place = Placement(flow.layout(read.view))
        element = element_of(flow, place, flow.structure.position[read.op], indices)
        roots = flow.aliases.roots(read.view)
        private = [root for root in roots if self.dependence.owners(root) & self.level]
        if not private:
            self._found.recipe.append(element.root)
            self._note(element.offset, binding)
        else:  # an instance that picks its own element, as opposed to its own place in a tile
            chosen = element.offset.symbols
            if chosen and all(map(self._is_instance, chosen)):
                self._note(element.offset, binding)
        for root in private:
            for write in (w for w in flow.writes[root][:_MOST_STEPS] if self._is_new(w.op)):
                for written in footprints(flow, write)[:1]:
                    self._write(write, written, self._making(written, element, binding))

    def _making(self, written: Footprint, wanted: Footprint, binding: Binding) -> Binding:
        """The values of the counters for which `written` is the element `wanted`."""
        if binding is None or written.space is None or written.space != wanted.space:
            return None
        structure, solution = self.flow.structure, dict[Atom, Poly]()
        for here, there in zip(written.coordinates, wanted.coordinates, strict=True):
            unknown = [
                symbol
                for symbol in here.symbols - solution.keys()
                if symbol.role is Role.COUNTER
                and structure.definition(symbol) > structure.definition(written.root)
                and not self._is_instance(symbol)
            ]
            if unknown:
                slope, rest = here.split(unknown[0]) or (None, here)
                if len(unknown) > 1 or slope not in (1, -1) or unknown[0] in rest.symbols:
                    return None
                solution[unknown[0]] = (
                    there.substitute(binding) - rest.substitute(solution)
                ) * slope
            elif here.constant is None and here != there.substitute(binding):
                return None
        return solution

    def _is_instance(self, symbol: Symbol) -> bool:
        """Whether it is a variable of the region, or of one around it."""
        region = value.owner.parent_op() if (value := source_of(symbol)) else None
        return isinstance(region, ops.ParallelOp) and region.at_level <= self.level

    def _value(self, value: SSAValue, binding: Binding) -> None:
        op = value.owner
        if is_integer(value.type) and _is_plain(poly := self.flow.poly(value)):
            self._note(poly, binding)
        elif not self._is_new(value):
            return
        elif isinstance(op, ops.LoadOp):
            read = Access(op, Kind.READ, op.view, op.indices)
            if not all(map(_is_plain, self.flow.polys(op.indices))):
                for index in op.indices:
                    self._value(index, binding)
            self._read(read, self.flow.polys(op.indices), binding)
        elif isinstance(op, ops.BranchOp):
            for operand in (op.condition, *op.outcomes):
                self._value(operand, binding)
        elif isinstance(op, (*_ARITHMETIC, ops.ConstantOp)):
            self._found.recipe.append((op.name, *op.properties.values()))
            for operand in op.operands:
                self._value(operand, binding)


def _is_plain(poly: Poly) -> bool:
    """Whether counters and scalar arguments alone decide `poly`."""
    return all(s.role in (Role.COUNTER, Role.ARGUMENT) and not is_data(s) for s in poly.symbols)
