"""Room to recurse over a 5,000-term sum or a 500-arm `else if`."""

import resource
import sys
import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import TypeVar

from .errors import ToolError
from .forks import without_forks

T = TypeVar("T")

_MOST_MEBIBYTES = 512
_CALLS_PER_MEBIBYTE = 400


def with_deep_stack(work: Callable[[], T]) -> T:
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as failure:
            failures.append(failure)

    mebibytes = _affordable_mebibytes()
    with without_forks():  # both limits belong to the whole process
        limit, size = sys.getrecursionlimit(), threading.stack_size(mebibytes << 20)
        sys.setrecursionlimit(max(limit, mebibytes * _CALLS_PER_MEBIBYTE))
        try:
            thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
            thread.start()
            thread.join()
        except RuntimeError:
            raise ToolError("cannot start a thread: memory or processes are used up") from None
        finally:
            threading.stack_size(size)
            sys.setrecursionlimit(limit)
    if not failures:
        return results[0]
    if isinstance(failures[0], RecursionError) and mebibytes < _MOST_MEBIBYTES:
        raise MemoryError
    raise failures[0]


def _affordable_mebibytes() -> int:
    """The stack size that the resource limits allow. Unused stack counts against them too."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    eighths = [limit >> 23 for limit in limits if limit != resource.RLIM_INFINITY]
    return max(4, min([_MOST_MEBIBYTES, *eighths]))
