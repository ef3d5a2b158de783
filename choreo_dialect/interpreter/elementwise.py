"""`apply`. Its passes have clocks of their own, so a conflict between two is a race."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block

from .. import ops
from ..effects import Effect, accesses, effects
from ..ops.products import is_fragment
from ..traversal import is_defined_in, walk
from .clocks import Fork
from .memory import every_index
from .products import in_group
from .strands import Exit, Steps, Strand


def run_passes(
    op: ops.ApplyOp,
    strand: Strand,
    groups: Sequence[int | None],
    run_block: Callable[[Block, Strand, Sequence[Any]], Steps[Exit | None]],
) -> None:
    """In block code, the last of `groups` stands for those that have not used the fragments."""
    captured = {value: strand.values[value] for value in op.captured}
    clocks, fork = (strand.clock, strand.own_clock), Fork(strand.clock)
    for group in groups[:-1] if len(groups) > 1 and _is_seen_outside(op) else groups:
        strand.values.update((value, in_group(given, group)) for value, given in captured.items())
        for indices in every_index(op.shape):
            strand.clock = strand.own_clock = fork.child()
            for _ in run_block(op.block, strand, indices):
                raise AssertionError("a pass never waits")
    strand.values.update(captured)
    strand.clock, strand.own_clock = clocks
    fork.join()


def _is_seen_outside(op: ops.ApplyOp) -> bool:
    written = (access.view for inner in walk(op) for access in accesses(inner) if access.writes)
    return any(Effect.EXTERNAL in effects(inner) for inner in walk(op)) or any(
        not is_fragment(view)
        and not (is_defined_in(view, op) and isinstance(view.owner, ops.AllocOp))
        for view in written
    )
