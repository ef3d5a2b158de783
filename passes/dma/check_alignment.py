from functools import reduce

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import remainder
from choreo_dialect.algebra.formula import eq
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.materialize import Materializer

from .transfers import Site, Transfer, TransferPass, chip


class DmaCheckAlignment(TransferPass):
    """Make the core copy each transfer whose addresses or strides are misaligned for the engine.

    Scratchpad buffers are always aligned. Alignment that depends on arguments is tested at run
    time.
    """

    name = "choreo-dma-check-alignment"
    runs_once = True

    def rewrite(self, transfer: Transfer, site: Site) -> str | None:
        builder, alignment = site.builder, chip().alignment
        unit, dimensions = alignment // transfer.element_bytes, transfer.dimensions
        if unit <= 1:
            return None
        row = len(dimensions) - 1
        steps = [dimension.destination for dimension in dimensions[:row]]
        steps += (
            d.source for axis, d in enumerate(dimensions) if axis != row - transfer.transposes
        )
        sides = transfer.source, transfer.destination
        is_planned = [isinstance(side.base.owner, ops.PlaceOp) for side in sides]
        steps += (side.offset for side, planned in zip(sides, is_planned, strict=True) if planned)
        doubtful = [rest for step in dict.fromkeys(steps) if (rest := _reduced(step, unit)) != 0]
        if any(step.constant for step in doubtful):
            transfer.copy_by_core(builder)
            return f"copied by the core: an offset or a stride is no multiple of {alignment} bytes"
        make = Materializer(builder)
        tests: list[SSAValue] = [make.condition(eq(remainder(step, unit), 0)) for step in doubtful]
        for view, planned in zip(transfer.views(builder), is_planned, strict=True):
            if not planned:
                first = builder.address(view, [builder.index(0)] * len(dimensions))
                tests.append(builder.insert(ops.AlignedOp(first, alignment)).result)
        if not tests:
            return None
        branch = builder.branch(reduce(lambda a, b: builder.binary("and", a, b), tests))
        transfer.start(builder.at_end(branch.then.block))
        transfer.copy_by_core(builder.at_end(branch.otherwise.block))
        return f"copied by the core whenever it is not aligned to {alignment} bytes"


def _reduced(step: Poly, unit: int) -> Poly:
    """`step` with its coefficients reduced modulo `unit`."""
    return Poly({term: factor % unit for term, factor in step.terms.items() if factor % unit})
