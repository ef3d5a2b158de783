"""The analysis of blocks that use events.

A block is reduced to a skeleton, which only synchronises and touches memory. `proof.py` runs that
on abstract sizes until no new state turns up, and `search.py` runs it on real ones to show a fault.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from choreo_dialect import ops
from choreo_dialect.traversal import find

from ..cache import cached

if TYPE_CHECKING:
    from .verdict import Ring


def rings_of(function: ops.FuncOp) -> list[Ring]:
    """For a function that has been through `choreo-map-levels`, and is not yet optimised."""
    if function.reached > ops.Stage.CHECKED or not find(function, ops.EventOp):
        return []
    from .verdict import find_rings  # most programs have no events, and need not load all this

    return cached(find_rings, function)
