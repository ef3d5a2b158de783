from choreo_dialect.algebra.formula import all_of, le

from .transfers import Site, Transfer, TransferPass, chip


class DmaLegalizePadding(TransferPass):
    """Make the core write the padding, unless the engine can do so within one descriptor."""

    name = "choreo-dma-legalize-padding"

    def rewrite(self, transfer: Transfer, site: Site) -> str | None:
        if not transfer.is_padded:
            return None
        padded = [dimension for dimension in transfer.dimensions if dimension.is_padded]
        if not chip().pad:
            reason = "the engine does not pad"
        elif len(transfer.unsplittable) > chip().max_rank:
            reason = f"it spans more dimensions than `max_rank`, {chip().max_rank}"
        elif not site.proves(all_of(le(each.whole, chip().max_extent) for each in padded)):
            reason = f"a padded extent may exceed `max_extent`, {chip().max_extent}"
        else:
            return None
        transfer.fill_border_by_core(site.builder)
        transfer.interior().start(site.builder)
        return f"the core fills its border: {reason}"
