"""Times contestants against each other in one process."""

from collections.abc import Callable, Mapping
from statistics import median
from time import perf_counter, process_time, sleep

_TURN_SECONDS = 0.06
_TURN_CALLS = 5
_NAP_SECONDS = 0.01


def interleaved(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median seconds of each call. Every round gives each a turn, and starts one further on."""
    names = list(calls)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for first in range(rounds):
        for offset in range(len(names)):
            name = names[(first + offset) % len(names)]
            _let_thread_pools_sleep()
            samples[name] += _turn(calls[name])
    return {name: median(seconds) for name, seconds in samples.items()}


def _turn(call: Callable[[], object]) -> list[float]:
    """The first call wakes the threads, and counts only if it uses up the whole turn."""
    seconds: list[float] = []
    while len(seconds) < _TURN_CALLS and sum(seconds) < _TURN_SECONDS:
        start = perf_counter()
        call()
        seconds.append(perf_counter() - start)
    return seconds[1:] or seconds


def _let_thread_pools_sleep() -> None:
    """OpenMP, OpenBLAS and Halide threads spin after their work, on cores that the next needs."""
    for _ in range(100):
        before = process_time()
        sleep(_NAP_SECONDS)
        if process_time() - before < _NAP_SECONDS / 20:
            return
