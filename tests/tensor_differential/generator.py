"""Correct ring and product programs, each from its seed alone."""

from .draft import Draft, Program
from .plain import Plain
from .rings import Specialised
from .staged import Staged
from .streams import Stream
from .weighted import Weighted

_FAMILIES = (Specialised, Staged, Specialised, Staged, Specialised) * 2 + (Stream,)
FIRST_WEIGHTED = 100_000
"""Seeds from here on have scaled and sparse products, and fragments."""
FIRST_PLAIN = 200_000
"""And from here on, loops for `--pipeline`."""


def generate(seed: int) -> Program:
    draft, family = Draft(seed), _FAMILIES[seed % len(_FAMILIES)]
    family = Plain if seed >= FIRST_PLAIN else Weighted if seed >= FIRST_WEIGHTED else family
    draft.features.add(f"family: {family.__name__.lower()}")
    family(draft).write()
    return draft.finish()
