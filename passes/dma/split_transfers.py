from choreo_dialect.algebra.atoms import minimum
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.materialize import Materializer
from choreo_dialect.symbolic import Symbolic

from ..analysis.cost import guess
from .transfers import Dimension, Site, Transfer, TransferPass, chip

_MOST_TRIED_FACTORS = 4096


class DmaSplitTransfers(TransferPass):
    """Make loops of descriptors for a transfer that exceeds the engine's rank or extent.

    The longest dimensions stay in the descriptor. A dimension that is too long is factored into two
    if the engine has one to spare and a factor fits. Otherwise it is cut into aligned pieces.
    """

    name = "choreo-dma-split-transfers"

    def rewrite(self, transfer: Transfer, site: Site) -> str | None:
        max_rank, max_extent = chip().max_rank, chip().max_extent
        dimensions, fixed = transfer.dimensions, transfer.unsplittable
        free = [axis for axis in range(len(dimensions)) if axis not in fixed]
        looped = sorted(free, key=lambda axis: guess(dimensions[axis].size))
        looped = looped[: max(len(dimensions) - max_rank, 0)]
        long = [
            axis
            for axis, dimension in enumerate(dimensions)
            if axis not in looped and not site.proves(le(dimension.size, max_extent))
        ]
        if not looped and not long:
            return None
        unit = max(chip().alignment // transfer.element_bytes, 1)
        units = {
            a: unit if 1 in (dimensions[a].source, dimensions[a].destination) else 1 for a in long
        }
        if any(each > max_extent for each in units.values()):
            transfer.copy_by_core(site.builder)
            return "copied by the core: pieces of `max_extent` elements would not be aligned"

        builder, meaning = site.builder, Symbolic()
        spare, added, kept = max_rank - len(dimensions), list[Dimension](), list[Dimension]()
        for axis, dimension in enumerate(dimensions):
            size, source, destination, *_ = dimension
            piece = max_extent // units[axis] * units[axis] if axis in long else 1
            if (
                axis in long
                and len(added) < spare
                and (factor := _factor(size, piece, units[axis]))
            ):
                added.append(
                    Dimension(Poly.of(size.offset // factor), source * factor, destination * factor)
                )
                dimension = dimension._replace(size=Poly.of(factor))
            elif axis in looped or axis in long:
                loop = builder.loop(builder.index(0), Materializer(builder).value(size), piece)
                loop.variable.name_hint, first = "piece", meaning.poly(loop.variable)
                builder.at_end(loop.block)
                transfer = transfer.moved(first * source, first * destination)
                dimension = dimension._replace(size=minimum(size - first, Poly.of(piece)))
            kept += [dimension] * (axis not in looped)
        transfer._replace(dimensions=added + kept).start(builder)
        limits = [f"`max_rank` is {max_rank}"] * bool(looped)
        limits += [f"`max_extent` is {max_extent}"] * bool(long)
        return f"it is split, as {' and '.join(limits)}"


def _factor(size: Poly, most: int, unit: int) -> int | None:
    """A large multiple of `unit` that cuts a constant size into two extents that both fit."""
    count = size.constant or 0
    tried = range(most, 0, -unit)[:_MOST_TRIED_FACTORS]
    return next(
        (n for n in tried if count and count % n == 0 and count // n <= chip().max_extent), None
    )
