from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import find
from choreo_dialect.types import INDEX, spanned

from ..analysis.accesses import accesses_by_root, buffer_name
from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.streaming import is_large_output
from ..analysis.strides import address, stride_in
from ..base import FunctionPass
from ..context import tuning


class StreamStores(FunctionPass):
    """Mark loops that write contiguously to a large global buffer that the function never reads.

    Their results use non-temporal stores, which bypass the cache.
    """

    name = "choreo-stream-stores"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        stores = [
            (loop, store)
            for loop in find(function, ops.ForOp)
            if loop.independent and loop.step == 1 and (store := loop.sole_store)
            if spanned(store.view).storage == "global"
        ]
        if not stores:
            return
        flow, builder = flow_of(function), Builder(function)
        accesses = accesses_by_root(flow.structure.program, flow.aliases)
        for loop, store in stores:
            counter, root = flow.loops[loop].counters[0], flow.layout(store.view).base
            if (
                counter.trips.interval[1] < tuning().fewest_streamed_trips
                or stride_in(flow, store, loop) != 1
                or not is_large_output(flow, accesses, store.view)
                or flow.varies([start := address(flow, store) - counter.symbol.poly], loop)
                or flow.layout(root).before != 0
                or arguments_may_overlap(loop)
            ):
                continue
            self.remark(diagnostics, store, f"a large `{buffer_name(root)}` bypasses the cache")
            make = Materializer(builder.before(loop))
            count, offset = make.values([flow.layout(root).reach, start])
            whole = builder.strided(root, builder.index(0), [count], [builder.index(1)])
            # The loop now counts elements of the whole buffer.
            loop.operands = [builder.binary("add", offset, bound) for bound in loop.operands]
            at = loop.block.insert_arg(INDEX, 0)
            own = builder.at_start(loop.block).binary("sub", at, offset)
            loop.block.args[1].replace_all_uses_with(own)
            loop.block.erase_arg(loop.block.args[1])
            at.name_hint = at.name_hint or "at"
            store.operands = [whole, at, store.value]
            loop.streaming = UNIT
