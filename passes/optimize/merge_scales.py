from collections.abc import Collection

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.fragments import fragments_in
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import fragment_of
from choreo_dialect.traversal import enclosing, find, is_defined_in, move_before, walk

from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from .fuse_products import erase_statement

_HARMLESS = (
    *(ops.PureOp, ops.LoadOp, ops.CheckOp, ops.FragmentOp),
    *(ops.OnceOp, ops.ScopeOp, ops.ParallelOp, ops.ForOp),
)


class MergeScales(FunctionPass):
    """Scale once after a loop of `.scale` products whose factors are the same in all iterations.

    The loop is distributed: one iteration clears the sums, all multiply, and one scales.
    """

    name = "choreo-merge-scales"
    needs = ("map-levels", "lower-shapes")
    reaches = ops.Stage.OPTIMIZED

    def is_due(self, function: ops.FuncOp) -> bool:
        return any(op.scaling for op in find(function, ops.ApplyOp))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        canonicalize(function)
        for loop in reversed(find(function, ops.ForOp)):
            if (loop.constant_trips or 0) > 1 and _has_steady_scales(loop):
                self.remark(diagnostics, loop, "its products are scaled once, after it")
                _distribute(loop)
                canonicalize(function)


def _summed_in(scale: ops.ApplyOp) -> ops.FragmentOp:
    return fragment_of(find(scale, ops.StoreOp)[0].view)


def _has_steady_scales(loop: ops.ForOp) -> bool:
    scales = find(loop, ops.ApplyOp)
    if not scales or not all(op.scaling and enclosing(op, ops.ForOp) is loop for op in scales):
        return False
    accumulators = set(map(_summed_in, scales))
    scaled = {fragment for op in scales for fragment in fragments_in(op)} - accumulators

    def is_steady(value: SSAValue) -> bool:
        if not is_defined_in(value, loop) or isinstance(op := value.owner, ops.FragmentOp):
            return True
        if not isinstance(op, Operation):
            op = op.parent_op()
        is_computed = isinstance(op, ops.PureOp | ops.LoadOp | ops.ParallelOp)
        return is_computed and all(map(is_steady, op.operands))

    def fits(op: Operation) -> bool:
        match op:
            case ops.ApplyOp():
                return all(map(is_steady, op.captured))
            case ops.GroupOp() if not accumulators.isdisjoint(fragments_in(op)):
                return False
            case ops.MmaFillOp():
                return op.fragment.owner in scaled and is_defined_in(op.fragment, loop)
            case ops.MmaLoadOp():
                is_factor = fragment_of(op.fragment) in scaled
                return is_defined_in(op.fragment, loop) and (not is_factor or is_steady(op.view))
            case ops.MmaOp():
                return op.future is None
            case ops.BarrierOp():
                return op.implied is not None
            case ops.ParallelOp():
                return all(map(is_steady, op.counts))
            case _:
                return isinstance(op, _HARMLESS) or enclosing(op, ops.ApplyOp) is not None

    return all(map(fits, walk(loop)[1:]))


def _distribute(loop: ops.ForOp) -> None:
    for fill in find(loop, ops.MmaFillOp):
        move_before(sums := fragment_of(fill.fragment), loop)
        sums.per = Level.GROUP.word if level_at(loop) is Level.THREAD else None
    builder = Builder.around(loop)
    second = builder.binary("add", loop.low, builder.index(1))
    first, last = builder.insert(loop.clone()), builder.after(loop).insert(loop.clone())
    first.operands[1] = last.operands[1] = second
    _erase_all_but(first, find(first, ops.MmaFillOp))
    _erase_all_but(loop, [op for op in find(loop, (ops.MmaOp, ops.MmaLoadOp)) if not _scales(op)])
    _erase_all_but(last, list(filter(_scales, find(last, ops.GroupOp))))


def _scales(op: Operation) -> bool:
    is_factor = isinstance(op, ops.MmaLoadOp) and fragment_of(op.fragment).rank == 1
    return is_factor or isinstance(op, ops.ApplyOp)


def _erase_all_but(loop: ops.ForOp, kept: Collection[Operation]) -> None:
    for op in find(loop, ops.GroupOp):
        if op not in kept:
            erase_statement(op)
