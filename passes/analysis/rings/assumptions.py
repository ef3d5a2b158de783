"""What the run-time checks demand of the arguments: a run that fails one shows no other fault."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, conjuncts
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol
from choreo_dialect.symbolic import Extent

from ..flow import Flow
from ..paths import Loop
from ..roles import inner_regions


def checks_up_to(flow: Flow, block: Operation) -> Iterator[tuple[ops.CheckOp, Formula]]:
    """One that always fails has been reported, and the analysis goes on as if it were right."""
    for op in flow.structure.program[: flow.structure.after(block)]:
        if not isinstance(op, ops.CheckOp) or op.is_warning:
            continue
        condition = flow.formula(op.condition)
        extents = (s.origin for s in condition.symbols if isinstance(s.origin, Extent))
        if condition.symbols and all(extent.kind != "given" for extent in extents):
            yield op, condition


def is_instance_loop(loop: Loop) -> bool:
    """Whether it is a region of groups or of threads."""
    return loop.op in inner_regions(loop.op)


def without_threads(flow: Flow, op: Operation, formula: Formula) -> Formula:
    """`formula`, less the conditions that only choose a team."""
    loops = filter(is_instance_loop, flow.points[op].loops)
    own = {counter.symbol for loop in loops for counter in loop.counters}
    return all_of(part for part in conjuncts(formula) if not (part.symbols and part.symbols <= own))


def is_free(symbol: Symbol) -> bool:
    return symbol.role in (Role.ARGUMENT, Role.COUNTER)


def assumptions(flow: Flow, block: Operation) -> list[Formula]:
    """Each check, in the first iteration of the loops that are not around the block."""
    outer = {*flow.points[block].loops, flow.loops[block]}
    found: dict[Formula, None] = {}
    for op, condition in checks_up_to(flow, block):
        point = flow.points[op]
        inner = [loop for loop in point.loops if loop not in outer]
        path = point.guards_since(flow.points[flow.structure.function])
        path = without_threads(flow, op, path & all_of(loop.range for loop in inner))
        first: dict[Atom, Poly] = {}
        for counter in (counter for loop in inner for counter in loop.counters):
            first[counter.symbol] = counter.low.substitute(first)
        threads = {c.symbol for loop in inner if is_instance_loop(loop) for c in loop.counters}
        holds = (~path | condition).substitute(first)
        if threads.isdisjoint(condition.symbols) and all(map(is_free, holds.symbols)):
            found.update(dict.fromkeys(conjuncts(holds)))
    return [formula for formula in found if formula is not FALSE]
