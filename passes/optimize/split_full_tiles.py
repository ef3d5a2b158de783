from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, conjuncts
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import shared_per
from choreo_dialect.traversal import ancestors, find

from ..analysis.cache import flow_of
from ..base import FunctionPass
from ..common.versioning import version

_MOST_OPS = 300


class SplitFullTiles(FunctionPass):
    """Give a loop body that moves ragged tiles a second version for the tiles that are whole.

    In that version copies have their full extents, and can be elided.
    """

    name = "choreo-split-full-tiles"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        flow = flow_of(function)
        structure = flow.structure
        whole: dict[Operation, list[Formula]] = {}
        for op in (op for op in structure.program if isinstance(op, ops.DmaOp)):
            loops = flow.points[op].loops
            for fits in (flow.layout(side).fits for side in (op.source, op.destination)):
                if not loops or fits is FALSE or flow.proves(op, fits):
                    continue
                loop = loops[-1].op
                inside = structure.inside(loop)[0]
                if all(
                    structure.definition(s) < structure.position[loop] + 1 for s in fits.symbols
                ):
                    whole.setdefault(loop, []).extend(
                        part for part in conjuncts(fits) if not flow.proves(inside, part)
                    )
        outer = {parent for loop in whole for parent in ancestors(loop)}
        # A nest with a contraction spends its time there, and gains little from a second version.
        busy = {parent for op in find(function, ops.ContractOp) for parent in ancestors(op)}
        busy = {op for op in busy if isinstance(op, ops.ForOp | ops.ParallelOp)}
        outer.update(loop for loop in whole if not busy.isdisjoint((loop, *ancestors(loop))))
        builder = Builder(function)
        for loop, conditions in whole.items():
            body = structure.inside(loop)
            if loop in outer or len(body) > _MOST_OPS or any(shared_per(op) for op in body):
                continue
            condition = Materializer(builder.before(body[0], like=loop)).condition(
                all_of(conditions)
            )
            version(body[0], condition, builder)
            self.remark(diagnostics, loop, "whole tiles take a path of their own")
