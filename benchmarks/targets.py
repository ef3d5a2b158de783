"""The speed targets, and whether the measurements meet them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import geometric_mean

from .settings import Setting
from .suite import SHAPES, Family, Goal, Kernel

Seconds = Mapping[str, float]
"""By contestant: Choreo's variants, and the peers."""
Results = Mapping[Setting, Mapping[Kernel, Seconds]]


@dataclass(frozen=True)
class Target:
    what: str
    goal: str
    measured: str
    met: bool


def ratios(goal: Goal, seconds: Seconds) -> list[float]:
    """One for each kind of shapes that was measured."""
    fastest = min(seconds[peer.name] for peer in goal.peers)
    return [fastest / seconds[shapes] for shapes in SHAPES if shapes in seconds]


def mean_ratio(family: Family, measured: Mapping[Kernel, Seconds]) -> float:
    kernels = [kernel for kernel in family.kernels if kernel in measured]
    return geometric_mean(r for k in kernels for r in ratios(k.goals[0], measured[k]))


def at_most(what: str, ratio: float, limit: float, detail: str) -> Target:
    return Target(what, f"at most {limit:g}x", f"{ratio:.2f}x ({detail})", ratio <= limit)


def cost_of_checks(results: Results) -> Iterator[Target]:
    costs = {
        kernel.name: seconds["symbolic"] / seconds["unchecked"]
        for measured in results.values()
        for kernel, seconds in measured.items()
        if "unchecked" in seconds
    }
    if costs:
        worst = max(costs, key=costs.__getitem__)
        detail = f"geometric mean; highest: {worst} {costs[worst]:.2f}x"
        what = "time with run-time checks against none"
        yield at_most(what, geometric_mean(costs.values()), 1.02, detail)
