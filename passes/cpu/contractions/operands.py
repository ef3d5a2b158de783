"""Follows a factor back through staged tiles, to memory that the nest only reads."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula, ge, le, lt
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.layout import Layout, Polys
from choreo_dialect.ops.products import computed_in
from choreo_dialect.provenance import view_name
from choreo_dialect.types import BOOL, element_type, scalar, spanned

from ...analysis.accesses import is_parameter
from .factors import Element, Expression, Negation, Operand
from .nest import (
    Declined,
    Nest,
    coordinates_of,
    is_constant_zero,
    is_dense,
)
from .updates import Update

_MOST_STEPS = 64


def overhangs(nest: Nest, copy: ops.DmaOp, side: Layout, indices: Sequence[Poly]) -> list[Formula]:
    """When an element of one side of a copy is inside its frame."""
    axes = zip(indices, side.sizes, side.room, strict=True)
    return [lt(i, room) for i, size, room in axes if not nest.flow.proves(copy, le(size, room))]


def require_strides(nest: Nest, copy: ops.DmaOp, side: SSAValue) -> None:
    flow = nest.flow
    if isinstance(reshape := side.owner, ops.SpanAsOp):
        expressible = flow.layout(reshape.source).reshape(flow.layout(side).sizes)[1]
        if not flow.proves(copy, expressible):
            raise Declined("a copy reshapes a strided view")


class Tracer:
    def __init__(self, nest: Nest, update: Update) -> None:
        self.nest, self.flow, self.update = nest, nest.flow, update
        self.steps = self.depth = 0
        """How many ops the expressions have so far, and how many of them wait for an operand."""

    def factors(self) -> tuple[Operand, Operand]:
        left, right = map(self.value, self.update.factors)
        if self.update.is_subtracted:
            left = Operand(Negation(computed_in(self.update.type), (left,)))
        inputs = (e for each in (left, right) if each.inputs for e in each.elements())
        if any(isinstance(element.buffer.owner, ops.FutureDataOp) for element in inputs):
            raise Declined("a factor is computed from a future that is chosen at run time")
        return left, right

    def value(self, value: SSAValue) -> Operand:
        match op := value.owner:
            # The product converts its own factors, but not the operands of an expression.
            case ops.CastOp() if not self.depth and self.update.converts_alike(
                op.input.type, value.type
            ):
                return self.value(op.input)
            case _ if not self.nest.owns(value):
                return Operand(value)
            case ops.LoadOp():
                return self._element(op.view, self.flow.polys(op.indices), op)
            case ops.IfOp():
                return self._choice(op.condition, *op.outcomes)
            case ops.ChooseOp() if any(map(is_constant_zero, op.operands[1:])):
                return self._choice(*op.operands)
            case ops.PureOp() if scalar(value.type) and op.is_speculatable:
                return self._expression(value, op)
            case _:
                raise Declined(
                    "a factor depends on a loop variable, or divides integers;"
                    " compute it into a buffer beforehand"
                )

    def _expression(self, value: SSAValue, op: Operation) -> Operand:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise Declined("a factor is a long expression; compute it into a buffer beforehand")
        self.depth += 1
        inputs = tuple(map(self.value, op.operands))
        self.depth -= 1
        return Operand(Expression(value, inputs))

    def _choice(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> Operand:
        holds = self.flow.formula(condition)
        if is_constant_zero(then):
            holds, then, otherwise = ~holds, otherwise, then
        if not is_constant_zero(otherwise):
            raise Declined("a factor is a choice between two values")
        return self.value(then).only_if([holds])

    def _element(self, view: SSAValue, indices: Sequence[Poly], reader: Operation) -> Operand:
        layout = self.flow.layout(view)
        writes = (access for access in self.nest.accesses if access.writes)
        writers = [access.op for access in self.nest.accesses_to(view, writes)]
        if not writers:
            return Operand(Element(self._readable(layout.base), layout.address(indices)))
        found = None
        if self.nest.is_whole(layout.base):
            if isinstance(copy := writers[0], ops.DmaOp) and len(writers) == 1:
                found = self._copied(copy, layout, indices, reader)
            elif (coordinates := coordinates_of(layout, indices)) is not None:
                found = self._stored(writers, coordinates, reader)
        if found is None:
            raise Declined(f"it may change {view_name(layout.base)}")
        return found

    def _readable(self, base: SSAValue) -> SSAValue:
        home = base.owner.future if isinstance(base.owner, ops.FutureDataOp) else base
        element = element_type(base)
        if self.nest.owns(home) or not (is_parameter(base) or is_dense(self.flow.layout(base))):
            raise Declined(f"{view_name(base)} is chosen at run time")
        if self.flow.layout(base).before != 0:
            raise Declined(f"{view_name(base)} is reversed")
        if spanned(base).storage == "frag" or not scalar(element) or element == BOOL:
            raise Declined(f"{view_name(base)} is not a buffer of numbers")
        return base

    def _copied(
        self, copy: ops.DmaOp, read: Layout, indices: Sequence[Poly], reader: Operation
    ) -> Operand | None:
        nest, flow = self.nest, self.flow
        if not (nest.is_whole(copy.destination) and nest.dominates(copy, reader)):
            return None
        require_strides(nest, copy, copy.source)
        source, coordinates = flow.layout(copy.source), coordinates_of(read, indices)
        if coordinates is None:
            return self._reshaped(copy, read.address(indices))
        at = [coordinates[list(copy.order).index(axis)] for axis in range(len(coordinates))]
        inside = [lt(i, size) for i, size in zip(at, source.sizes, strict=True) if copy.zfill]
        if copy.padding:
            pads = [flow.polys(amounts) for amounts in copy.pads]
            if not is_constant_zero(copy.padding) or any(gap != 0 for _, _, gap in pads):
                raise Declined("a copy pads with another value than 0, or between elements")
            at = [i - low for i, (low, _, _) in zip(at, pads, strict=True)]
            inside.clear()
            for i, size, (low, high, _) in zip(at, source.sizes, pads, strict=True):
                inside += [ge(i, 0)] * (low != 0) + [lt(i, size)] * (high != 0 or bool(copy.zfill))
        inside += overhangs(nest, copy, source, at)
        return self._element(copy.source, at, copy).only_if(inside)

    def _reshaped(self, copy: ops.DmaOp, offset: Poly) -> Operand | None:
        """A tile that is read in another shape has the flat offsets of a contiguous source."""
        source, writes = self.flow.layout(copy.source), (a for a in self.nest.accesses if a.writes)
        if not copy.is_plain or self.nest.accesses_to(copy.source, writes):
            return None
        if not self.flow.proves(copy, source.is_contiguous & source.fits):
            return None
        return Operand(Element(self._readable(source.base), source.start + offset))

    def _stored(
        self, writers: list[Operation], coordinates: Polys, reader: Operation
    ) -> Operand | None:
        """A tile that loops or threads fill element by element, perhaps with zeros at its edges."""
        nest = self.nest
        zeros = [op for op in writers if is_constant_zero(op.operands[-1])]
        store, *others = [op for op in writers if op not in zeros] or [None]
        if others or not isinstance(store, ops.StoreOp) or len(zeros) > 1:
            return None
        statement, sweep = nest.statement_beside(store, reader), nest.sweep(store, reader)
        if sweep is None or not nest.dominates(statement, reader):
            return None
        guards = nest.own_guards(store, reader)
        if (guards or zeros) and not (zeros and self._fills_the_rest(zeros[0], store, reader)):
            return None
        shared = (guard for guard in nest.guards(store) if guard not in guards)
        if any(not guard.symbols.isdisjoint(sweep.counters) for guard in shared):
            return None
        return self.value(store.value).only_if(guards).changed(sweep.at(coordinates))

    def _fills_the_rest(self, zero: Operation, store: ops.StoreOp, reader: Operation) -> bool:
        """Whether `zero` sets each element that `store` skips, and no other after it."""
        nest, branch = self.nest, store.parent_op()
        if isinstance(zero, ops.FillOp):
            statement = nest.statement_beside(store, reader)
            is_fresh = nest.loops(zero) == nest.loops(statement) and nest.dominates(zero, statement)
            return is_fresh and nest.is_whole(zero.view)
        if not (isinstance(zero, ops.StoreOp) and isinstance(branch, ops.IfOp)):
            return False
        if zero.parent_op() is branch:
            is_complement = zero.parent is not store.parent and branch not in nest.structure.exits
        else:
            is_complement = zero.parent is branch.parent and nest.precedes(zero, branch)
        places = [(op.view, self.flow.polys(op.indices)) for op in (zero, store)]
        return is_complement and places[0] == places[1] and not nest.own_guards(branch, reader)
