"""Whether memory accesses can be reordered, also when a caller passes arguments that overlap."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, conjuncts, ne
from choreo_dialect.algebra.prover import impossible, related
from choreo_dialect.builder import UNIT
from choreo_dialect.traversal import ancestors, users
from choreo_dialect.types import is_spanned

from .effects import Access, accesses, is_parameter, view_name
from .flow import Flow
from .footprints import footprints

GUARD = "choreo.arguments_disjoint"
"""On the `choreo.if` whose first branch runs when no written argument overlaps another."""
RELIED_ON = "choreo.relied_on"
_MOST_PAIRS = 64
_EFFECTS = (
    (ops.AllocOp, "it declares a buffer"),
    (ops.AtomicOp, "it has an atomic operation"),
    (ops.BarrierOp, "it has a barrier"),
    (ops.CallOp, "it calls C++"),
    (ops.CheckOp, "it has a run-time check"),
    (ops.ExitOp, "an iteration may end early"),
    (ops.LoopOp, "it has a `while` loop"),
    (ops.ParallelOp, "it has a parallel region"),
    (ops.PrintOp, "it prints"),
)


def may_alias(a: SSAValue, b: SSAValue, at: Operation) -> bool:
    """Whether two buffers, one of which the function writes, may share memory at `at`."""
    if a is b:
        return True
    if not (is_parameter(a) and is_parameter(b)):
        return (_is_opaque(a) and _may_be_pointed_at(b, at)) or (
            _is_opaque(b) and _may_be_pointed_at(a, at)
        )
    guard, is_disjoint = _guard_around(at)
    if guard and is_disjoint:
        guard.attributes[RELIED_ON] = UNIT
    return not is_disjoint


def _guard_around(op: Operation) -> tuple[Operation | None, bool]:
    for parent in ancestors(op):
        if GUARD in parent.attributes:
            return parent, op.parent is parent.regions[0].block
        op = parent
    return None, False


def arguments_may_overlap(at: Operation) -> bool:
    """Whether this is in the version of a function for calls in place, which are the rarer."""
    guard, is_disjoint = _guard_around(at)
    return guard is not None and not is_disjoint


def _is_opaque(root: SSAValue) -> bool:
    """Whether this is the pointer of a lowered future, or a buffer inside an arena."""
    return not is_parameter(root) and not isinstance(root.owner, ops.AllocOp)


def _may_be_pointed_at(root: SSAValue, at: Operation) -> bool:
    if isinstance(root.owner, Block):
        return any(_escapes(other) and may_alias(root, other, at) for other in root.owner.args)
    return _is_opaque(root) or _escapes(root)


def _escapes(buffer: SSAValue) -> bool:
    pending = [buffer] if is_spanned(buffer.type) else []
    for value in pending:
        for user in users(value):
            if isinstance(user, ops.ViewOp | ops.AddressOp | ops.SelectOp):
                pending.append(user.results[0])
            elif isinstance(user, ops.PlaceOp) or (
                isinstance(user, ops.StoreOp) and user.value is value
            ):
                return True
    return False


def touching(flow: Flow, view: SSAValue, among: Iterable[Access], at: Operation) -> Access | None:
    """The first of the accesses that may be to the same buffer as `view`."""
    roots = flow.aliases.roots
    return next(
        (x for x in among if any(may_alias(a, b, at) for a in roots(view) for b in roots(x.view))),
        None,
    )


def accesses_of(program: Iterable[Operation]) -> list[Access]:
    return [access for op in program for access in accesses(op)]


def is_computation(op: Operation) -> bool:
    """Whether the op only computes with elements: it has no effect but its loads and stores."""
    kinds = (ops.PureOp, ops.LoadOp, ops.StoreOp, ops.IfOp, ops.ResultOp, ops.ForOp, ops.ScopeOp)
    return isinstance(op, kinds) or (isinstance(op, ops.AllocOp) and not op.sizes and not op.per)


def only_touches_memory(op: Operation) -> bool:
    """Whether the op computes, or declares, fills or copies a buffer."""
    return is_computation(op) or isinstance(op, ops.AllocOp | ops.FillOp | ops.DmaOp)


def carried_dependence(
    flow: Flow,
    loop: ops.ForOp,
    ignored: Collection[SSAValue] = (),
    allowed: Callable[[Operation], bool] = is_computation,
) -> str | None:
    """Why one iteration may depend on another, or None if none does."""
    structure = flow.structure
    inside = structure.inside(loop)
    if (other := next((op for op in inside if not allowed(op)), None)) is not None:
        return next((why for kind, why in _EFFECTS if isinstance(other, kind)), "it moves a tile")
    variables = (op.view for op in inside if isinstance(op, ops.StoreOp) and not op.indices)
    if loop.independent and all(structure.is_inside(view, loop) for view in variables):
        return None
    shared = [
        (access, footprint)
        for access in accesses_of(inside)
        if access.view not in ignored
        for footprint in footprints(flow, access)
        if _is_opaque(footprint.root) or not structure.is_inside(footprint.root, loop)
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
            twins = flow.twins(symbol for symbol in symbols if structure.is_inside(symbol, loop))
            meet = here.meets(there.substitute(twins)) & ne(counter.poly, twins[counter])
            budget -= 1
            facts = related(conjuncts(first & second.substitute(twins)), meet.symbols)
            if budget < 0 or not impossible([meet, *facts]):
                part = "an element of " if flow.layout(here.root).sizes else ""
                return f"its iterations may share {part}{view_name(here.root)}"
    return None
