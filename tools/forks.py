"""Keeps `os.fork` out of compilations, whose locks and half-done imports a child would inherit."""

import os
import threading
from collections.abc import Generator
from contextlib import contextmanager

_busy = threading.RLock()
_thread = threading.local()


@contextmanager
def without_forks() -> Generator[None]:
    """One thread at a time is inside, and a fork by any other waits for it."""
    with _busy:
        _thread.depth = _depth() + 1
        try:
            yield
        finally:
            _thread.depth -= 1


@contextmanager
def while_waiting() -> Generator[None]:
    """Lets other threads compile and fork while this one only waits for a process."""
    for _ in range(_depth()):
        _busy.release()
    try:
        yield
    finally:
        for _ in range(_depth()):
            _busy.acquire()


def _depth() -> int:
    return getattr(_thread, "depth", 0)


os.register_at_fork(
    before=_busy.acquire, after_in_parent=_busy.release, after_in_child=_busy.release
)
