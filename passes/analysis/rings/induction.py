"""`while` loops that count, and so can run in step with the other teams' loops."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Literal
from choreo_dialect.algebra.poly import Poly, Symbol

from .slicing import Slice


class Induction(NamedTuple):
    """`while (variable < end) { ..; variable += step; }`, where `test` is the op that leaves."""

    variable: SSAValue
    end: Poly
    step: int
    test: ops.IfOp


def induction_of(part: Slice, loop: ops.LoopOp) -> Induction | None:
    flow = part.flow
    test = next(
        (op for op in loop.block.ops if not (isinstance(op, ops.LoadOp) or _is_pure(op))), None
    )
    if not isinstance(test, ops.IfOp):
        return None
    arms = [[type(op) for op in region.block.ops] for region in test.regions]
    if arms not in ([[ops.BreakOp], []], [[], [ops.BreakOp]]):
        return None
    condition = flow.formula(test.condition)
    goes_on = ~condition if arms[0] else condition
    exits = flow.structure.exits[loop]
    if not isinstance(goes_on, Literal) or goes_on.is_equation:
        return None
    if any(isinstance(exit, ops.ContinueOp) and exit.target is loop for exit in exits):
        return None
    for loaded in (atom for atom in goes_on.poly.atoms() if isinstance(atom, Symbol)):
        variable, end = part.variable_read_by(loaded), goes_on.poly + loaded.poly + 1
        if variable and not flow.varies([end], loop) and (step := _step(part, loop, variable)):
            return Induction(variable, end, step, test)
    return None


def _is_pure(op: object) -> bool:
    return isinstance(op, ops.ChoreoOp) and op.PURE


def _step(part: Slice, loop: ops.LoopOp, variable: SSAValue) -> int | None:
    """What each iteration adds to the variable, if that is a positive constant."""
    stores = [
        op for op in part.variables.get(variable, ()) if part.flow.structure.contains(loop, op)
    ]
    if len(stores) != 1 or stores[0].parent is not loop.block:
        return None
    value = part.flow.poly(stores[0].value)
    old = (value - value.offset).atom
    if not (isinstance(old, Symbol) and part.flow.structure.is_inside(old, loop)):
        return None
    return value.offset if part.variable_read_by(old) is variable and value.offset > 0 else None
