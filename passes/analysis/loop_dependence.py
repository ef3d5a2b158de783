"""Whether the iterations of a loop depend on each other."""

from __future__ import annotations

from collections.abc import Callable, Collection

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, conjuncts, ne
from choreo_dialect.algebra.prover import impossible, related
from choreo_dialect.provenance import view_name

from .accesses import accesses_of
from .alias import is_opaque, may_alias
from .flow import Flow
from .footprints import footprints

_MOST_PAIRS = 64
_EFFECTS = (
    (ops.AllocOp, "it declares a buffer"),
    (ops.AtomicOp, "it has an atomic operation"),
    (ops.BarrierOp, "it has a barrier"),
    (ops.CallOp, "it calls C++"),
    (ops.CheckOp, "it has a run-time check"),
    (ops.ContractOp, "it has a matrix product"),
    (ops.ExitOp, "an iteration may end early"),
    (ops.LoopOp, "it has a `while` loop"),
    (ops.ParallelOp, "it has a parallel region"),
    (ops.PrintOp, "it prints"),
)


def effect_of(op: Operation) -> str:
    """Why `op` prevents transforming the loop around it, worded for a remark."""
    return next((why for kind, why in _EFFECTS if isinstance(op, kind)), "it moves a tile")


def is_computation(op: Operation) -> bool:
    """Whether the op only computes with elements: it has no effect but its loads and stores."""
    kinds = (
        ops.PureOp,
        ops.LoadOp,
        ops.StoreOp,
        ops.BranchOp,
        ops.ResultOp,
        ops.ForOp,
        ops.ScopeOp,
    )
    return isinstance(op, kinds) or (isinstance(op, ops.AllocOp) and not op.sizes and not op.per)


def only_touches_memory(op: Operation) -> bool:
    """Whether the op computes, or declares, fills, copies or prefetches a buffer."""
    kinds = (ops.AllocOp, ops.FillOp, ops.DmaOp, ops.RowOp, ops.PrefetchOp)
    return is_computation(op) or isinstance(op, kinds)


def carried_dependence(
    flow: Flow,
    loop: ops.ForOp,
    ignored: Collection[SSAValue] = (),
    allowed: Callable[[Operation], bool] = is_computation,
    across: ops.ForOp | None = None,
) -> str | None:
    """Describe a possible loop-carried dependence, or return None if there is none.

    With `across`, an outer loop, the two accesses may also be in different iterations of `across`.
    """
    structure = flow.structure
    inside = structure.inside(loop)
    if (other := next((op for op in inside if not allowed(op)), None)) is not None:
        return effect_of(other)
    variables = (op.view for op in inside if isinstance(op, ops.StoreOp) and not op.indices)
    if loop.independent and not across and all(structure.is_inside(v, loop) for v in variables):
        return None
    shared = [
        (access, footprint)
        for access in accesses_of(inside)
        if access.view not in ignored
        for footprint in footprints(flow, access)
        if is_opaque(footprint.root) or not structure.is_inside(footprint.root, loop)
    ]
    counter, budget = flow.loops[loop].counters[0].symbol, _MOST_PAIRS
    for write, here in shared:
        for other, there in shared if write.writes else ():
            if not may_alias(here.root, there.root, loop):
                continue
            if here.root is not there.root:
                return f"{view_name(here.root)} and {view_name(there.root)} may overlap"
            if structure.is_inside(here.root, loop):
                return "it writes through a pointer that may change"
            first = all_of(flow.facts(flow.points[write.op], here.symbols))
            second = all_of(flow.facts(flow.points[other.op], there.symbols))
            symbols = there.symbols | second.symbols | {counter}
            twins = flow.twins(s for s in symbols if structure.is_inside(s, across or loop))
            meet = here.meets(there.substitute(twins)) & ne(counter.poly, twins[counter])
            budget -= 1
            facts = related(conjuncts(first & second.substitute(twins)), meet.symbols)
            if budget < 0 or not impossible([meet, *facts]):
                part = "an element of " if flow.layout(here.root).sizes else ""
                return f"its iterations may share {part}{view_name(here.root)}"
    return None
