"""Correct ring and product programs, each from its seed alone."""

from .draft import Draft, Program
from .rings import Specialised
from .staged import Staged
from .streams import Stream

_FAMILIES = (Specialised, Staged, Specialised, Staged, Specialised) * 2 + (Stream,)


def generate(seed: int) -> Program:
    draft, family = Draft(seed), _FAMILIES[seed % len(_FAMILIES)]
    draft.features.add(f"family: {family.__name__.lower()}")
    family(draft).write()
    return draft.finish()
