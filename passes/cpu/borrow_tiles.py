from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, eq
from choreo_dialect.algebra.poly import Role
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import find

from ..analysis.accesses import accesses_by_root, is_parameter
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..base import FunctionPass
from ..legalize.lower_futures import lower_futures


@dataclass(frozen=True)
class BorrowTiles(FunctionPass):
    """Lower the futures of a double-buffered loop to pointers at their sources, and copy nothing.

    The tiles must be contiguous parts of an argument, and neither they nor the argument may be
    written. Hardware prefetching then overlaps the loads with the work, as the program intended.
    The hardware cannot predict a data-dependent address, so such an async copy becomes a prefetch.
    """

    name = "choreo-borrow-tiles"
    reaches = ops.Stage.LOWERED
    sanitize: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.sanitize or not any(op.owned for op in find(function, ops.AllocOp)):
            return
        flow = flow_of(function)
        accesses = accesses_by_root(flow.structure.program, flow.aliases)
        # One write per argument is enough for the alias test.
        writes = [
            write
            for root in function.block.args
            if (write := next((a for a in accesses.get(root, ()) if a.writes), None))
        ]
        borrowed = [
            pool
            for pool in dict.fromkeys(flow.aliases.pools.values())
            if pool.copies and all(_lends(flow, op, accesses, writes) for op in pool.copies)
        ]
        for op in (copy for pool in borrowed for copy in pool.copies):
            self.remark(diagnostics, op, "elided: the future points at the source")
            if op.asynchronous and _is_chosen_by_data(flow, op):
                builder, tile = Builder.around(op), flow.layout(op.source)
                first = builder.address(op.source, [builder.index(0)] * len(tile.sizes))
                builder.add(ops.PrefetchOp, (first, Materializer(builder).value(tile.count)))
        if borrowed:
            lower_futures(flow, borrowed=set(borrowed))


def _is_chosen_by_data(flow: Flow, op: ops.DmaOp) -> bool:
    is_collective = isinstance(op.parent_op(), ops.OnceOp)
    symbols = flow.layout(op.source).start.symbols
    return not is_collective and any(symbol.role is Role.UNKNOWN for symbol in symbols)


def _lends(
    flow: Flow, op: ops.DmaOp, accesses: dict[SSAValue, list[Access]], writes: list[Access]
) -> bool:
    alloc, source = op.destination.owner, flow.layout(op.source)
    if not (isinstance(alloc, ops.AllocOp) and alloc.owned and op.is_plain):
        return False
    if any(access.writes and access.op is not op for access in accesses[alloc.result]):
        return False
    same_shape = all_of(map(eq, source.sizes, flow.layout(alloc.result).sizes))
    return (
        is_parameter(source.base)
        and not isinstance(op.source.owner, ops.SpanAsOp)
        and flow.structure.definition(op.source) < flow.structure.position[alloc]
        and not touching(flow, op.source, writes, op)
        and flow.proves(op, source.is_contiguous & source.fits & same_shape)
    )
