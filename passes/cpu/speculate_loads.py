from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, within
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import enclosing, find, is_defined_in, move_before

from ..analysis.accesses import accesses_by_root
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..base import FunctionPass


class SpeculateLoads(FunctionPass):
    """Hoist a loop-invariant load of an input out of a branch in a vector loop.

    An example is the weight in a convolution that tests for its border: as a masked load, it would
    prevent vectorization. The element must be in bounds whether or not the branch is taken.
    """

    name = "choreo-speculate-loads"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loads = [
            (op, loop)
            for op in find(function, ops.LoadOp)
            if op.indices and isinstance(op.parent_op(), ops.IfOp)
            if isinstance(loop := enclosing(op, (*ops.LOOPS, ops.ParallelOp)), ops.ForOp)
            if loop.independent and not is_defined_in(op.view, loop)
        ]
        if not loads:
            return
        flow, builder = flow_of(function), Builder(function)
        accesses = accesses_by_root(flow.structure.program, flow.aliases)
        parameters = function.block.args
        writes = [a for root in parameters for a in accesses.get(root, ()) if a.writes]
        for op, loop in loads:
            layout, indices = flow.layout(op.view), flow.polys(op.indices)
            root = flow.layout(layout.base)
            if (
                layout.base in parameters
                and not flow.varies(indices, loop)
                and not touching(flow, op.view, writes, loop)
                and layout.frame == root.frame
                and layout.strides == root.strides
                and layout.offset == 0
                and flow.proves(loop, all_of(map(within, layout.position(indices), layout.frame)))
                and flow.proves(loop, all_of(map(within, indices, layout.sizes)))
            ):
                self.remark(diagnostics, op, "this element is loaded once, before the loop")
                op.operands = [op.view, *Materializer(builder.before(loop)).values(indices)]
                move_before(op, loop)
