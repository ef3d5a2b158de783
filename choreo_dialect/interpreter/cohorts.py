"""Finds the threads of a region that behave alike, so that two of them can run for all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import SSAValue

from .. import ops
from ..traversal import is_defined_in, walk
from .forecast import Evaluator, Forecast
from .strands import Strand

_SEEN_FROM_OUTSIDE = (ops.PrintOp, ops.CallOp, ops.AtomicOp)


def cohorts(
    region: ops.ParallelOp,
    counts: Sequence[int],
    parent: Strand,
    evaluate: Evaluator,
    distinctions: Iterable[int],
) -> list[int]:
    """Sets of instances. Each lies inside or outside each of the `distinctions`.

    The first thread of each kind runs apart from the rest, which shows the races among them.
    """
    forecast = Forecast(
        evaluate,
        lambda value: None if is_defined_in(value, region) else parent.values.get(value),
        [(region, counts)],
    )
    reaching = forecast.reaching(region.block)
    varying = set[SSAValue](region.block.args)
    splits, alone = set(distinctions), 0
    for op in walk(region)[1:]:
        if varying.isdisjoint(op.operands) and not isinstance(op, _SEEN_FROM_OUTSIDE):
            continue
        if isinstance(op, ops.BranchOp):
            splits.add(reaching[op] & forecast.where(op.condition, True))
            alone |= reaching[op] & forecast.where(op.condition, None)
            varying.update(op.results)
        elif isinstance(op, ops.ResultOp) and (branch := op.parent_op()):
            varying.update(branch.results)
        elif isinstance(op, ops.PureOp):
            varying.update(op.results)
            alone |= reaching[op] & forecast.where(op.results[0], None)  # it may be a fault
        else:
            alone |= reaching[op]
    kinds = [forecast.all_rows & ~alone]
    for split in splits:
        kinds = [part for kind in kinds for part in (kind & split, kind & ~split) if part]
    found = [part for kind in kinds for part in (kind & -kind, kind & kind - 1) if part]
    found += [1 << n for n in range(forecast.rows) if alone >> n & 1]
    return sorted(found, key=lowest)


def lowest(members: int) -> int:
    return (members & -members).bit_length() - 1
