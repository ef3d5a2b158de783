from choreo_dialect.algebra.poly import ONE

from .transfers import Dimension, Site, Transfer, TransferPass, chip


class DmaLegalizeStrides(TransferPass):
    """Give each transfer a last dimension that is contiguous, as a descriptor's rows must be.

    An engine that transposes may read its source along the second-last dimension instead. Other
    engines move strided data as rows of one element. If `max_rank` is 1, the core copies the data.
    """

    name = "choreo-dma-legalize-strides"

    def rewrite(self, transfer: Transfer, site: Site) -> str | None:
        dimensions, has_planes = transfer.dimensions, chip().max_rank > 1
        if dimensions and dimensions[-1].source == dimensions[-1].destination == 1:
            return None
        axes = range(len(dimensions))
        read = [axis for axis in axes if dimensions[axis].source == 1]
        written = [axis for axis in axes if dimensions[axis].destination == 1]
        last, added = list[int](), list[Dimension]()
        if both := [axis for axis in read if axis in written]:
            last, remark = both[-1:], "its contiguous dimension goes last"
        elif read and written and has_planes and chip().transpose:
            last, remark = [read[-1], written[-1]], "the engine transposes it"
        elif has_planes or not dimensions:
            added = [Dimension(ONE, ONE, ONE)]
            remark = "it moves as rows of one element, as no run is contiguous on both sides"
        else:
            transfer.copy_by_core(site.builder)
            return "copied by the core: no run is contiguous on both sides, and `max_rank` is 1"
        ordered = [dimensions[axis] for axis in (*(a for a in axes if a not in last), *last)]
        transfer._replace(dimensions=ordered + added).start(site.builder)
        return remark
