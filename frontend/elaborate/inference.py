"""What a function's later statements tell about its earlier ones."""

from collections.abc import Callable

from .. import syntax
from .values import Contents


class Inference:
    """Outlives one attempt at building a function, which is repeated until it assumes rightly.

    The data of a future may be used above the DMA that gives it its type.
    """

    def __init__(self) -> None:
        self.contents: dict[syntax.Name, Contents] = {}
        """By the declaration of the future."""
        self._assumptions: list[Callable[[], bool]] = []

    def assume(self, still_holds: Callable[[], bool]) -> None:
        self._assumptions.append(still_holds)

    def end_attempt(self) -> bool:
        """Whether all that the attempt assumed is still true."""
        assumptions, self._assumptions = self._assumptions, []
        return all(still_holds() for still_holds in assumptions)
