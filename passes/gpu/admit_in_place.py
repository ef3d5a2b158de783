from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, any_of, conjuncts, ne
from choreo_dialect.algebra.prover import impossible, related
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access
from choreo_dialect.ops.base import UNIT
from choreo_dialect.provenance import view_name
from choreo_dialect.traversal import ancestor_in, find

from ..analysis.accesses import accesses_by_root
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.footprints import footprints
from ..analysis.strides import Element
from ..base import FunctionPass

_MOST_PAIRS = 64


class GpuAdmitInPlace(FunctionPass):
    """Let a call in place, such as `softmax(x, x)`, take the version for separate arguments.

    That is right if each element of the input is read before the same one of the output is written.
    The GPU passes move loads only up and stores only down, and put barriers between any arguments.
    """

    name = "choreo-gpu-admit-in-place"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        guard = next((op for op in find(function, ops.IfOp) if op.guard), None)
        if guard is None:
            return
        flow = flow_of(function)
        fast = [op for op in flow.structure.inside(guard) if ancestor_in(guard.then.block, op)]
        by_root = accesses_by_root(fast, flow.aliases)
        for test in _tests(guard.condition):
            source, result = test.first, test.second
            reads, others = by_root.get(source, []), by_root.get(result, [])
            writes = [access for access in others if access.writes]
            if (
                source.type == result.type
                and flow.layout(source).geometry == flow.layout(result).geometry
                and all(isinstance(access.op, ops.LoadOp) for access in reads)
                and all(isinstance(access.op, Element) for access in others)
                and len(reads) * len(writes) <= _MOST_PAIRS
                and all(_comes_first(flow, read, write) for read in reads for write in writes)
            ):
                test.or_same = UNIT
                message = (
                    f"it is as fast if {view_name(source)} and {view_name(result)} are one array"
                )
                self.remark(diagnostics, function, message)


def _tests(condition: SSAValue) -> list[ops.DisjointOp]:
    match op := condition.owner:
        case ops.DisjointOp() if not op.more:
            return [op]
        case ops.BinaryOp():
            return [*_tests(op.lhs), *_tests(op.rhs)]
        case _:
            return []


def _comes_first(flow: Flow, read: Access, write: Access) -> bool:
    """Whether the load stands first, and no other iteration of a loop around both meets it."""
    structure, here, there = flow.structure, flow.points[read.op], flow.points[write.op]
    if structure.position[read.op] > structure.position[write.op]:
        return False
    common = [loop for loop in here.loops if loop in there.loops]
    serial = [loop for loop in common if not isinstance(loop.op, ops.ParallelOp)]
    if not serial:
        return True
    counters = [counter.symbol for loop in serial for counter in loop.counters]
    for loaded in footprints(flow, read):
        for stored in footprints(flow, write):
            first = all_of(flow.facts(here, loaded.symbols))
            second = all_of(flow.facts(there, stored.symbols))
            symbols = stored.symbols | second.symbols | {*counters}
            twins = flow.twins(s for s in symbols if structure.is_inside(s, serial[0].op))
            differ = any_of(ne(counter.poly, twins[counter]) for counter in counters)
            meet = loaded.meets(stored.substitute(twins)) & differ
            facts = related(conjuncts(first & second.substitute(twins)), meet.symbols)
            if not impossible([meet, *facts]):
                return False
    return True
