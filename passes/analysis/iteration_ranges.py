"""The iterations of a loop in which a branch is taken."""

from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum, minimum
from choreo_dialect.algebra.extremes import Holds, limit_of, trend
from choreo_dialect.algebra.formula import TRUE, Formula, Literal, conjuncts
from choreo_dialect.algebra.poly import Poly, Symbol
from choreo_dialect.materialize import HUGE, huge_symbols

from .flow import Flow


class Range(NamedTuple):
    """From `low` to `end`, provided that the conditions which the loop leaves alone hold."""

    low: Poly
    end: Poly
    invariant: list[Formula]


def sole_branch(loop: ops.ForOp) -> ops.BranchOp | None:
    """The `choreo.if` that holds all that the loop does."""
    *others, last = loop.block.ops or (None,)
    if not isinstance(last, ops.BranchOp) or loop.step != 1:
        return None
    return last if all(isinstance(op, ops.PureOp) for op in others) else None


def range_where(flow: Flow, loop: ops.ForOp, branch: ops.BranchOp) -> Range | None:
    symbol, low, end, _ = flow.loops[loop].counters[0]
    assert end is not None
    invariant: list[Formula] = []
    for part in map(_without_overflow, conjuncts(flow.formula(branch.condition))):
        if part is None:
            return None
        if not flow.varies([part], loop):
            invariant.append(part)
            continue
        bounds = narrowed(low, end, part, symbol, _is_evident) if _is_inequality(part) else None
        if bounds is None or flow.varies(bounds, loop):
            return None
        low, end = bounds
    return Range(low, end, invariant)


def narrowed(
    low: Poly, end: Poly, test: Formula, symbol: Symbol, holds: Holds
) -> tuple[Poly, Poly] | None:
    """The part of a range in which a linear inequality holds."""
    if (limit := limit_of(test, symbol, holds)) is None:
        return None
    if trend(test, symbol, holds) == 1:
        return maximum(low, limit), end
    # One step on, the limit is simpler, unless the range of `symbol` alone decides that test.
    beyond = limit_of(test.substitute({symbol: symbol.poly - 1}), symbol, holds)
    return low, minimum(end, beyond or limit + 1)


def _without_overflow(part: Formula) -> Formula | None:
    """In `i <= n` with a 64-bit `n`, any `n` far beyond `i` is as good as another."""
    match huge_symbols(part), part:
        case [], _:
            return part
        case [huge], Literal() if parts := part.poly.split(huge):
            slope, rest = parts
            reach = HUGE // 2
            if slope in (1, -1) and not huge_symbols(rest) and max(map(abs, rest.interval)) < reach:
                clamped = maximum(minimum(huge.poly, Poly.of(reach)), Poly.of(-reach))
                return part.substitute({huge: clamped})
            return None
        case _:
            return None


def _is_inequality(formula: Formula) -> bool:
    return isinstance(formula, Literal) and not formula.is_equation


def _is_evident(goal: Formula) -> bool:
    return goal is TRUE
