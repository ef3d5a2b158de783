"""Times contestants against each other in one process."""

import math
from collections.abc import Callable, Mapping
from time import perf_counter, process_time, sleep, thread_time

_TURN_SECONDS = 0.02
_NAP_SECONDS = 0.012
"""Longer than a scheduler tick: only then is the time of a running thread added up."""
_HOPELESS = 4
"""A contestant that takes this many times as long as the fastest gets only two turns."""


def interleaved(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The least seconds of each call. Every round gives each a turn, and starts one further on."""
    names = list(calls)
    least = dict.fromkeys(names, math.inf)
    for first in range(rounds):
        for offset in range(len(names)):
            name = names[(first + offset) % len(names)]
            if first < 2 or least[name] < _HOPELESS * min(least.values()):
                _let_thread_pools_sleep()
                least[name] = min(least[name], *_turn(calls[name]))
    return least


def _turn(call: Callable[[], object]) -> list[float]:
    seconds: list[float] = []
    end = perf_counter() + _TURN_SECONDS
    while (start := perf_counter()) < end or not seconds:
        call()
        seconds.append(perf_counter() - start)
    return seconds


def _let_thread_pools_sleep() -> None:
    """OpenMP, OpenBLAS and Halide threads spin after their work, on cores that the next needs."""
    for _ in range(500):
        before = process_time() - thread_time()
        sleep(_NAP_SECONDS)
        if process_time() - thread_time() - before < _NAP_SECONDS / 20:
            return
