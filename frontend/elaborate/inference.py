"""What a function's later statements tell about its earlier ones."""

from collections.abc import Callable

from .. import syntax
from .accumulators import Accumulator
from .values import Contents


class Inference:
    """Facts kept between attempts to build a function, which repeat until the assumptions hold.

    The data of a future may be used above the DMA that gives it its type, and an accumulator is
    declared above the products that give it its shape. Both are keyed by their declarations.
    """

    def __init__(self) -> None:
        self.contents: dict[syntax.Name, Contents] = {}
        self.accumulators: dict[syntax.Name, Accumulator] = {}
        self.expansions: dict[object, syntax.Function] = {}
        """The copy of a helper for each use."""
        self._assumptions: list[Callable[[], bool]] = []

    def assume(self, still_holds: Callable[[], bool]) -> None:
        self._assumptions.append(still_holds)

    def end_attempt(self) -> bool:
        """Whether all that the attempt assumed is still true."""
        assumptions, self._assumptions = self._assumptions, []
        changes = [
            fact.settle()
            for accumulator in self.accumulators.values()
            for fact in (accumulator.element, accumulator.shape)
        ]
        if any(changes):
            self.contents.clear()  # a destination may have been shaped like `c.span`
            return False
        return all(still_holds() for still_holds in assumptions)
