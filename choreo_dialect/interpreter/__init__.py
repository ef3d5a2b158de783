"""The reference interpreter: what a function means, before or after any pass of the CPU pipeline.

It shares no analysis with the compiler. To teach it an op, add an `@impl` to `scalars.py`,
`views.py` or `accesses.py`, or for an op that has a body or may wait an entry to
`Machine.control`.
"""

from .faults import UNDEFINED_BEHAVIOUR, Deadlock, Fault, Undefined
from .machine import Array, Outcome, interpret
from .memory import Buffer, Elements, View

__all__ = [
    "UNDEFINED_BEHAVIOUR",
    "Array",
    "Buffer",
    "Deadlock",
    "Elements",
    "Fault",
    "Outcome",
    "Undefined",
    "View",
    "interpret",
]
