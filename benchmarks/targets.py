"""The speed targets, and whether the measurements meet them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .suite import Kernel

SHAPES = ("static", "symbolic")


@dataclass(frozen=True)
class Target:
    what: str
    goal: str
    measured: str
    met: bool


@dataclass(frozen=True)
class Result:
    kernel: Kernel
    seconds: dict[str, float]
    """By contestant: those of SHAPES, and any of unchecked, NumPy, Halide and memcpy."""

    def against_peers(self, shapes: str) -> float:
        peers = (self.seconds[name] for name in ("NumPy", "Halide") if name in self.seconds)
        return min(peers) / self.seconds[shapes]

    def against_memcpy(self, shapes: str) -> float:
        return self.seconds["memcpy"] / self.seconds[shapes]


def at_most(what: str, ratio: float, limit: float, detail: str) -> Target:
    return Target(what, f"at most {limit:g}x", f"{ratio:.2f}x ({detail})", ratio <= limit)


def _each_at_least(
    what: str, results: Sequence[Result], ratio: Callable[[Result, str], float], limit: float
) -> Target:
    ratios = {r.kernel.name: min(ratio(r, shapes) for shapes in SHAPES) for r in results}
    names = sorted(ratios, key=ratios.__getitem__)
    missed = [name for name in names if ratios[name] < limit]
    listed = ", ".join(f"{name} {ratios[name]:.2f}x" for name in missed or names[:1])
    label = f"{len(missed)} of {len(names)} below" if missed else "lowest"
    measured = f"{label}: {listed}" if len(names) > 1 else listed
    return Target(what, f"at least {limit:g}x", measured, not missed)


def kernel_targets(results: Sequence[Result]) -> Iterator[Target]:
    if streams := [r for r in results if r.kernel.streams]:
        what = "each streaming kernel against threaded memcpy"
        yield _each_at_least(what, streams, Result.against_memcpy, 0.9)
    if others := [r for r in results if "Halide" in r.seconds]:
        what = "each kernel against the faster of Halide and NumPy"
        yield _each_at_least(what, others, Result.against_peers, 0.95)
        mean = geometric_mean(r.against_peers(shapes) for r in others for shapes in SHAPES)
        yield Target("their geometric mean", "at least 1.25x", f"{mean:.2f}x", mean >= 1.25)
    if products := [r for r in results if "Halide" not in r.seconds]:
        yield _each_at_least("SGEMM against OpenBLAS", products, Result.against_peers, 0.9)
    costs = {
        r.kernel.name: r.seconds["symbolic"] / r.seconds["unchecked"]
        for r in results
        if "unchecked" in r.seconds
    }
    if costs:
        worst = max(costs, key=costs.__getitem__)
        detail = f"geometric mean; highest: {worst} {costs[worst]:.2f}x"
        what = "time with run-time checks against none"
        yield at_most(what, geometric_mean(costs.values()), 1.02, detail)
