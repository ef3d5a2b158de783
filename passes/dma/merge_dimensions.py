from choreo_dialect.algebra.formula import eq

from .transfers import Dimension, Site, Transfer, TransferPass


class DmaMergeDimensions(TransferPass):
    """Drop a transfer's unit dimensions, and merge neighbours that are contiguous on both sides."""

    name = "choreo-dma-merge-dimensions"

    def rewrite(self, transfer: Transfer, site: Site) -> str | None:
        merged: list[Dimension] = []
        for inner in transfer.dimensions:
            if inner.size == 1 and not inner.is_padded:
                continue
            if merged and _continues(merged[-1], inner, site):
                outer = merged.pop()
                size, before, after = (
                    n * inner.size for n in (outer.size, outer.before, outer.after)
                )
                inner = inner._replace(size=size, before=before, after=after)
            merged.append(inner)
        if len(merged) == len(transfer.dimensions):
            return None
        transfer._replace(dimensions=merged).start(site.builder)
        return f"its {len(transfer.dimensions)} dimensions are merged into {max(len(merged), 1)}"


def _continues(outer: Dimension, inner: Dimension, site: Site) -> bool:
    on_both = eq(outer.source, inner.source * inner.size)
    on_both &= eq(outer.destination, inner.destination * inner.size)
    return not inner.is_padded and site.proves(on_both)
