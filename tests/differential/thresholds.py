"""Generated programs are too small for many optimisations to pay, but must be right with them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

_LOWERED = {
    "analysis.cost.Cost._is_hidden": lambda *_: True,  # every region starts threads
    "analysis.streaming._LEAST_BUFFER": 0,
    "analysis.streaming._LEAST_ROW": 0,
    "interleave_sums._FEWEST_INSTANCES": 2,
    "interleave_sums._FEWEST_TERMS": 2,
    "jam_loops.LANE_BYTES": 32,
    "plan_buffers._LARGEST_ON_STACK": 0,
    "recognize_copies._FEWEST_ELEMENTS": 0,
    "recognize_extremes._FEWEST_TRIPS": 2,
    "serialize_regions._ENOUGH_INSTANCES": 3,
    "serialize_regions._STRIP": 4,
    "stream_stores._FEWEST_TRIPS": 2,
    "transpose_tiles._FEWEST_VISITS": 0,
    "transpose_tiles.FEWEST_LANES": 2,
    "unroll_loops._MOST_ACCESSES": 0,
    "vectorize._FEWEST_TRIPS": 2,
}


@contextmanager
def thresholds(lowered: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in _LOWERED.items() if lowered else ():
            stack.enter_context(patch(f"choreo.passes.{name}", value))
        yield
