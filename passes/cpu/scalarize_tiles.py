from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, eq, ge
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, users
from choreo_dialect.types import spanned

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..base import FunctionPass


class ScalarizeTiles(FunctionPass):
    """Turn one-element copies into a load and a store, and one-element buffers into variables.

    The loop passes then see through programs whose tiles are single elements.
    """

    name = "choreo-scalarize-tiles"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)

        def origin(view: SSAValue) -> list[SSAValue]:
            return [builder.index(0)] * spanned(view).rank

        for fill in find(function, ops.FillOp):
            if isinstance(fill.view.owner, ops.AllocOp) and _is_one_element(fill.view):
                builder.before(fill).store(fill.view, origin(fill.view), fill.value)
                erase(fill)
        copies = [
            op
            for op in find(function, ops.DmaOp)
            if _is_one_element(op.destination) and not (op.amounts or op.future or op.after)
        ]
        flow = flow_of(function) if copies else None
        for op in [op for op in copies if flow and _moves_one_element(flow, op)]:
            value = builder.before(op).load(op.source, origin(op.source))
            builder.store(op.destination, origin(op.destination), value)
            erase(op)
        for alloc in find(function, ops.AllocOp):
            if alloc.sizes and _is_one_element(alloc.result) and (found := _elements(alloc.result)):
                self.remark(diagnostics, alloc, "this buffer of one element is now a variable")
                element, _, storage = spanned(alloc.result)
                variable = builder.before(alloc).alloc(element, (), storage, alloc.per)
                variable.name_hint = alloc.result.name_hint
                for access in found:
                    access.operands = [variable, *access.operands[1 + len(access.indices) :]]


def _is_one_element(view: SSAValue) -> bool:
    dims = spanned(view).dims
    return {*dims} <= {1, None} and (None not in dims or Symbolic().layout(view).count == 1)


def _moves_one_element(flow: Flow, op: ops.DmaOp) -> bool:
    """Whether the copy moves exactly one element. A side past its frame's edge has none."""
    sides = flow.layout(op.source), flow.layout(op.destination)
    single = all_of(eq(size, 1) for size in sides[0].sizes)
    return flow.proves(op, single & all_of(ge(room, 1) for side in sides for room in side.room))


def _elements(view: SSAValue) -> list[ops.LoadOp | ops.StoreOp] | None:
    """The loads and stores through `view`, or None if it has any other use."""
    found: list[ops.LoadOp | ops.StoreOp] = []
    for user in users(view):
        if isinstance(user, ops.LoadOp | ops.StoreOp):
            found.append(user)
        elif isinstance(user, ops.ViewOp) and (inner := _elements(user.result)) is not None:
            found += inner
        else:
            return None
    return found
