from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula, all_of, any_of, lt, ne
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.layout import Layout, Polys
from choreo_dialect.materialize import insert_check
from choreo_dialect.obligations import Obligation, listed
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find
from choreo_dialect.types import BOOL

from ..analysis.alias import Aliases
from ..analysis.certainty import certain_case, describe_case, shown
from ..analysis.flow import Flow
from ..analysis.footprints import Footprint, element_name, elements_view, footprints
from ..analysis.future_pools import is_owned
from ..analysis.run_time_checks import record
from ..analysis.values import ValueFlow
from ..base import FunctionPass

_SHARED = "the source and the destination share"
_COINCIDE = "two elements of the destination are"


class CheckOverlap(FunctionPass):
    """Check that a DMA's sides share no element, and that it writes no element twice."""

    name = "choreo-check-overlap"
    needs = ("resolve-with",)

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        aliases, restrided = Aliases(function), find(function, ops.RestrideOp)
        with_strides = {root for op in restrided for root in aliases.roots(op.result)}
        suspects: list[ops.DmaOp] = []
        for op in find(function, ops.DmaOp):
            written = set(aliases.roots(op.destination))
            # `f = dma.copy f.data => local` is left to `choreo-mark-aliasing`.
            read = () if is_owned(op.destination) else aliases.roots(op.source)
            if written & with_strides or written.intersection(read):
                suspects.append(op)
            else:
                record(function, 1)
        if not suspects:
            return
        flow = ValueFlow(function, distinct_arguments=False)
        plain, builder = Flow(function, flow.structure), Builder(function)
        for op in suspects:
            read, write = accesses(op)
            views = [elements_view(read), elements_view(write)]
            sources, destinations = footprints(flow, read), footprints(flow, write)
            shared = [(a, b, a.meets(b)) for a in sources for b in destinations if a.root is b.root]
            if not _decide(flow, op, shared, _SHARED, diagnostics):
                _check_apart(plain, views, builder.before(op))
            twice = zip(destinations, footprints(flow, write), strict=True)
            coinciding = [
                (a, b, a.meets(b) & any_of(map(ne, a.indices, b.indices)))
                for a, b in twice
                if a.root in with_strides and a.space is None
            ]
            if any(not a.exact for a, _, _ in coinciding) or not _decide(
                flow, op, coinciding, _COINCIDE, diagnostics
            ):
                overlap = builder.before(op).value(ops.OverlapOp, views[1:], BOOL)
                builder.check(
                    builder.negate(overlap), "dma-overlap", [f"{_COINCIDE} one in memory"]
                )


def _decide(
    flow: ValueFlow,
    op: ops.DmaOp,
    conflicts: list[tuple[Footprint, Footprint, Formula]],
    what: str,
    diagnostics: Diagnostics,
) -> bool:
    """Whether the conflicts are ruled out or reported, so that no check is needed."""
    possible = [conflict for conflict in conflicts if not flow.proves(op, ~conflict[2])]
    for a, b, fault in possible:
        case = certain_case(flow, flow.points[op], fault) if a.exact and b.exact else None
        if case is not None:
            element = element_name(flow, a, lambda poly, case=case: shown(poly.substitute(case)))
            message = f"{what} {element}{describe_case(case, [fault])}"
            diagnostics.error(location_of(op), "dma-overlap", message)
            return True
    record(flow.structure.function, int(bool(conflicts) and not possible))
    return not possible


def _check_apart(flow: Flow, views: list[SSAValue], builder: Builder) -> None:
    a, b = map(flow.layout, views)
    if a.base is b.base and a.grid and b.grid and a.grid.space == b.grid.space:
        # Two boxes in one grid: a formula, which can be hoisted, says whether they meet.
        (first, first_end), (second, second_end) = _box(a), _box(b)
        apart = ~(all_of(map(lt, first, second_end)) & all_of(map(lt, second, first_end)))
        message = [f"{_SHARED} elements: they start at ", *listed(first), " and ", *listed(second)]
        insert_check(
            Obligation(apart, "dma-overlap", [*message, " and have the shape ", *listed(a.sizes)]),
            builder,
        )
    else:
        overlap = builder.value(ops.OverlapOp, views, BOOL)
        builder.check(builder.negate(overlap), "dma-overlap", [f"{_SHARED} elements"])


def _box(layout: Layout) -> tuple[Polys, Polys]:
    assert layout.grid is not None
    last = layout.grid.at(layout.position([n - 1 for n in layout.valid]))
    return layout.grid.at(layout.origin), tuple(coordinate + 1 for coordinate in last)
